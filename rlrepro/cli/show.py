"""`rlrepro show`."""

from typing import Any

import click
import tomli_w

from rlrepro.cli import options
from rlrepro.results.verify.sources import curve_for, row_for
from rlrepro.runs.config import pins
from rlrepro.runs.config.resolve import load_experiment


@click.command()
@click.argument("config")
@options.experiment
@click.option("--estimate", is_flag=True, help="Time a short sample, and project the full budget.")
@options.workers
@options.device
@options.trust
@options.as_json
def command(
    config: str, estimate: bool, workers: int | None, device: Any, as_json: bool, **flags: Any
) -> None:
    """Print CONFIG's resolved settings as a config file, and how it departs from the paper."""
    with options.stdout_kept_clean():
        experiment = load_experiment(config, **flags)
        timing = None
        if estimate:
            from rlrepro.runs.estimate import estimate as time_a_sample
            from rlrepro.runs.resources import Resources

            timing = time_a_sample(experiment, Resources(workers, device, progress=True))
    row, curve = row_for(experiment), curve_for(experiment)
    other_versions = pins.differences(experiment.pins)
    if as_json:
        extras = {
            "published_score": row.describe() if row else None,
            "published_curve": curve.citation if curve else None,
            "other_versions": other_versions,
            "estimate": timing,
        }
        options.print_json(experiment.model_dump(mode="json") | extras)
        return
    settings = experiment.model_dump(mode="json", exclude={"departures"})
    click.echo(tomli_w.dumps(_without_null({k: v for k, v in settings.items() if v is not None})))
    notes = [f"Published: {row.describe()}"] if row else []
    notes += [f"Published curve: {curve.label}, from {curve.citation}"] if curve else []
    notes += [f"Departure: {departure}" for departure in experiment.departures]
    notes += [f"Not as pinned: {difference}" for difference in other_versions]
    notes += [f"Estimate: {timing.describe()}"] if timing else []
    for note in notes:
        click.echo(f"# {note}")


def _without_null(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_null(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_without_null(value) for value in node]
    return "none" if node is None else node
