"""The one loop that drives every algorithm, and its two ways in."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, cast
from uuid import uuid4

import numpy as np

from rlrepro.core.algorithm import Algorithm, Context, HasPopulation, Journal, Start, WarmStart
from rlrepro.core.fit import check_still_fits
from rlrepro.core.policy import Policy, save_policy, weights_sha256
from rlrepro.errors import InputError, MachineError, RunError
from rlrepro.files import user_path
from rlrepro.gym_tf.native.backend import backend
from rlrepro.gym_tf.trial import Trial, try_out
from rlrepro.runs import resuming
from rlrepro.runs.algorithms import HASH_COLUMN, algorithm_class, checked, is_users
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.exactness import weights_hash
from rlrepro.runs.folder import checkpoints, manifest, policies
from rlrepro.runs.folder.checkpoints import Checkpoint, Position
from rlrepro.runs.folder.clouds import write_cloud
from rlrepro.runs.folder.history import Series
from rlrepro.runs.folder.journal import JournalFile
from rlrepro.runs.folder.layout import Failure, RunFolder
from rlrepro.runs.folder.metrics import MetricsLog
from rlrepro.runs.loading import read_start
from rlrepro.runs.progress import Progress
from rlrepro.runs.resources import EVERY_CORE, Resources, check_platform
from rlrepro.system import signals, user_code
from rlrepro.system.runtime import eager, memory_errors, select_device

CHECKPOINT_SECONDS = 2.0
WORK_PER_CHECKPOINT = 30  # times as long as the last save took
# How long a stop signal waits for the iteration to end: longer if earlier ones are not yet saved.
GRACE_SECONDS, UNSAVED_GRACE_SECONDS = 1.0, 10.0
MAX_SNAPSHOTS = 16
MAX_CLOUDS = 128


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


def make_algorithm(
    experiment: Experiment,
    resources: Resources,
    progress: Callable[[str, int, int, int], None] = Context.progress,
    journal: Journal | None = None,
) -> Algorithm:
    select_device(resources.device)
    context = Context(
        env=experiment.env,
        seed=experiment.seed,
        schedule_steps=experiment.horizon,
        workers=resources.cores,
        device=resources.device,
        ray_address=resources.ray_address,
        progress=progress,
        journal=journal,
    )
    algorithm = algorithm_class(experiment.algorithm)(experiment.settings, context)
    if is_users(experiment.algorithm):
        return checked(experiment.algorithm, algorithm)
    return algorithm


def start_run(
    experiment: Experiment,
    out: str | os.PathLike[str],
    resources: Resources = EVERY_CORE,
    *,
    resume: bool = False,
) -> RunSummary:
    """With `resume`, a folder that holds this run goes on to `experiment`'s budget."""
    folder = RunFolder(out)
    if resuming.holds_this_run(folder, experiment, resume):
        # A tidy user may have deleted the checkpoints of a run that has nothing left to do.
        return _summary_if_done(folder, experiment) or go_on(folder, experiment, resources)
    check_platform(experiment, resources)
    starts = read_starts(experiment)
    with folder.locked():
        # Again, since another process may have been quicker.
        resuming.holds_this_run(folder, experiment, resume=False)
        if folder.exists():
            folder.forget_start()
        folder.write_experiment(experiment)
        try:
            return _Session(experiment, folder, resources).run(starts)
        except InputError:
            if not folder.has_results():
                folder.forget_start()
            raise


def _summary_if_done(folder: RunFolder, experiment: Experiment) -> RunSummary | None:
    """Of a run that has met this budget and whose files are sound. Writes nothing."""
    row = folder.saved_row()
    if not row or not experiment.is_finished(row["steps"], row["iteration"]):
        return None
    if not policies.intact(folder):
        return None
    rows = (past for past in folder.rows_from_the_end() if past["iteration"] <= row["iteration"])
    scores = [past["score"] for past in rows if past.get("score") is not None]
    return RunSummary(
        run=str(folder.path),
        iterations=row["iteration"],
        steps=row["steps"],
        weights_sha256=weights_sha256(policies.read_own(folder, folder.last)),
        backend=manifest.latest(folder.manifest())["backend"],
        score=scores[0] if scores else None,
        best_score=max(scores, default=None),
        seconds=row["seconds"],
    )


def go_on(folder: RunFolder, wanted: Experiment, resources: Resources) -> RunSummary:
    """To `wanted`'s budget, which replaces the run's own unless the run is past it."""
    resuming.require_checkpoint(folder)
    check_platform(wanted, resources)
    with folder.locked():
        origin = checkpoints.newest(folder) or read_starts(wanted)
        if isinstance(origin, Checkpoint):
            if origin.position.best:
                check_still_fits(origin.position.best.spec, str(folder.path))
            none_damaged = origin.position.iteration == max(folder.checkpoints())
            if none_damaged and (summary := _summary_if_done(folder, wanted)):
                return summary
        experiment = wanted.model_copy(update=resuming.adopt_budget(folder, wanted))
        return _Session(experiment, folder, resources).run(origin)


def read_starts(experiment: Experiment) -> dict[str, Start]:
    files = experiment.settings.input_files()
    return {key: read_start(key, user_path(path), experiment) for key, path in files.items()}


def start_from(algorithm: Algorithm, starts: dict[str, Start]) -> None:
    for key, start in starts.items():
        cast(WarmStart, algorithm).start_from(key, start)


def view_of(starts: dict[str, Start], trial: Trial) -> dict[str, Any]:
    """The [env] keys that a new run settles: those of the policy that it starts from, if any."""
    return next((start.view for start in starts.values()), trial.view)


