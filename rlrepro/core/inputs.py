"""From observations to a network's inputs: one-hot, then stacked. A `Normaliser` comes last."""

from typing import Any

import numpy as np

from rlrepro.gym_tf.spec import Space
from rlrepro.system.arrays import Array, rows


def input_shape(space: Space, frames: int = 1) -> tuple[int, ...]:
    shape = space.shape if space.kind == "box" else (sum(space.choices),)
    return (frames, *shape) if frames > 1 else shape or (1,)


def one_hot(space: Space, observations: Array) -> Array:
    """A Box passes through. Only environments on the host have other spaces, so this is NumPy."""
    if space.kind == "box":
        return observations
    columns = zip(observations.reshape(len(observations), -1).T, space.choices, strict=True)
    return np.hstack([column[:, None] == np.arange(n) for column, n in columns], dtype=np.float32)


def first_frames(x: np.ndarray, frames: int) -> np.ndarray:
    """An episode starts with its first observation repeated: [n, frames, ...]."""
    return np.repeat(x[:, None], frames, axis=1)


def push_frame(xp: Any, frames: Array, x: Array, first: Array = None) -> Array:
    """The oldest frame leaves, and `x` joins. Where `first` [n] is true, an episode starts."""
    frames = xp.concatenate([frames[:, 1:], x[:, None]], 1)
    return frames if first is None else xp.where(rows(first, frames), x[:, None], frames)
