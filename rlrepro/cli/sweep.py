"""`rlrepro sweep`."""

import shlex
from pathlib import Path
from typing import Any

import click

from rlrepro.cli import options
from rlrepro.errors import RunError
from rlrepro.runs.evaluation import DEFAULT_EPISODES
from rlrepro.runs.resources import Resources
from rlrepro.runs.sweep.search import DEFAULT_BATCH, DEFAULT_TRIALS, MAX_TRIALS, Study, sweep
from rlrepro.schema import MAX_EPISODES
from rlrepro.system.runtime import Device


def _ranges(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    ranges: dict[str, str] = {}
    for pair in pairs:
        key, equals, text = map(str.strip, pair.partition("="))
        if not equals or key in ranges:
            raise click.BadParameter(f"{pair}; write KEY=RANGE, once for each key.")
        ranges[key] = text
    return ranges


def _count(flag: str, default: int, most: int, text: str) -> Any:
    count = options.WholeNumber(1, most)
    return click.option(flag, type=count, default=default, show_default=True, help=text)


@click.command()
@click.argument("config")
@click.option("--out", metavar="DIR", required=True, help="Where the sweep is kept and resumed.")
@click.option(
    "--over",
    "ranges",
    metavar="KEY=RANGE",
    multiple=True,
    callback=_ranges,
    help="Search LOW..HIGH, LOW..HIGH:log or [A, B, ...]; may be repeated.",
)
@_count("--trials", DEFAULT_TRIALS, MAX_TRIALS, "Stop at this many trials in all.")
@_count(
    "--batch", DEFAULT_BATCH, MAX_TRIALS, "Trials proposed together, which can run side by side."
)
@_count(
    "--episodes", DEFAULT_EPISODES, MAX_EPISODES, "Episodes that score each trial's last policy."
)
@options.experiment
@options.trust
@options.resources
@options.as_json
def command(
    as_json: bool,
    workers: int | None,
    device: Device,
    ray: str | None,
    strict_pins: bool,
    **flags: Any,
) -> None:
    """Search over CONFIG's settings for the highest score.

    Without --over it searches the learning rates, the discount and the like. A trial that diverges
    is recorded as failed, and the search goes on. The same command resumes it.
    """
    advice = "The same command goes on from the last checkpoints."
    with options.if_stopped(advice), options.stdout_kept_clean():
        study = sweep(resources=Resources(workers, device, ray, True, strict_pins), **flags)
    if as_json:
        options.print_json(study)
    elif study.best:
        click.echo(_summary(study))
    if not study.best:
        last = study.trials[-1].describe()
        raise RunError(f"every trial failed, so mend the cause and give another --out; {last}")


def _summary(study: Study) -> str:
    assert study.best
    rows = [["trial", "score", *study.best.settings]]
    for trial in sorted(study.trials, key=lambda t: (t.score is None, -(t.score or 0))):
        score = "failed" if trial.score is None else f"{trial.score:,.6g}"
        values = (f"{v:.3g}" if isinstance(v, float) else str(v) for v in trial.settings.values())
        rows.append([str(trial.number), score, *values])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    flags = " ".join(f"--set {shlex.quote(flag)}" for flag in study.best.flags())
    return "\n".join([*lines, "", f"Best: {Path(study.out, study.best.name)}", f"  {flags}"])