class _Session:
    """One process's stretch of a run: from the newest checkpoint to the budget or a signal."""

    def __init__(self, experiment: Experiment, folder: RunFolder, resources: Resources) -> None:
        self.experiment, self.folder, self.resources = experiment, folder, resources
        self.snapshots = Series(folder, "snapshots", MAX_SNAPSHOTS, experiment.snapshot_every)
        self.clouds = Series(folder, "clouds", MAX_CLOUDS)
        self.journal = JournalFile(folder.journal_path)
        self.progress = Progress(experiment, resources.progress)
        self.position = Position()
        self.begun = 0  # the iteration that a failure belongs to
        self.save_due, self.unsaved = 0.0, False

    def run(self, origin: Checkpoint | dict[str, Start]) -> RunSummary:
        with signals.handled(), eager(), memory_errors(), ExitStack() as stack:
            stack.enter_context(closing(self.progress))
            if isinstance(origin, Checkpoint):
                self.position = origin.position
            self._write_manifest(origin)
            viewed = self.experiment.seen_as(self.folder.manifest().get("view", {}))
            algorithm = make_algorithm(viewed, self.resources, self.progress.within, self.journal)
            self.algorithm = stack.enter_context(closing(algorithm))
            self._rewind(origin)
            metrics = MetricsLog(self.folder, self.position.iteration, algorithm.steps)
            self.metrics = stack.enter_context(closing(metrics))
            if not self.folder.checkpoints():
                checkpoints.save(self.folder, self.position, algorithm.state())
            self.progress.begin(self.position.iteration, algorithm.steps)
            if self._finished():
                self._save_policies()
            try:
                self._loop()
            except RunError as error:
                self._record_failure(error)
                raise
            return self._summary()

    def _write_manifest(self, origin: Checkpoint | dict[str, Start]) -> None:
        starts = {} if isinstance(origin, Checkpoint) else origin
        now = manifest.describe(self.experiment, self.resources.device, starts)
        if self.folder.manifest_path.exists():
            before = self.folder.manifest()
            now = manifest.resumed(before, now, self.position.iteration)
            if not now["exact"] and now.get("moves") != before.get("moves"):
                self.journal.clear()  # its episodes might now end otherwise
        else:
            trial = try_out(self.experiment.env, self.resources.cores)
            now["repeatable"] &= trial.repeats
            now["view"] = view_of(starts, trial)
        user_code.remember_run(now.setdefault("id", uuid4().hex), self.experiment.user_code())
        self.folder.write_manifest(now)

    def _rewind(self, origin: Checkpoint | dict[str, Start]) -> None:
        """Brings the algorithm and the folder to a checkpoint, or else to the start."""
        if isinstance(origin, Checkpoint):
            # Popped, so that a replay buffer is not held twice for the whole run.
            self.algorithm.restore({key: origin.state.pop(key) for key in list(origin.state)})
        else:
            start_from(self.algorithm, origin)
        policies.move_foreign_aside(self.folder)
        checkpoints.set_aside_after(self.folder, self.position.iteration)
        for series in (self.snapshots, self.clouds):
            series.cut_after(self.position.iteration)

    def _loop(self) -> None:
        with signals.delayed(math.inf):
            while not self._finished():
                self._step()
                if self._finished() or signals.asked() or time.monotonic() >= self.save_due:
                    self._save()
                    signals.raise_if_asked()

    def _record_failure(self, error: RunError) -> None:
        if isinstance(error, MachineError) or signals.asked():
            return
        failure = Failure(self.begun, int(self.algorithm.steps), str(error))
        with suppress(MachineError):  # the failure itself is the more useful to hear of
            self.folder.update_manifest(failure=asdict(failure))

    def _finished(self) -> bool:
        return self.experiment.is_finished(self.algorithm.steps, self.position.iteration)

    def _step(self) -> None:
        algorithm, position = self.algorithm, self.position
        started, self.begun = time.monotonic(), position.iteration + 1
        with signals.delayed(UNSAVED_GRACE_SECONDS if self.unsaved else GRACE_SECONDS):
            row = algorithm.step()
        self.unsaved = True
        position.iteration += 1
        position.seconds += time.monotonic() - started
        policy, score = self._policy(), row.get("score")
        cloud = algorithm.cloud() if isinstance(algorithm, HasPopulation) else None
        if score is not None and math.isfinite(score):
            position.score = float(score)
            # A tie goes to the later policy: an agent at the ceiling is still growing surer.
            if position.best_score is None or score >= position.best_score:
                position.best_score, position.best = float(score), policy
        counts = {"iteration": position.iteration, "steps": algorithm.steps}
        clock, hashed = round(position.seconds, 3), weights_hash(policy, cloud)
        self.metrics.append({**counts, "seconds": clock, **row, HASH_COLUMN: hashed})
        last = self._finished()
        self.snapshots.record(position.iteration, partial(save_policy, policy), is_last=last)
        if cloud:
            self.clouds.record(position.iteration, partial(write_cloud, cloud), is_last=last)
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
        self.journal.clear()
        self.unsaved = False
        now = time.monotonic()
        self.save_due = now + max(CHECKPOINT_SECONDS, WORK_PER_CHECKPOINT * (now - started))

    def _save_policies(self) -> None:
        self.last = self._policy()
        policies.save(self.folder, self.last, self.position.best or self.last)

    def _summary(self) -> RunSummary:
        return RunSummary(
            run=str(self.folder.path),
            iterations=self.position.iteration,
            steps=int(self.algorithm.steps),
            weights_sha256=weights_sha256(self.last),
            backend=backend(),
            score=self.position.score,
            best_score=self.position.best_score,
            seconds=round(self.position.seconds, 3),
        )
