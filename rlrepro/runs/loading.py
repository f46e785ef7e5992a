"""Any file or folder that holds a policy."""

import os
from pathlib import Path

from rlrepro.core.algorithm import Start
from rlrepro.core.files import storage
from rlrepro.core.fit import moved_to
from rlrepro.core.policy import Policy, read_policy
from rlrepro.errors import InputError, suggest
from rlrepro.files import user_path
from rlrepro.gym_tf.ids import EnvName, resolve
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder import checkpoints
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.system import user_code
from rlrepro.system.runtime import eager
from rlrepro.system.user_code import Trust, trusting


def load_policy(
    path: str | os.PathLike[str],
    env: EnvName | None = None,
    model: str | None = None,
    *,
    trust: Trust = (),
) -> Policy:
    """Reads a run folder (its best.h5), one of our snapshots, or a file of the original programs.

    `env` moves the policy to another environment of the same shapes. It and `model` also name
    what an old file does not say. `trust` names the modules whose code the file may run.
    """
    file = _policy_file(user_path(path))
    with trusting(trust), eager():
        user_code.named_by_user(env)
        if _is_ours(file):
            return on_env(_read_snapshot(file), env, file)
        from rlrepro.legacy import policies

        named = resolve(env) if callable(env) else env
        return on_env(policies.read_policy(file, named, model), None, file)


def on_env(policy: Policy, env: EnvName | None, source: Path) -> Policy:
    """The policy that `source` stored, on `env` if that is given.

    It can act without its environment, so untrusted code is refused only when it is to be played.
    """
    user_code.named_by_user(env)
    user_code.recall_run(source)
    user_code.named_by_file(policy.spec.env.model_dump(), source)
    return Policy(moved_to(policy.spec, env, str(source)), policy.theta) if env else policy


def read_start(key: str, path: Path, experiment: Experiment) -> Start:
    """The file that the setting `key` names. Old files may not name their game and model."""
    from rlrepro.legacy import policies

    try:
        file = _policy_file(path)
        if _is_ours(file):
            start = Start(str(path), _read_snapshot(file), _parents_in(RunFolder(path)))
        else:
            start = policies.read_start(file, experiment.env.id)
        start.check_view(experiment.env)
        return start
    except InputError as error:
        raise InputError(f"{experiment.name}: {key}: {error}") from error


def _read_snapshot(file: Path) -> Policy:
    for folder in file.resolve().parents[:2]:  # best.h5 is one level down, and a series two
        user_code.recall_run(folder)
    return read_policy(file)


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
        raise InputError(f"{path}: it has no best.h5; {folder.remedy()}")
    return folder.best


def _is_ours(file: Path) -> bool:
    try:
        return storage.is_ours(file)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; name a file that you can read") from error
