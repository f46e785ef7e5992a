"""The commands as functions. `rlrepro` hands these out lazily."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from rlrepro.runs.config.resolve import Config, load_experiment
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.resources import Resources
from rlrepro.runs.resuming import with_its_code
from rlrepro.runs.runner import RunSummary, go_on, start_run
from rlrepro.system.runtime import Device
from rlrepro.system.user_code import Trust, trusting


def train(
    config: Config,
    out: str | os.PathLike[str],
    *,
    algo: str | type | None = None,
    env: str | Callable[..., Any] | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    ray: str | None = None,
    strict_pins: bool = False,
    progress: bool = True,
    resume: bool = False,
    trust: Trust = (),
) -> RunSummary:
    """As `rlrepro train`; `overrides` is --set.

    `config` may also be a dict of a config's keys, `algo` a class, and `env` a callable.
    """
    resources = Resources(workers, device, ray, progress, strict_pins)
    with trusting(trust):
        experiment = load_experiment(
            config,
            algo=algo,
            env=env,
            seed=seed,
            steps=steps,
            iterations=iterations,
            overrides=overrides,
        )
        return start_run(experiment, out, resources, resume=resume)


def resume(
    run: str | os.PathLike[str],
    *,
    steps: int | None = None,
    iterations: int | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    ray: str | None = None,
    strict_pins: bool = False,
    progress: bool = True,
    trust: Trust = (),
) -> RunSummary:
    """As `rlrepro resume`; `steps` and `iterations` are totals."""
    resources = Resources(workers, device, ray, progress, strict_pins)
    with trusting(trust):
        folder = RunFolder(run)
        return go_on(folder, with_its_code(folder).with_budget(steps, iterations), resources)


def load_metrics(run: str | os.PathLike[str]) -> dict[str, list[Any]]:
    """A run's metrics as columns with an entry for each iteration, for `pandas.DataFrame`.

    An entry is None where its iteration has no such value.
    """
    folder = RunFolder(run)
    folder.require()
    rows = folder.metrics()
    logged = (name for row in rows for name in row)
    names = dict.fromkeys(("iteration", "steps", "seconds", "score", *logged))
    return {name: [row.get(name) for row in rows] for name in names}
