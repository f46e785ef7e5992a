"""The one loop that drives every algorithm, and its two ways in."""

import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from rlrepro.core.algorithm import Algorithm, Context, HasPopulation, Start, WarmStart
from rlrepro.core.fit import check_still_fits
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.core.snapshot import save_policy
from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.native.backend import backend
from rlrepro.runs.algorithms import algorithm_class
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import with_budget
from rlrepro.runs.folder import checkpoints, manifest
from rlrepro.runs.folder.checkpoints import Checkpoint, Position
from rlrepro.runs.folder.clouds import write_cloud
from rlrepro.runs.folder.history import Series
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.metrics import MetricsLog
from rlrepro.runs.interrupts import deferred_interrupt
from rlrepro.runs.loading import read_start
from rlrepro.runs.progress import Progress
from rlrepro.system.runtime import Device, select_device

CHECKPOINT_SECONDS = 2.0
WORK_PER_CHECKPOINT = 30  # times as long as the last save took
MAX_SNAPSHOTS = 16
MAX_CLOUDS = 128

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    """How to run, as opposed to what."""

    workers: int | None = None  # None is every core
    device: Device = "cpu"
    ray_address: str | None = None
    progress: bool = False
    strict_pins: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}; give 1 or more")
        if self.device not in ("cpu", "gpu"):
            raise InputError(f"device is {self.device!r}; give 'cpu' or 'gpu'")
        if self.ray_address and self.device == "gpu":
            raise InputError("--ray with --device gpu: a cluster plays on its CPUs; drop one")


@dataclass(frozen=True)
class RunSummary:
    run: str
    iterations: int
    steps: int
    weights_sha256: str  # of last.h5's weights
    backend: str
    score: float | None
    best_score: float | None
    seconds: float


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_algorithm(
    experiment: Experiment,
    resources: Resources,
    progress: Callable[[str, int, int, int], None] = Context.progress,
) -> Algorithm:
    select_device(resources.device)
    context = Context(
        env=experiment.env,
        seed=experiment.seed,
        schedule_steps=experiment.horizon,
        workers=resources.workers or available_cores(),
        device=resources.device,
        ray_address=resources.ray_address,
        progress=progress,
    )
    return algorithm_class(experiment.algorithm)(experiment.settings, context)


def start_run(
    experiment: Experiment, out: str | os.PathLike[str], resources: Resources = Resources()
) -> RunSummary:
    folder = RunFolder(out)
    _refuse_if_used(folder)
    _check_platform(experiment, resources)
    starts = _read_starts(experiment)
    with folder.locked():
        _refuse_if_used(folder)
        folder.write_experiment(experiment)
        try:
            return _Session(experiment, folder, resources).run(starts)
        except InputError:
            # Refused before any work: the same command, mended, should find the folder free.
            if not folder.manifest_path.exists():
                folder.config_path.unlink()
            raise


def resume_run(
    folder: str | os.PathLike[str] | RunFolder,
    steps: int | None = None,
    iterations: int | None = None,
    resources: Resources = Resources(),
) -> RunSummary:
    """`steps` and `iterations` are totals, and replace the run's budget."""
    folder = folder if isinstance(folder, RunFolder) else RunFolder(folder)
    folder.require()
    with folder.locked():
        before = folder.experiment()
        experiment = with_budget(before, steps, iterations)
        _check_platform(experiment, resources)
        origin = checkpoints.newest(folder) or _read_starts(experiment)
        if isinstance(origin, Checkpoint) and origin.position.best:
            check_still_fits(origin.position.best.spec, str(folder.path))
        if before.horizon and experiment.horizon != before.horizon:
            log.warning(
                "any schedule over the whole run now ends at %s steps, not %s",
                f"{experiment.horizon:,}",
                f"{before.horizon:,}",
            )
        if experiment != before:
            folder.write_experiment(experiment)
        return _Session(experiment, folder, resources).run(origin)


def _refuse_if_used(folder: RunFolder) -> None:
    if folder.exists():
        raise InputError(
            f"{folder.path} already holds a run; go on with `rlrepro resume {folder.path}`, "
            "or give another --out"
        )
    if not folder.is_unused():
        raise InputError(f"{folder.path} exists and is not an empty folder; give another --out")


def _check_platform(experiment: Experiment, resources: Resources) -> None:
    algorithm = experiment.algorithm
    if resources.ray_address and not issubclass(algorithm_class(algorithm), HasPopulation):
        raise InputError(
            f"--ray {resources.ray_address}: one {algorithm} run has no population to spread; "
            "drop --ray, or spread several seeds with `rlrepro verify --ray`"
        )
    if differences := "; ".join(pins.differences(experiment.pins)):
        message = f"{experiment.name} is pinned to other versions: {differences}"
        if resources.strict_pins:
            raise InputError(f"{message}; install those, or drop --strict-pins")
        log.warning(message)
    select_device(resources.device)


