"""`rlrepro evaluate`."""

from typing import Any

import click

from rlrepro.cli import options
from rlrepro.runs.evaluation import evaluate


@click.command()
@click.argument("snapshot")
@click.option("--episodes", type=options.EPISODES, help="How many to play; 10 by default.")
@click.option("--seed", type=options.WHOLE, help="The first episode's seed; the next adds 1.")
@click.option("--all-starts", is_flag=True, help="Play Atari's 30 no-op starts in order.")
@options.sample
@options.max_steps
@options.env
@options.model
@options.generation
@options.offspring
@options.trust
@options.as_json
def command(snapshot: str, as_json: bool, **flags: Any) -> None:
    """Score SNAPSHOT: a run folder, one of our snapshots, or a file of the original programs."""
    with options.stdout_kept_clean():
        result = evaluate(snapshot, **flags)
    if as_json:
        options.print_json(result)
        return
    for sentence in result.stand_ins:
        click.echo(f"note: {sentence}")
    click.echo("returns " + " ".join(f"{value:.6g}" for value in result.returns))
    count = len(result.returns)
    click.echo(
        f"{result.env}: mean {result.mean:,.1f} ± {result.std:,.1f} over {count} "
        + ("episode" if count == 1 else "episodes")
        + f" with {result.actions} actions"
        + (f", {result.cut} cut at the step limit" if result.cut else "")
    )
