"""Other people's HDF5 files, read in a process of their own.

They carry no checksum, and one damaged byte can make the HDF5 library loop for ever.
"""

import resource
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from rlrepro.core.files.hdf5 import open_checked
from rlrepro.errors import InputError, RunError
from rlrepro.legacy.limits import MAX_HDF5_MEMORY_BYTES, MAX_HDF5_SECONDS, checked_size
from rlrepro.system.processes import Workers


class Contents(NamedTuple):
    attributes: dict[str, Any]  # of the root: those that are text or opaque bytes
    arrays: dict[str, np.ndarray]  # the numeric datasets, by path


def read_contents(path: Path) -> Contents:
    checked_size(path)
    with closing(Workers(_Reader, [()])) as workers:
        workers.submit(0, "read", path, MAX_HDF5_SECONDS)
        try:
            return workers.result(0)
        except RunError as error:
            raise InputError(
                f"{path}: damaged HDF5 file (reading it crashed, or took over "
                f"{MAX_HDF5_SECONDS} s of processor time); use another copy"
            ) from error


class _Reader:
    def __init__(self) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # a lower limit is in force, or the system has none
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_HDF5_MEMORY_BYTES,) * 2)

    def read(self, path: Path, seconds: float) -> Contents:
        # Ends this process even inside native code, and is not fooled by a busy machine.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        contents = Contents({}, {})

        def keep(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf":
                contents.arrays[name] = np.asarray(item[()])

        with open_checked(path) as file:
            file.visititems(keep)
            for name, value in file.attrs.items():
                if isinstance(value, np.void):
                    contents.attributes[name] = value.tobytes()
                elif isinstance(value, str | bytes):
                    contents.attributes[name] = value if isinstance(value, str) else value.decode()
        return contents
