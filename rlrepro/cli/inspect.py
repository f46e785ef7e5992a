"""`rlrepro inspect`."""

from pathlib import Path

import click

from rlrepro.cli import options
from rlrepro.results.inspector.page import write_inspector
from rlrepro.results.inspector.projection import Reduction


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The .html to write.")
@click.option(
    "--reduce",
    "reduction",
    type=click.Choice(["pca", "tsne"], case_sensitive=False),
    default="pca",
    help="How behaviours of over two numbers become points; pca by default.",
)
@click.option("--env", metavar="ID", help="Joins the page's commands, if the files do not say.")
@options.as_json
def command(run: Path, out: Path, reduction: Reduction, env: str | None, as_json: bool) -> None:
    """Explore the populations of RUN: a run folder, or a VINE folder of the original programs."""
    totals = write_inspector(run, out, reduction=reduction, env=env)
    if as_json:
        options.print_json({"out": str(out)} | totals)
        return
    thinned = f", thinned to {totals['points']:,}" if totals["points"] < totals["offspring"] else ""
    generations = f"{totals['generations']:,} generation{'s' * (totals['generations'] > 1)}"
    click.echo(f"{out}: {generations}, {totals['offspring']:,} offspring{thinned}")
