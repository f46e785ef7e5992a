"""`rlrepro report`."""

from dataclasses import asdict
from pathlib import Path

import click

from rlrepro.cli import options
from rlrepro.results.destination import prepare_destination
from rlrepro.results.report.page import write_report
from rlrepro.results.verify.presentation import COLUMNS, cells, markdown_table


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="FILE",
    default="report.html",
    type=click.Path(path_type=Path),
    help="The page; report.html by default.",
)
@options.as_json
def command(runs: tuple[Path, ...], out: Path, as_json: bool) -> None:
    """Write one page with the curves, verdicts and differences of runs, and print a Markdown table.

    A RUN is a run folder, or any folder above some. Runs that differ only in their seed are judged
    together.
    """
    prepare_destination(out, [".html"])
    with options.stdout_kept_clean():
        results = write_report(runs, out)
    if as_json:
        options.print_json({"page": str(out), "results": [asdict(result) for result in results]})
        return
    click.echo(markdown_table(COLUMNS, map(cells, results)))
    click.echo(f"wrote {out}", err=True)
