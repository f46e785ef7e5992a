"""Any old file that holds a policy."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from pydantic import ValidationError

from rlrepro.core.algorithm import Start
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError, escaped
from rlrepro.gym_tf import ids
from rlrepro.legacy import async_rl, baselines, baselines_files, genomes, h5_snapshots
from rlrepro.legacy.h5_contents import Contents, read_contents
from rlrepro.legacy.limits import parse_json, read_bytes
from rlrepro.legacy.unpickle import Record, parse_pickle

_KNOWN_FILES = "name a run folder, an .h5 snapshot, a genome JSON, a snapshot.pkl or a saved agent"

OldFile = Contents | genomes.Evolved | baselines_files.SavedAgent


def read_policy(path: str | Path, env: str | None = None, model: str | None = None) -> Policy:
    """`env` and `model` name what the file does not. Only genomes need a model."""
    path = Path(path)
    if env:
        ids.resolve(env)  # an unknown one is not the file's fault
    with _refusals(path):
        return _to_policy(_read(path), path, env, model)


def read_start(path: Path, env: str) -> Start:
    """What a run on `env` can start from: genomes, or else a policy and any critic."""
    with _refusals(path):
        old = _read(path)
        if isinstance(old, genomes.Evolved) and old.population:
            return Start(str(path), None, old.population)
        # The file may be for a smaller network than the run's, so its own word comes first.
        try:
            policy = _to_policy(old, path, None, None)
        except InputError:
            policy = _to_policy(old, path, env, None)
        for sentence in policy.spec.stand_ins:
            logging.getLogger(__name__).warning(sentence)
        if isinstance(old, baselines_files.SavedAgent):
            return Start(str(path), policy, critic=baselines.critic(old, path))
        if isinstance(old, Contents) and async_rl.holds_agent(old.arrays):
            return Start(str(path), policy, critic=async_rl.critic(old.arrays))
        return Start(str(path), policy)


def _to_policy(old: OldFile, path: Path, env: str | None, model: str | None) -> Policy:
    if isinstance(old, genomes.Evolved):
        return genomes.to_policy(old, path, env, model)
    if isinstance(old, baselines_files.SavedAgent):
        return baselines.to_policy(old, path, env)
    if async_rl.holds_agent(old.arrays):
        return async_rl.to_policy(old.arrays, path, env)
    return h5_snapshots.to_policy(old, path, env)


def _read(path: Path) -> OldFile:
    """By the first bytes, since these programs save under any name: a zip as `.pkl`, for one."""
    if h5py.is_hdf5(path):
        return read_contents(path)
    content = read_bytes(path)
    if content.startswith(b"PK"):
        return baselines_files.from_zip(content, str(path))
    if content.startswith(b"\x80"):
        match parse_pickle(content, str(path)):
            case Record(kind="TrainingState") as state:
                return genomes.from_training_state(state)
            case (dict(data), dict() | list() as weights):
                return baselines_files.from_pair(data, weights)
        raise InputError(f"this pickle holds no policy; {_KNOWN_FILES}")
    if content.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer; run `git lfs pull` to fetch the file itself")
    if not content:
        raise InputError(f"the file is empty; {_KNOWN_FILES}")
    try:
        return genomes.from_json(parse_json(content))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"no known kind of file, nor JSON ({error}); {_KNOWN_FILES}") from error


@contextmanager
def _refusals(path: Path) -> Iterator[None]:
    """The readers take a file's structure on trust; wherever that fails, it is the file's fault."""
    try:
        with np.errstate(all="ignore"):  # what is not finite is then refused by name
            yield
    except InputError as error:
        raise _refusal(path, str(error)) from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError) as error:
        raise _refusal(path, f"cannot be read: {_reason(error)}; use another copy") from error


def _refusal(path: Path, message: str) -> InputError:
    line = escaped(message)
    return InputError(line if message.startswith(str(path)) else f"{path}: {line}")


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, KeyError):
        return f"{error!s:.60} is missing"
    text = " ".join(str(error)[:200].split())
    return text if isinstance(error, ValueError | OSError) else f"unexpected contents ({text})"
