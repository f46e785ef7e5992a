"""Randomness belongs to the work, whoever runs it."""

from zlib import crc32

import numpy as np


def generator(run_seed: int, *work: int | str) -> np.random.Generator:
    """The stream of one piece of work, such as `generator(seed, "offspring", generation)`."""
    key = tuple(crc32(part.encode()) if isinstance(part, str) else part for part in work)
    return np.random.default_rng(np.random.SeedSequence(run_seed, spawn_key=key))


def normals(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Standard, in float32. Drawn as such, their tails would take the C library's last bits."""
    return rng.standard_normal(shape).astype(np.float32)


def episode_seeds(count: int, run_seed: int, *work: int | str) -> list[int]:
    """A longer list starts with the shorter one."""
    return generator(run_seed, *work).integers(2**31, size=count).tolist()
