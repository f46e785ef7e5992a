"""Our HDF5 container: a tree of arrays and JSON values, with a version and a checksum.

The checksum covers the whole file and lies in HDF5's user block, so that damage is found before
the HDF5 library parses a byte.
"""

import hashlib
import io
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rlrepro import migrations
from rlrepro.core.files.hdf5 import open_checked, read_array
from rlrepro.errors import InputError
from rlrepro.files import atomic_path
from rlrepro.migrations import Kind
from rlrepro.system.machine import available_memory

MAPPED_BYTES = 64 * 2**20
_MAGIC = b"rlrepro "
_HEADER = re.compile(rb"rlrepro (\w+) format (\d+) sha256 ([0-9a-f]{64})\n\0*")
_HEADER_BYTES = 512
_ARRAY = "$array"


class DamagedFile(InputError):
    """The bytes are not those that were written."""


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def write_tree(path: Path, kind: Kind, tree: dict[str, Any]) -> None:
    """Straight from the tree's arrays, so that a large replay is never copied."""
    with atomic_path(path) as partial:
        with _DeferringFile(partial, "w+") as target:
            with h5py.File(target, "w", userblock_size=_HEADER_BYTES) as file:
                skeleton = json.dumps(_store_arrays(tree, file, "arrays"))
                file["tree"] = np.frombuffer(skeleton.encode(), np.uint8)
            if target.failure:
                raise target.failure
        with partial.open("r+b") as written:
            written.seek(_HEADER_BYTES)
            digest = hashlib.file_digest(written, "sha256").hexdigest()
            header = f"rlrepro {kind} format {migrations.FORMAT_VERSION} sha256 {digest}\n"
            written.seek(0)
            written.write(header.encode())


def read_tree(path: Path, kind: Kind) -> dict[str, Any]:
    version = _check_header(path, kind)
    with open_checked(path) as file:
        # Cached, so that a tree which names one array a million times costs no more.
        array = cache(lambda name: _mapped(path, file, name))
        tree = json.loads(
            read_array(file, "tree").tobytes(),
            object_hook=lambda node: array(node[_ARRAY]) if _ARRAY in node else node,
        )
    return migrations.up_to_date(kind, tree, version, path)


def _mapped(path: Path, file: h5py.File, name: str) -> np.ndarray:
    """A large array stays on the disk until it is read, so that a resume holds its replay once."""
    dataset = file.get(name)
    is_large = isinstance(dataset, h5py.Dataset) and dataset.nbytes >= MAPPED_BYTES
    if is_large and dataset.dtype.kind in "biuf" and (offset := dataset.id.get_offset()):
        return np.asarray(np.memmap(path, dataset.dtype, "c", offset, dataset.shape))
    return read_array(file, name)


class _DeferringFile(io.FileIO):
    """Keeps a failed write from the HDF5 library, which does not survive a full disk."""

    failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        left = whole = memoryview(content)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


def _check_header(path: Path, kind: Kind) -> int:
    """Returns the version of its format."""
    try:
        if (size := path.stat().st_size) > (memory := available_memory()):
            raise InputError(
                f"{path}: {size:,} bytes, but this process may use {memory:,} of memory; "
                "open it where there is more"
            )
        with path.open("rb") as file:
            header = _HEADER.fullmatch(file.read(_HEADER_BYTES))
            digest = header and hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    if not header or header[3].decode() != digest:
        raise DamagedFile(f"{path}: damaged {kind} (its checksum does not match); use another copy")
    migrations.require_readable(version := int(header[2]), path)
    if (found := header[1].decode()) != kind:
        raise InputError(f"{path}: this is a {found}, not a {kind}; name the run folder instead")
    return version


def _store_arrays(node: Any, file: h5py.File, name: str) -> Any:
    """`node` as JSON values, each array replaced by the name of its new dataset."""
    if isinstance(node, dict):
        return {key: _store_arrays(value, file, f"{name}/{key}") for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_store_arrays(value, file, f"{name}/{i}") for i, value in enumerate(node)]
    if isinstance(node, np.ndarray):
        # A reference batch of screens shrinks fifty times; weights and replay are not worth it.
        screens = name.endswith("reference_batch") and node.size > 0
        file.create_dataset(name, data=node, compression="gzip" if screens else None)
        return {_ARRAY: name}
    return node.item() if isinstance(node, np.generic) else node
