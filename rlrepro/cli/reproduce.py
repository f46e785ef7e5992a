"""`rlrepro reproduce`."""

from typing import Any

import click

from rlrepro.cli import options
from rlrepro.errors import InputError
from rlrepro.results.reproduce import reproduction
from rlrepro.runs.resources import Resources

EXIT_CODES = {"identical": 0, "differs": 1, "not-promised": 3}


@click.command()
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@click.option("--iterations", type=options.COUNT, help="Check only so many at the start.")
@click.option("--junit", metavar="FILE", help="Also write JUnit XML.")
@click.option("--record", metavar="FILE", help="Only write the configs' fingerprints to this file.")
@click.option("--against", metavar="FILE", help="Use these fingerprints, not the shipped ones.")
@options.workers
@options.device
@options.trust
@options.as_json
def command(targets: tuple[str, ...], record: str | None, as_json: bool, **flags: Any) -> int:
    """Train each TARGET again, and say whether the bits are identical or where they first differ.

    \b
    A TARGET is one of these:
      a run folder, or a folder of them
      a saved baseline
      a shipped config or `all`, of which a short run meets the shipped fingerprint

    With none, it checks configs of every algorithm and kind of environment, in about two minutes.
    Exits with 0 if all are identical, 1 if any differs, and 3 if that was never promised.
    """
    if record:
        if given := [flag for flag in ("iterations", "junit", "against") if flags[flag]]:
            raise InputError(f"--record compares nothing; drop --{given[0]}")
        resources = Resources(flags["workers"], flags["device"], progress=True)
        count = reproduction.record(targets, record, resources)
        click.echo(f"recorded {count} fingerprints in {record}", err=True)
        if as_json:
            options.print_json({"recorded": count})
        return 0
    with options.stdout_kept_clean():
        answer = reproduction.reproduce(targets, **flags)
    if as_json:
        options.print_json(answer)
    else:
        click.echo(str(answer))
    return EXIT_CODES[answer.verdict]
