"""`rlrepro viz`."""

from pathlib import Path
from typing import Any

import click

from rlrepro.cli import options
from rlrepro.results.video import recording
from rlrepro.results.video.clips import gather_clips
from rlrepro.results.video.film import format_score


@click.command()
@click.argument("snapshots", metavar="SNAPSHOT...", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), help="The .mp4 or .gif to write.")
@click.option("--window", is_flag=True, help="Play in a window instead.")
@click.option("--seed", type=options.WHOLE, help="The episode's seed; 0 by default.")
@options.sample
@options.max_steps
@options.env
@options.model
@click.option(
    "--generation",
    "generations",
    type=options.WHOLE,
    multiple=True,
    help="Take this generation of a run; may be repeated.",
)
@options.offspring
@click.option("--history", type=options.COUNT, help="Take this many generations, evenly spread.")
@click.option("--network", is_flag=True, help="Add the network's observation and outputs.")
@options.as_json
def command(out: Path | None, window: bool, network: bool, as_json: bool, **choice: Any) -> None:
    """Record or watch one episode of each SNAPSHOT, side by side.

    A snapshot is a run folder, one of our snapshots, or a file of the original programs.
    """
    if window == (out is not None):
        raise click.UsageError("Give either --out FILE or --window.")
    with options.stdout_kept_clean():
        recording.check_destination(out)
        episodes = recording.show(gather_clips(**choice), out, network)
    if as_json:
        options.print_json({"out": out and str(out), "episodes": episodes})
        return
    for episode in episodes:
        click.echo(
            f"{episode['label']}: score {format_score(episode['score'])} "
            f"in {episode['length']:,} steps" + (", cut at the step limit" * episode["cut"])
        )
    if out:
        click.echo(f"wrote {out}")
