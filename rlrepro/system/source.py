"""The hash of a package's source, by which a resume, `verify` and a cluster notice other code."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from rlrepro.system.user_code import search_working_folder

_TRAINING_CODE = ("agents", "core", "gym_tf", "neuroevolution", "runs", "system")
_SUFFIXES = (".py", ".cc", ".cu", ".h")


def sha256(package: str) -> str | None:
    """Of a top-level module or package, found without running it. None if it has no source."""
    if package == "rlrepro":
        return _ours()
    search_working_folder()
    if module := sys.modules.get(package):
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    else:
        spec = find_spec(package) if package.isidentifier() else None
        places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    paths = [Path(place) for place in places if place]
    return _of_files(file for path in paths for file in (path, *sorted(path.rglob("*.py"))))


@cache
def _ours() -> str | None:
    root = Path(__file__).parents[1]
    files = (file for name in _TRAINING_CODE for file in sorted((root / name).rglob("*")))
    return _of_files(file for file in files if file.suffix in _SUFFIXES)


def _of_files(paths: Iterable[Path]) -> str | None:
    contents = [path.read_bytes() for path in paths if path.is_file()]
    return hashlib.sha256(b"\0".join(contents)).hexdigest() if contents else None
