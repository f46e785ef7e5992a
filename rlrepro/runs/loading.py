"""Any file or folder that holds a policy."""

import os
from pathlib import Path

from rlrepro.core import snapshot, storage
from rlrepro.core.algorithm import Start
from rlrepro.core.fit import moved_to
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError, suggest
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder import checkpoints
from rlrepro.runs.folder.layout import RunFolder


def load_policy(
    path: str | os.PathLike[str], env: str | None = None, model: str | None = None
) -> Policy:
    """Reads a run folder (its best.h5), one of our snapshots, or a file of the original programs.

    `env` moves the policy to another environment of the same shapes. It and `model` also name
    what an old file does not say.
    """
    file = _policy_file(Path(path))
    if not _is_ours(file):
        from rlrepro.legacy.policies import read_policy

        return read_policy(file, env=env, model=model)
    return on_env(snapshot.read_policy(file), env, file)


def on_env(policy: Policy, env: str | None, source: Path) -> Policy:
    return Policy(moved_to(policy.spec, env, str(source)), policy.theta) if env else policy


def read_start(key: str, path: Path, experiment: Experiment) -> Start:
    """The file that the setting `key` names. Old files may not name their game and model."""
    from rlrepro.legacy.policies import read_policy, read_population

    try:
        file = _policy_file(path)
        if _is_ours(file):
            return Start(str(path), snapshot.read_policy(file), _parents_in(RunFolder(path)))
        if population := read_population(file):
            return Start(str(path), None, population)
        # The file may be for a smaller network than the experiment's, so its own word comes first.
        try:
            return Start(str(path), read_policy(file))
        except InputError:
            return Start(str(path), read_policy(file, env=experiment.env.id))
    except InputError as error:
        raise InputError(f"{experiment.name}: {key}: {error}") from error


def _parents_in(folder: RunFolder) -> tuple[Genome, ...]:
    from rlrepro.neuroevolution.ga import population_of

    newest = checkpoints.newest(folder) if folder.exists() else None
    return population_of(newest.state) if newest else ()


def _policy_file(path: Path) -> Path:
    if not path.exists():
        neighbours = os.listdir(path.parent) if path.parent.is_dir() else []
        nearest = suggest(path.name, neighbours)
        remedy = nearest if nearest.startswith("did") else "name a snapshot or a run folder"
        raise InputError(f"{path}: no such file; {remedy}")
    if not path.is_dir():
        return path
    folder = RunFolder(path)
    folder.require()
    if not folder.best.exists():
        raise InputError(f"{path}: no iteration has ended yet; run `rlrepro resume {path}`")
    return folder.best


def _is_ours(file: Path) -> bool:
    try:
        return storage.is_ours(file)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; name a file that you can read") from error
