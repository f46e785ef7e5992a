"""`rlrepro viz`."""

from pathlib import Path
from typing import Any

import click

from rlrepro.cli import options
from rlrepro.results.video.film import format_score
from rlrepro.results.video.recording import viz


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
    type=options.WHOLE,
    multiple=True,
    help="Take this generation of a run; may be repeated.",
)
@options.offspring
@click.option("--history", type=options.COUNT, help="Take this many generations, evenly spread.")
@click.option("--network", is_flag=True, help="Add the network's observation and outputs.")
@options.trust
@options.as_json
def command(out: Path | None, as_json: bool, **flags: Any) -> None:
    """Record or watch one episode of each SNAPSHOT, side by side.

    A snapshot is a run folder, one of our snapshots, or a file of the original programs.
    """
    with options.stdout_kept_clean():
        episodes = viz(out=out, **flags)
    if as_json:
        options.print_json({"out": out and str(out), "episodes": episodes})
        return
    for episode in episodes:
        for sentence in episode.stand_ins:
            click.echo(f"note: {episode.label}: {sentence}")
        click.echo(
            f"{episode.label}: score {format_score(episode.score)} "
            f"in {episode.length:,} steps with {episode.actions} actions"
            + (", cut at the step limit" * episode.cut)
        )
    if out:
        click.echo(f"wrote {out}")
