"""Zip archives and `.npz` files that may claim more than they hold."""

import zipfile
import zlib
from io import BytesIO
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from rlrepro.legacy.limits import MAX_FILE_BYTES

MAX_MEMBERS = 1_000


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
