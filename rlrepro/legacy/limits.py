"""Old files, their JSON and their archives, read within limits.

The limits are far beyond real files, yet quick to reach. An archive may claim more than it holds.
"""

import json
import zipfile
import zlib
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from rlrepro.errors import InputError
from rlrepro.schema import without_repeats

MAX_FILE_BYTES = 256 * 2**20  # also of a zip archive's members together
MAX_MEMBERS = 1_000
MAX_JSON_BYTES = 16 * 2**20
MAX_PICKLE_OPCODES = 5_000_000
MAX_DEPTH = 32
MAX_LAYERS = 64
MAX_MUTATIONS = 50_000
MAX_HDF5_SECONDS = 5  # of processor time
MAX_HDF5_MEMORY_BYTES = 2 * 2**30


def checked_size(path: Path) -> int:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: {size:,} bytes are over the limit of {MAX_FILE_BYTES:,}; check the path"
        )
    return size


def read_bytes(path: Path) -> bytes:
    try:
        size = checked_size(path)
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a file that you can read") from error


def parse_json(content: bytes) -> Any:
    """Raises ValueError."""
    if len(content) > MAX_JSON_BYTES:
        raise ValueError(f"its JSON is over the limit of {MAX_JSON_BYTES:,} bytes")
    try:
        document = json.loads(content, object_pairs_hook=without_repeats)
    except RecursionError:
        raise _too_deep() from None
    Measurer().size(document)
    return document


class Measurer:
    """Sizes of nested containers as if written out, in a time set by their distinct parts."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, int]] = {}

    def size(self, root: Any) -> int:
        """Raises ValueError if `root` is too deep or holds itself."""
        return self._size_and_height(root, 0)[0]

    def _size_and_height(self, node: Any, depth: int) -> tuple[int, int]:
        if not isinstance(node, dict | list | tuple):
            return 1 + (len(node) if isinstance(node, str | bytes) else 0), 0
        if id(node) not in self._known and depth < MAX_DEPTH:
            size = height = 0
            for child in (*node, *node.values()) if isinstance(node, dict) else node:
                child_size, child_height = self._size_and_height(child, depth + 1)
                size, height = size + child_size, max(height, child_height)
            self._known[id(node)] = size + 1, height + 1
        size, height = self._known.get(id(node), (0, 1))
        if depth + height > MAX_DEPTH:
            raise _too_deep()
        return size, height


def _too_deep() -> ValueError:
    return ValueError(f"it is nested over the limit of {MAX_DEPTH} levels")


def unzip(content: bytes) -> dict[str, bytes]:
    """Members by name. Raises ValueError."""
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise ValueError(f"the archive is over the limit of {MAX_MEMBERS:,} members")
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise ValueError(
                    f"the archive expands beyond the limit of {MAX_FILE_BYTES:,} bytes"
                )
            return {member.filename: _member(archive, member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"damaged zip archive: {error}") from error


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Only deflate is expanded piece by piece, and only if the read has a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("the archive is compressed by a method other than deflate")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def read_npz(content: bytes) -> dict[str, np.ndarray]:
    """Unlike `numpy.load`, allocates nothing on a header's word. Raises ValueError."""
    return {name.removesuffix(".npy"): _read_npy(data) for name, data in unzip(content).items()}


def _read_npy(content: bytes) -> np.ndarray:
    file = BytesIO(content)
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read_header(file)
    except (TokenError, SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError("an array has a damaged header") from error
    if dtype.kind not in "biuf":
        raise ValueError("it holds an array of objects, or of something else than numbers")
    values = np.frombuffer(content, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if fortran else "C")
