"""`rlrepro verify`."""

from typing import Any

import click

from rlrepro.cli import options
from rlrepro.results.verify.presentation import as_text, verdict_text
from rlrepro.results.verify.verification import DEFAULT_OUT, DEFAULT_SEEDS, verify

EXIT_CODES = {"pass": 0, "fail": 1, "not-comparable": 3}
COLOURS = {"pass": "green", "fail": "red", "not-comparable": "yellow"}


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option(
    "--seeds", type=options.COUNT, help=f"Seeds for each config; {DEFAULT_SEEDS} by default."
)
@click.option(
    "--out", metavar="DIR", help=f"Where runs are kept and resumed; {DEFAULT_OUT} by default."
)
@options.experiment
@click.option("--weights", metavar="DIR", help="Look here for published agents before downloading.")
@click.option("--junit", metavar="FILE", help="Also write JUnit XML.")
@options.resources
@options.as_json
def command(targets: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Say whether each TARGET agrees with its published score.

    A TARGET is a config (which is trained), a folder of runs, a published agent such as
    replay/ga-frostbite or its file, or `replay` for all of those.

    Exits with 0 if all pass, 1 if any fails, and otherwise 3: not comparable.
    """
    try:
        with options.stdout_kept_clean():
            verification = verify(targets, **flags)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The same command goes on from the last checkpoints.") from None
    if as_json:
        options.print_json(verification)
    else:
        for position, result in enumerate(verification.results):
            verdict = click.style(verdict_text(result).upper(), COLOURS[result.verdict], bold=True)
            click.echo("\n" * (position > 0) + f"{verdict} {as_text(result)}")
    click.get_current_context().exit(EXIT_CODES[verification.verdict])
