"""The commands as functions. `rlrepro` hands these out lazily."""

import os
from collections.abc import Mapping
from typing import Any

from rlrepro.runs import evaluation
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.evaluation import Evaluation
from rlrepro.runs.runner import Resources, RunSummary, resume_run, start_run
from rlrepro.system.runtime import Device


def train(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    algo: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    ray: str | None = None,
    strict_pins: bool = False,
    progress: bool = True,
) -> RunSummary:
    """As `rlrepro train`; `overrides` is --set."""
    resources = Resources(workers, device, ray, progress, strict_pins)
    experiment = load_experiment(
        config,
        algo=algo,
        env=env,
        seed=seed,
        steps=steps,
        iterations=iterations,
        overrides=overrides,
    )
    return start_run(experiment, out, resources)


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
) -> RunSummary:
    """As `rlrepro resume`; `steps` and `iterations` are totals."""
    return resume_run(
        run, steps, iterations, Resources(workers, device, ray, progress, strict_pins)
    )


def evaluate(
    snapshot: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    all_starts: bool = False,
    max_steps: int | None = None,
    env: str | None = None,
    model: str | None = None,
    generation: int | None = None,
    offspring: int | None = None,
) -> Evaluation:
    """As `rlrepro evaluate`."""
    subject = evaluation.select(
        snapshot, env=env, model=model, generation=generation, offspring=offspring
    )
    plan = evaluation.episodes_for(
        subject,
        episodes=episodes,
        seed=seed,
        sample=sample,
        all_starts=all_starts,
        max_steps=max_steps,
    )
    return evaluation.score(subject.policy, plan)
