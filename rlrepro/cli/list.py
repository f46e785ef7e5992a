"""`rlrepro list`."""

from typing import Any

import click

from rlrepro.cli import options
from rlrepro.runs.config.resolve import shipped_documents


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@options.as_json
def command(words: tuple[str, ...], as_json: bool) -> None:
    """List the shipped configs, with their sources and budgets.

    With WORDs, only those whose name, environment, source or description holds them all.
    """
    configs: list[dict[str, Any]] = [
        {"name": name, "env": document["env"]["id"]}
        | {key: document.get(key) for key in ("steps", "iterations", "source", "description")}
        for name, document in shipped_documents().items()
    ]
    configs = [config for config in configs if _matches(config, words)]
    if as_json:
        options.print_json({"configs": configs})
        return
    if not configs:
        click.echo(f"no config matches '{' '.join(words)}'; `rlrepro list` names them all")
        return
    rows = [("CONFIG", "ENVIRONMENT", "BUDGET", "SOURCE")]
    for config in configs:
        limits = [
            f"{int(config[unit]):,} {unit}" for unit in ("steps", "iterations") if config[unit]
        ]
        source = config["source"] or config["description"] or ""
        rows.append((config["name"], config["env"], " or ".join(limits) or "none", source))
    name, env, budget = (max(len(row[column]) for row in rows) for column in range(3))
    for row in rows:
        click.echo(f"{row[0]:{name}}  {row[1]:{env}}  {row[2]:>{budget}}  {row[3]}")


def _matches(config: dict[str, Any], words: tuple[str, ...]) -> bool:
    text = " ".join(config[key] or "" for key in ("name", "env", "source", "description"))
    return all(word.casefold() in text.casefold() for word in words)
