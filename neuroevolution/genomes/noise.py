"""The table of standard normals that every genome and perturbation points into."""

import logging
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from rlrepro.errors import RunError
from rlrepro.files import PARTIAL_PREFIX, atomic_path, cache_root, writable_cache

TABLE_LENGTH = 250_000_000
_SEED = 123
# The file's 64-bit words, summed with wrap-around. SHA-256 would delay every start by a second.
_CHECKSUM = 0x9781650F098F8514
_FOLDER, _FILE = "noise", "normal-123.f32"
_CHUNK = 1 << 18

_log = logging.getLogger(__name__)


@cache
def noise_table() -> np.ndarray:
    """Upstream's table, read-only and memory-mapped. The first call on a machine draws it."""
    path = cache_root() / _FOLDER / _FILE
    if not _is_intact(path):
        _draw(path)
    return np.asarray(np.memmap(path, dtype="<f4", mode="r"))


def fresh_indices(rng: np.random.Generator, count: int, num_params: int) -> list[int]:
    return rng.integers(TABLE_LENGTH - num_params, size=count, endpoint=True).tolist()


def _is_intact(path: Path) -> bool:
    words, total = np.empty(_CHUNK // 2, "<u8"), 0
    try:
        if path.stat().st_size != 4 * TABLE_LENGTH:
            return False
        with path.open("rb") as file:
            while size := file.readinto(words.data):
                total += int(words[: size // 8].sum())
    except OSError:
        return False
    return total % 2**64 == _CHECKSUM


def _draw(path: Path) -> None:
    try:
        folder = writable_cache(_FOLDER)
    except RunError as error:
        condition = "damaged" if path.exists() else "missing"
        raise RunError(f"the noise table {path} is {condition}, and rlrepro {error}") from error
    with FileLock(folder / "lock"):
        if _is_intact(path):  # another process drew it while this one waited
            return
        if path.exists():
            _log.warning("The noise table %s is damaged: drawing it again.", path)
        else:
            _log.warning("Drawing the noise table, once: 1 GB in %s", folder)
        for abandoned in folder.glob(f"{PARTIAL_PREFIX}*"):
            abandoned.unlink()
        # The legacy generator's stream is frozen, so every NumPy gives upstream's values.
        rng = np.random.RandomState(_SEED)
        with atomic_path(path) as partial, partial.open("wb") as file:
            for start in range(0, TABLE_LENGTH, _CHUNK):
                file.write(rng.randn(min(_CHUNK, TABLE_LENGTH - start)).astype("<f4").data)
