"""Any old file that holds a policy, told apart by content."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from pydantic import ValidationError

from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf import registry
from rlrepro.legacy import baselines, baselines_files, genomes
from rlrepro.legacy.h5_snapshots import read_h5_snapshot
from rlrepro.legacy.limits import parse_json, read_bytes
from rlrepro.legacy.unpickle import Record, parse_pickle
from rlrepro.neuroevolution.genomes.genome import Genome

_KNOWN_FILES = "name a run folder, an .h5 snapshot, a genome JSON, a snapshot.pkl or a saved agent"


def read_policy(path: str | Path, env: str | None = None, model: str | None = None) -> Policy:
    """`env` and `model` name what the file does not. Only genomes need a model."""
    path = Path(path)
    env = env and registry.resolve(env)
    with _refusals(path):
        if h5py.is_hdf5(path):
            return read_h5_snapshot(path, env)
        contents = _contents(path)
        if isinstance(contents, genomes.Evolved):
            return genomes.to_policy(contents, path, env, model)
        return baselines.to_policy(contents, path, env)


def read_population(path: str | Path) -> tuple[Genome, ...]:
    """Best first; empty where the file holds no genome."""
    path = Path(path)
    with _refusals(path):
        contents = None if h5py.is_hdf5(path) else _contents(path)
    return contents.population if isinstance(contents, genomes.Evolved) else ()


def _contents(path: Path) -> genomes.Evolved | baselines_files.SavedAgent:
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
    start = content[:4096].decode(json.detect_encoding(content), errors="replace")
    if start.lstrip().startswith(("{", "[")):
        return genomes.from_json(parse_json(content))
    found = "the file is empty" if not content else "no known kind of file"
    if content.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer; run `git lfs pull` to fetch the file itself")
    raise InputError(f"{found}; {_KNOWN_FILES}")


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
    """What is quoted from a file may hold line breaks, or a terminal's escape codes."""
    line = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in message)
    return InputError(line if message.startswith(str(path)) else f"{path}: {line}")


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, KeyError):
        return f"{error!s:.60} is missing"
    text = " ".join(str(error)[:200].split())
    return text if isinstance(error, ValueError | OSError) else f"unexpected contents ({text})"
