"""What a command may do to a folder that already holds something."""

import logging
from dataclasses import asdict
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.runs.algorithms import is_users
from rlrepro.runs.config.experiment import Experiment, first_difference
from rlrepro.runs.config.resolve import require_trusted_settings
from rlrepro.runs.config.validation import validate
from rlrepro.runs.folder.layout import Extension, RunFolder
from rlrepro.system import user_code

log = logging.getLogger(__name__)


def holds_this_run(folder: RunFolder, experiment: Experiment, resume: bool) -> bool:
    """False if a new run may start there. Whatever would be lost by either is refused."""
    if folder.is_unused():
        return False
    if not folder.is_ours():
        raise InputError(f"{folder.path} exists and is not an empty folder; give another --out")
    difference = first_difference(folder.experiment().identity(), experiment.identity())
    if resume and not difference:
        return True
    if not folder.has_results() and (folder.failure() or not folder.journal_path.exists()):
        return False
    if resume:
        raise InputError(f"{folder.path} holds another run, with {difference}; give another --out")
    go_on = f", or {folder.remedy()}" if folder.checkpoints() else ""
    raise InputError(f"{folder.path} already holds a run; give another --out{go_on}")


def with_its_code(folder: RunFolder) -> Experiment:
    """The folder's experiment, ready to run, if the user trusts the code that it names."""
    return ready_to_run(folder.experiment(), folder.path)


def ready_to_run(experiment: Experiment, source: Path) -> Experiment:
    """Likewise for one that any file stored."""
    document = experiment.model_dump(mode="json")
    user_code.named_by_file(document, source)
    for name in experiment.user_code():
        user_code.require_trusted(name, source)
    if is_users(experiment.algorithm):
        experiment = validate(document, lambda key: f"{source}: {key}")
    require_trusted_settings(experiment)
    return experiment


def require_checkpoint(folder: RunFolder) -> None:
    if folder.has_results() and not folder.checkpoints():
        raise InputError(
            f"{folder.path}: it has no checkpoint to go on from, and starting again would "
            f"overwrite its results; {folder.remedy()}"
        )
    if any(folder.checkpoints()):
        folder.manifest()  # a new one would misstate how the run was made, and what it sees


def adopt_budget(folder: RunFolder, wanted: Experiment) -> dict[str, int | None]:
    """Records `wanted`'s budget as the run's, and returns the one to play to."""
    stored, reached = folder.experiment(), folder.saved_row()
    last = next(folder.rows_from_the_end(), None)
    if last and stored.is_finished(last["steps"], last["iteration"]):
        reached = last
    if reached and wanted.is_finished(reached["steps"], reached["iteration"]):
        # Only files need mending, and a budget that the run has passed must not cut it.
        return {"steps": None, "iterations": reached["iteration"], "schedule_steps": stored.horizon}
    if stored.horizon and wanted.horizon and wanted.horizon != stored.horizon:
        _record_extension(folder, stored.horizon, wanted.horizon)
    budget = {key: getattr(wanted, key) for key in ("steps", "iterations", "schedule_steps")}
    if (changed := stored.model_copy(update=budget)) != stored:
        folder.write_experiment(changed)
    return budget


def _record_extension(folder: RunFolder, before: int, after: int) -> None:
    log.warning(f"any schedule over the whole run now ends at {after:,} steps, not {before:,}")
    if row := folder.saved_row():
        extension = Extension(row["iteration"], row["steps"], before, after)
        folder.update_manifest(extensions=[*map(asdict, folder.extensions()), asdict(extension)])
