"""`rlrepro report`."""

from pathlib import Path
from typing import Any

import click

from rlrepro.cli import options
from rlrepro.cli.verify import evidence_options
from rlrepro.results.report.tables import markdown
from rlrepro.results.report.writing import write_report


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="FILE",
    default="report.html",
    type=click.Path(path_type=Path),
    help="A page (.html), a figure (.pdf, .svg, .png) or a table (.tex, .csv, .md); "
    "report.html by default.",
)
@evidence_options
@options.env
@options.trust
@options.as_json
def command(out: Path, as_json: bool, **flags: Any) -> None:
    """Write the curves and verdicts of runs as a page, a figure or a table.

    A RUN is a run folder, any folder above some, another program's log, or a saved baseline. Runs
    that differ only in their seed are judged together, as `rlrepro verify` judges them. The table
    is also printed, in Markdown.
    """
    with options.stdout_kept_clean():
        results, objectives = write_report(out=out, **flags)
    if as_json:
        options.print_json({"page": str(out), "results": results, "objectives": objectives})
        return
    click.echo(markdown(results, objectives), nl=False)
    click.echo(f"wrote {out}", err=True)
