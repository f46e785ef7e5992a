"""`rlrepro resume`."""

from typing import Any

import click

from rlrepro import api
from rlrepro.cli import options
from rlrepro.cli.train import run_and_report


@click.command()
@click.argument("run", metavar="DIR")
@options.steps
@options.iterations
@options.trust
@options.resources
@options.as_json
def command(run: str, as_json: bool, **flags: Any) -> None:
    """Go on with the run in DIR, to the same bits as if it had never stopped."""
    run_and_report(lambda: api.resume(run, **flags), run, flags, as_json)
