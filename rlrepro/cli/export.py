"""`rlrepro export`."""

import click

from rlrepro.cli import options
from rlrepro.files import user_path


@click.command()
@click.argument("snapshot")
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
@options.env
@options.model
@options.trust
@options.as_json
def command(snapshot: str, out: str, env: str | None, model: str | None, as_json: bool) -> None:
    """Write SNAPSHOT as a tf-keras model and a SavedModel, which load without rlrepro.

    SNAPSHOT is a run folder, one of our snapshots, or a file of the original programs.
    """
    from rlrepro.results.export.formats import check_destination, export_policy
    from rlrepro.runs.loading import load_policy

    check_destination(user_path(out))
    with options.stdout_kept_clean():
        export = export_policy(load_policy(snapshot, env, model), user_path(out))
    if as_json:
        options.print_json(export)
        return
    for sentence in export.stand_ins:
        click.echo(f"note: {sentence}")
    click.echo(f"tf-keras model  {export.keras_model}")
    click.echo(f"SavedModel      {export.saved_model}")
    click.echo(f"description     {export.description}")