def _read_starts(experiment: Experiment) -> dict[str, Start]:
    files = experiment.settings.input_files()
    return {key: read_start(key, Path(path), experiment) for key, path in files.items()}


class _Session:
    """One process's stretch of a run: from the newest checkpoint to the budget or an interrupt."""

    def __init__(self, experiment: Experiment, folder: RunFolder, resources: Resources) -> None:
        self.experiment, self.folder, self.resources = experiment, folder, resources
        self.snapshots = Series(folder, "snapshots", MAX_SNAPSHOTS, experiment.snapshot_every)
        self.clouds = Series(folder, "clouds", MAX_CLOUDS)
        self.progress = Progress(experiment, resources.progress)
        self.position = Position()
        self.save_due = 0.0

    def run(self, origin: Checkpoint | dict[str, Start]) -> RunSummary:
        with ExitStack() as stack:
            stack.enter_context(closing(self.progress))
            algorithm = make_algorithm(self.experiment, self.resources, self.progress.within)
            self.algorithm = stack.enter_context(closing(algorithm))
            self._rewind(origin)
            metrics = MetricsLog(self.folder, self.position.iteration, algorithm.steps)
            self.metrics = stack.enter_context(closing(metrics))
            if not self.folder.checkpoints():
                checkpoints.save(self.folder, self.position, algorithm.state())
            self.progress.begin(self.position.iteration, algorithm.steps)
            self._loop()
            return self._summary(self._save_policies())

    def _rewind(self, origin: Checkpoint | dict[str, Start]) -> None:
        """Brings the algorithm and the folder to a checkpoint, or else to the start."""
        if isinstance(origin, Checkpoint):
            self.position = origin.position
            # Popped, so that a replay buffer is not held twice for the whole run.
            self.algorithm.restore({key: origin.state.pop(key) for key in list(origin.state)})
        else:
            for key, start in origin.items():
                cast(WarmStart, self.algorithm).start_from(key, start)
        now = manifest.describe(self.experiment, backend(), self.resources.device)
        if self.folder.manifest_path.exists():
            now = manifest.resumed(self.folder.manifest(), now, self.position.iteration)
        self.folder.write_manifest(now)
        for series in (self.snapshots, self.clouds):
            series.cut_after(self.position.iteration)

    def _loop(self) -> None:
        while not self._finished():
            with deferred_interrupt() as interrupted:
                self._step()
            if self._finished() or interrupted.is_set() or time.monotonic() >= self.save_due:
                self._save()
            if interrupted.is_set():
                raise KeyboardInterrupt

    def _finished(self) -> bool:
        return self.experiment.is_finished(self.algorithm.steps, self.position.iteration)

    def _step(self) -> None:
        algorithm, position = self.algorithm, self.position
        started = time.monotonic()
        row = algorithm.step()
        position.iteration += 1
        position.seconds += time.monotonic() - started
        score = row.get("score")
        if score is not None and math.isfinite(score):
            position.score = float(score)
            # A tie goes to the later policy: an agent at the ceiling is still growing surer.
            if position.best_score is None or score >= position.best_score:
                position.best_score, position.best = float(score), self._policy()
        counts = {"iteration": position.iteration, "steps": algorithm.steps}
        self.metrics.append(counts | {"seconds": round(position.seconds, 3)} | row)
        last = self._finished()
        self.snapshots.record(
            position.iteration, lambda path: save_policy(self._policy(), path), is_last=last
        )
        if isinstance(algorithm, HasPopulation):
            cloud = algorithm.cloud
            self.clouds.record(
                position.iteration, lambda path: write_cloud(cloud(), path), is_last=last
            )
        self.progress.after(position.iteration, algorithm.steps, position.score)

    def _policy(self) -> Policy:
        policy = self.algorithm.policy()
        if not np.isfinite(policy.theta).all():
            raise RunError(
                f"the weights are not finite after iteration {self.position.iteration}; "
                "the last good checkpoint is kept; lower the learning rate"
            )
        return policy

    def _save(self) -> None:
        started = time.monotonic()
        self.metrics.sync()
        self._save_policies()
        checkpoints.save(self.folder, self.position, self.algorithm.state())
        now = time.monotonic()
        self.save_due = now + max(CHECKPOINT_SECONDS, WORK_PER_CHECKPOINT * (now - started))

    def _save_policies(self) -> Policy:
        last = self._policy()
        save_policy(last, self.folder.last)
        save_policy(self.position.best or last, self.folder.best)
        return last

    def _summary(self, last: Policy) -> RunSummary:
        return RunSummary(
            run=str(self.folder.path),
            iterations=self.position.iteration,
            steps=int(self.algorithm.steps),
            weights_sha256=weights_sha256(last),
            backend=backend(),
            score=self.position.score,
            best_score=self.position.best_score,
            seconds=round(self.position.seconds, 3),
        )
