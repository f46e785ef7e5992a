"""Reading HDF5 files that may be damaged, or may claim more than they hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from rlrepro.errors import InputError

MAX_OBJECTS = 10_000
MAX_DEPTH = 16
MAX_EXPANSION_BYTES = 256 * 2**20  # by which the arrays together may exceed the file's size


@contextmanager
def open_checked(path: Path) -> Iterator[h5py.File]:
    """Opens for reading. Whatever h5py raises inside the block becomes one clear line."""
    try:
        # Through a file object, which neither takes nor minds HDF5's own locks.
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            _check_contents(file, path)
            yield file
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: damaged HDF5 file ({reason}); use another copy") from error


def read_array(file: h5py.File, name: str) -> np.ndarray:
    """Call inside `open_checked`, which names the file in any error."""
    dataset = file.get(name)
    if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "biuf":
        raise ValueError(f"'{name}' is missing or not numeric")
    return np.asarray(dataset[()])


def _check_contents(file: h5py.File, path: Path) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(f"{path}: {reason}, which no real snapshot does; use another copy")

    allowance = path.stat().st_size + MAX_EXPANSION_BYTES
    groups, objects = [(file, 0)], 0
    while groups:
        group, depth = groups.pop()
        objects += len(group)
        if objects > MAX_OBJECTS or depth > MAX_DEPTH:
            raise refuse(f"it holds over {MAX_OBJECTS:,} objects or {MAX_DEPTH} levels")
        for name in group:
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise refuse(f"'{name}' links to another place")
            item = group[name]
            if isinstance(item, h5py.Group):
                groups.append((item, depth + 1))
            elif isinstance(item, h5py.Dataset):
                if item.is_virtual or item.external:
                    raise refuse(f"'{name}' keeps its data in another file")
                allowance -= (item.size or 0) * item.dtype.itemsize
                if allowance < 0:
                    raise refuse(f"'{name}' claims the shape {item.shape}, far beyond the file")
