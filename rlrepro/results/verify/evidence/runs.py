"""Our own run folders as seeds."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rlrepro.core.policy import weights_sha256
from rlrepro.errors import InputError
from rlrepro.results.verify.curves import Curve, Measure, recent_returns, smoothed
from rlrepro.results.verify.differences import settings_of
from rlrepro.results.verify.evidence.group import Group, Seed, group_of
from rlrepro.results.verify.measure import kept_score
from rlrepro.results.verify.protocols import Protocol
from rlrepro.results.verify.result import Measurement
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.policies import read_own

Rows = Sequence[dict[str, Any]]

_PLATFORM = ("cpu", "device", "backend", "commit", "versions")
_ELITE_COLUMN = "TruncatedPopulationEliteTestRewMean"


def find_runs(path: Path) -> list[RunFolder]:
    """`path` itself, or the run folders anywhere below it."""
    if _is_run(RunFolder(path)):
        return [RunFolder(path)]
    below = (RunFolder(file.parent) for file in sorted(path.rglob("config.json")))
    return list(filter(_is_run, below))


def identity(experiment: Experiment) -> str:
    """Equal for runs that differ only in their seed."""
    published = experiment.published and experiment.published.model_dump()
    return json.dumps([experiment.name, settings_of(experiment), published], sort_keys=True)


def read_runs(folders: Sequence[RunFolder], progress: bool = False) -> list[Group]:
    alike: dict[str, tuple[Experiment, dict[int, list[RunFolder]]]] = {}
    for folder in {folder.path.resolve(): folder for folder in folders}.values():
        experiment = folder.experiment()
        _, by_seed = alike.setdefault(identity(experiment), (experiment, {}))
        by_seed.setdefault(experiment.seed, []).append(folder)
    return [_group(experiment, by_seed, progress) for experiment, by_seed in alike.values()]


def other_versions(experiment: Experiment, versions: dict[str, str] | None) -> list[str]:
    return [
        f"ran on {name} {version}, not the pinned {experiment.pins[name]}"
        for name, version in (versions or {}).items()
        if experiment.pins.get(name, version) != version
    ]


def require_pinned_versions(folders: Sequence[RunFolder]) -> None:
    """For --strict-pins, of runs that have already begun."""
    for folder in folders:
        versions = _manifest(folder).get("versions")
        if versions and (others := other_versions(folder.experiment(), versions)):
            raise InputError(
                f"{folder.path} {'; '.join(others)}; train it again on those, or drop --strict-pins"
            )


def _group(experiment: Experiment, by_seed: dict[int, list[RunFolder]], progress: bool) -> Group:
    seeds, notes = [], []
    for number, twins in sorted(by_seed.items()):
        # Two runs of one seed are no new evidence, and would make the seeds seem to agree.
        folder = max(twins, key=_preference)
        if len(twins) > 1:
            notes.append(f"seed {number} has {len(twins)} runs and counts once, as {folder.path}")
        seeds.append(_seed(folder, number, progress))
        notes += other_versions(experiment, seeds[-1].platform["versions"])
        notes += [
            f"seed {number} was extended at {extension.steps:,} steps, which moved the end of its "
            "schedules: a fresh run of its config would differ"
            for extension in folder.extensions()
        ]
    return group_of(experiment, seeds, notes=notes)


def _preference(folder: RunFolder) -> tuple[bool, str]:
    """A run that its config describes, and of those the newest: never the better score."""
    return not folder.extensions(), _manifest(folder).get("started", "")


def _seed(folder: RunFolder, number: int, progress: bool) -> Seed:
    failure, manifest = folder.failure(), _manifest(folder)
    # A killed run may have logged iterations that it never saved.
    saved = np.inf if failure else max(folder.checkpoints(), default=np.inf)
    rows = [row for row in folder.metrics() if row["iteration"] <= saved]
    run = Measurement(number, platform={key: manifest.get(key) for key in _PLATFORM})
    breakdown = failure.reason if failure else None
    seed = Seed(label=f"seed {number}", path=folder.path, run=run, breakdown=breakdown)
    if not rows:
        return replace(
            seed, objection=f"no iteration has ended; run `rlrepro resume {folder.path}`"
        )
    run = replace(
        run,
        steps=rows[-1]["steps"],
        iterations=rows[-1]["iteration"],
        last_iteration_steps=rows[-1]["steps"] - (rows[-2]["steps"] if len(rows) > 1 else 0),
        seconds=rows[-1]["seconds"],
    )
    ends, returns = _episodes(rows)
    seed = replace(seed, run=run, curves=_curves(rows, recent_returns(ends, returns)))
    if failure:
        return seed
    try:
        read_own(folder, folder.best)
        run = replace(run, weights_sha256=weights_sha256(read_own(folder, folder.last)))
    except InputError as error:
        return replace(seed, objection=str(error))
    return replace(seed, run=run, final=partial(_final, folder, run, returns, progress))


def _final(
    folder: RunFolder, run: Measurement, returns: np.ndarray, progress: bool, protocol: Protocol
) -> Measurement:
    if protocol.subject == "training":
        last = returns[-protocol.episodes :]
        return replace(run, score=fmean(last) if len(last) else None, episodes=len(last))
    policy = read_own(folder, folder.best if protocol.subject == "best" else folder.last)
    score, episodes = kept_score(folder, policy, protocol, progress)
    return replace(run, score=score, episodes=episodes, weights_sha256=weights_sha256(policy))


def _episodes(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The training episodes' returns, each at the end of its iteration."""
    lists = [row.get("episode_returns") or () for row in rows]
    ends = np.repeat([float(row["steps"]) for row in rows], list(map(len, lists)))
    returns = np.array(list(chain.from_iterable(lists)), float)
    return ends[np.isfinite(returns)], returns[np.isfinite(returns)]


def _curves(rows: Rows, training: Curve) -> dict[Measure, Curve]:
    def column(name: str) -> Curve:
        return Curve.through([(r["steps"], r[name]) for r in rows if r.get(name) is not None])

    tests = Curve.through(
        [(row["steps"], fmean(row["test_returns"])) for row in rows if row.get("test_returns")]
    )
    elite = column(_ELITE_COLUMN)
    elite.steps[:1] = 0  # where the GA paper's figure has its first generation, as we read it
    return {
        Measure.TRAINING: training.held_until(rows[-1]["steps"]),
        Measure.TEST: tests,
        Measure.SMOOTHED_TEST: smoothed(tests),
        Measure.ELITE: elite,
        Measure.SCORE: column("score"),
    }


def _is_run(folder: RunFolder) -> bool:
    """Another program's logs may lie beside a config.json too."""
    return folder.is_ours() or (folder.exists() and folder.manifest_path.exists())


def _manifest(folder: RunFolder) -> dict[str, Any]:
    return folder.manifest() if folder.manifest_path.exists() else {}
