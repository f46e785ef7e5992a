"""An experiment's seeds: trained side by side, or found in run folders."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import rlrepro
from rlrepro.errors import InputError, RunError
from rlrepro.results.verify.comparison import (
    Result,
    compare,
    objection_to_budget,
    objection_to_plan,
    other_versions,
)
from rlrepro.results.verify.differences import baseline_for, settings_of
from rlrepro.results.verify.measure import Measurement, measure_run, saved_metrics
from rlrepro.results.verify.protocols import protocol_for
from rlrepro.results.verify.published import row_for
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.parallel.local import run_all
from rlrepro.runs.parallel.sharing import progress_shown, share_of
from rlrepro.runs.runner import Resources, available_cores, resume_run, start_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed."""

    experiment: Experiment
    folders: list[RunFolder]

    def judge(self, *, reuse: bool = False) -> Result:
        protocol = protocol_for(row_for(self.experiment))
        runs = [measure_run(folder, protocol, reuse=reuse) for folder in self.folders]
        # A copy of a run is no new evidence, and would make the seeds seem to agree.
        distinct = {(run.seed, run.weights_sha256): run for run in runs}
        if len(distinct) < len(runs):
            log.warning("%s: runs with the same seed and weights count once", self.experiment.name)
        return compare(self.experiment, list(distinct.values()))


@dataclass(frozen=True)
class _Trial:
    experiment: Experiment
    folder: RunFolder
    resources: Resources

    @property
    def label(self) -> str:
        return f"{self.experiment.name} seed {self.experiment.seed}"


def find_groups(paths: Sequence[Path]) -> list[Group]:
    """Each path is a run folder, or has run folders somewhere below it."""
    groups: dict[str, Group] = {}
    found = {folder.path.resolve(): folder for path in paths for folder in _runs_under(path)}
    for folder in found.values():
        experiment = folder.experiment()
        groups.setdefault(_identity(experiment), Group(experiment, [])).folders.append(folder)
    for group in groups.values():
        group.folders.sort(key=lambda folder: folder.experiment().seed)
    return list(groups.values())


def train_and_judge(
    experiments: Sequence[Experiment], seeds: int, out: Path, resources: Resources
) -> list[Result]:
    """Seeds count up from each experiment's own. Runs that `out` already holds go on."""
    if not experiments:
        return []
    # Two files of the same name and content would ask for the same folders.
    experiments = list({(_identity(one), one.seed): one for one in experiments}.values())
    for experiment in experiments:
        _warn_if_not_comparable(experiment)
    each = share_of(resources, seeds * len(experiments))
    trials = [
        _Trial(
            experiment.model_copy(update={"seed": seed}),
            RunFolder(out.absolute() / _folder_name(experiment) / f"seed-{seed}"),
            each,
        )
        for experiment in experiments
        for seed in range(experiment.seed, experiment.seed + seeds)
    ]
    if resources.strict_pins:
        require_pinned_versions(trial.folder for trial in trials)
    if finished := sum(map(_is_done, trials)):
        log.warning(
            "%d of %d runs in %s are finished, and are only scored again",
            finished,
            len(trials),
            out,
        )
    folders = {trial.label: trial.folder for trial in trials}
    with progress_shown(folders, resources.progress and not each.progress):
        outcomes = run_all(
            _run_trial,
            trials,
            resources.workers or available_cores(),
            resources.ray_address,
            env=experiments[0].env.id,
            cores=each.workers or 1,
            folder=out,
        )
    results = []
    for position, experiment in enumerate(experiments):
        own = outcomes[position * seeds : (position + 1) * seeds]
        runs = [outcome for outcome in own if isinstance(outcome, Measurement)]
        results.append(compare(experiment, runs, [text for text in own if isinstance(text, str)]))
    return results


def require_pinned_versions(folders: Iterable[RunFolder]) -> None:
    """For --strict-pins, of runs that have already begun."""
    for folder in folders:
        versions = folder.manifest().get("versions") if folder.manifest_path.exists() else None
        if versions and (others := other_versions(folder.experiment(), versions)):
            raise InputError(
                f"{folder.path} {'; '.join(others)}; train it again on those, or drop --strict-pins"
            )


def is_finished(folder: RunFolder) -> bool:
    rows = saved_metrics(folder)
    return bool(rows) and folder.experiment().is_finished(rows[-1]["steps"], rows[-1]["iteration"])


def _run_trial(trial: _Trial) -> Measurement | str:
    """The measurement, or what went wrong: one broken seed must not stop the others."""
    try:
        if not trial.folder.exists():
            start_run(trial.experiment, trial.folder.path, trial.resources)
        elif not _is_done(trial):
            resume_run(trial.folder, resources=trial.resources)
        return measure_run(trial.folder, protocol_for(row_for(trial.experiment)))
    except RunError as error:
        return f"seed {trial.experiment.seed} broke down: {error}"


def _is_done(trial: _Trial) -> bool:
    if not trial.folder.exists():
        return False
    if _identity(trial.folder.experiment()) != _identity(trial.experiment):
        raise InputError(
            f"{trial.folder.path} holds a run with other settings or another budget; "
            "delete it, or give another --out"
        )
    return is_finished(trial.folder)


def _warn_if_not_comparable(experiment: Experiment) -> None:
    """Said before the training, which may take days."""
    if experiment.steps is None and experiment.iterations is None:
        raise InputError(f"{experiment.name} has no budget; give --steps or --iterations")
    row = row_for(experiment)
    objection = objection_to_plan(experiment, baseline_for(experiment, row) if row else None)
    if row and not objection:
        planned = row.spent(experiment.steps or 0, experiment.iterations or 0)
        objection = objection_to_budget(row, planned, planned) if planned else None
    if objection:
        log.warning("%s will not be comparable (%s)", experiment.name, objection)


def _identity(experiment: Experiment) -> str:
    return repr((experiment.name, sorted(settings_of(experiment).items()), experiment.published))


def _folder_name(experiment: Experiment) -> str:
    """Other settings or another release get another folder, and never resume these runs."""
    digest = sha256((rlrepro.__version__ + _identity(experiment)).encode()).hexdigest()
    readable = "".join(letter if letter.isalnum() else "-" for letter in experiment.name)
    return f"{readable[:60]}-{digest[:8]}"


def _runs_under(path: Path) -> list[RunFolder]:
    if RunFolder(path).exists():
        return [RunFolder(path)]
    below = [RunFolder(file.parent) for file in sorted(path.rglob("manifest.json"))]
    if not (runs := [folder for folder in below if folder.exists()]):
        raise InputError(
            f"{path}: no run folder there or below; name the --out folder of train or verify"
        )
    return runs
