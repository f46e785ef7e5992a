"""Training each seed of some experiments, side by side, into folders that later calls resume."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from rlrepro.errors import InputError, MachineError, RunError
from rlrepro.files import user_path
from rlrepro.results.verify.against_published import compare_with_published
from rlrepro.results.verify.evidence.group import Group
from rlrepro.results.verify.evidence.runs import identity, read_runs, require_pinned_versions
from rlrepro.results.verify.gather import PathLike
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.manifest import code_of
from rlrepro.runs.parallel.local import run_all
from rlrepro.runs.parallel.sharing import progress_shown, share_of
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import start_run
from rlrepro.schema import whole

DEFAULT_SEEDS, MAX_SEEDS = 3, 1000
DEFAULT_OUT = "runs/verify"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """One seed's run."""

    experiment: Experiment
    folder: RunFolder

    @property
    def label(self) -> str:
        return f"{self.experiment.name} on {self.experiment.env.id}, seed {self.experiment.seed}"

    def is_finished(self) -> bool:
        if not self.folder.exists():
            return False
        if identity(self.folder.experiment()) != identity(self.experiment):
            raise InputError(
                f"{self.folder.path} holds a run with other settings or another budget; "
                "judge it by its path, or give another --out"
            )
        return self.folder.is_finished()


@dataclass(frozen=True)
class _Job:
    trial: Trial
    resources: Resources
    score: bool
    progress: bool  # of the scoring; its own training may be silent


def plan(experiments: Sequence[Experiment], seeds: int | None, out: PathLike | None) -> list[Trial]:
    """Seeds count up from each experiment's own."""
    seeds = whole("seeds", seeds, least=1, most=MAX_SEEDS) or DEFAULT_SEEDS
    trials = {}
    for experiment in experiments:
        if experiment.steps is None and experiment.iterations is None:
            raise InputError(f"{experiment.name} has no budget; give --steps or --iterations")
        home = _home(experiment, user_path(out or DEFAULT_OUT).absolute())
        for seed in range(experiment.seed, experiment.seed + seeds):
            folder = RunFolder(home / f"seed-{seed}")
            trials[folder.path] = Trial(experiment.model_copy(update={"seed": seed}), folder)
    return list(trials.values())


def train(trials: Sequence[Trial], resources: Resources, *, score: bool = True) -> list[Group]:
    """With `score`, each worker also plays the episodes that a final verdict needs."""
    if not trials:
        return []
    out = trials[0].folder.path.parents[1]
    if resources.strict_pins:
        require_pinned_versions([trial.folder for trial in trials])
    if finished := sum(trial.is_finished() for trial in trials):
        log.warning("%d of %d runs in %s are finished, and are reused", finished, len(trials), out)
    each = share_of(resources, max(len(trials) - finished, 1))
    folders = {trial.label: trial.folder for trial in trials}
    with progress_shown(folders, resources.progress and not each.progress):
        run_all(
            _run,
            [_Job(trial, each, score, resources.progress) for trial in trials],
            resources.cores,
            resources.ray_address,
            env=trials[0].experiment.env.id,
            cores=each.workers or 1,
            folder=out,
        )
    return read_runs([trial.folder for trial in trials], resources.progress)


def _run(job: _Job) -> None:
    trial = job.trial
    try:
        if not trial.is_finished():
            start_run(trial.experiment, trial.folder.path, job.resources, resume=True)
    except RunError as error:
        # A recorded breakdown is a result, and must not stop the other seeds.
        if isinstance(error, MachineError) or not trial.folder.failure():
            raise
    if job.score:
        (group,) = read_runs([trial.folder], job.progress)
        compare_with_published(group)


def _home(experiment: Experiment, out: Path) -> Path:
    """Other settings or other code get another folder, and never resume these runs."""

    def digest(text: str) -> str:
        return sha256(text.encode()).hexdigest()[:8]

    words = f"{experiment.name[:60]}-{experiment.env.id[:40]}"
    stem = "".join(c if c.isalnum() else "-" for c in words) + f"-{digest(identity(experiment))}"
    home = out / f"{stem}-{digest(json.dumps(code_of(experiment), sort_keys=True))}"
    if not home.exists() and (older := max(out.glob(f"{stem}-*"), default=None)):
        log.warning(
            "the code has changed since %s was trained, so it is not reused; "
            "`rlrepro verify` of that folder judges it as it is",
            older,
        )
    return home
