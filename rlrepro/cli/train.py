"""`rlrepro train`."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from rlrepro import api
from rlrepro.cli import options
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.runner import RunSummary


@click.command()
@click.argument("config")
@click.option("--out", metavar="DIR", required=True, help="The new run folder.")
@click.option(
    "--resume", is_flag=True, help="If DIR holds this run, go on with it; for jobs that requeue."
)
@options.experiment
@options.trust
@options.resources
@options.as_json
def command(config: str, out: str, as_json: bool, **flags: Any) -> None:
    """Train CONFIG: a shipped name such as ga/frostbite, a TOML file, or Uber's JSON."""
    run_and_report(lambda: api.train(config, out, **flags), out, flags, as_json)


def run_and_report(
    run: Callable[[], RunSummary], folder: str, flags: dict[str, Any], as_json: bool
) -> None:
    with options.if_stopped(lambda: _advice(RunFolder(folder), flags)), options.stdout_kept_clean():
        summary = run()
    if as_json:
        options.print_json(summary)
        return
    click.echo(
        f"{summary.run}: {summary.iterations:,} iterations, {summary.steps:,} steps, "
        f"{summary.seconds:,.0f} s on the {summary.backend} backend"
    )
    if summary.score is not None:
        click.echo(f"score {summary.score:,.6g}, best {summary.best_score:,.6g}")
    click.echo(f"weights_sha256 {summary.weights_sha256}")


def _advice(folder: RunFolder, flags: dict[str, Any]) -> str:
    if flags.get("resume"):
        return "The same command goes on from the last checkpoint."
    if not folder.exists():
        return ""
    words = ["rlrepro", "resume", str(folder.path)]
    for name in ("workers", "device", "ray"):
        if flags[name] not in (None, "cpu"):
            words += [f"--{name}", str(flags[name])]
    return f"Go on with: {shlex.join(words)}"
