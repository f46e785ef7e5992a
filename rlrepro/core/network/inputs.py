"""From observations to a network's inputs: encoded, then stacked. A `Normaliser` comes last."""

from typing import Any

import numpy as np

from rlrepro.gym_tf.rescaling import offset_and_scale
from rlrepro.gym_tf.spec import Space
from rlrepro.system.arrays import NUMPY, Array, rows


def input_shape(space: Space, frames: int = 1) -> tuple[int, ...]:
    shape = space.shape if space.kind == "box" else (sum(space.choices),)
    return (frames, *shape) if frames > 1 else shape or (1,)


def encode(space: Space, observations: Array, xp: Any = NUMPY) -> Array:
    """An environment's own observations as `space` has them: rescaled, one-hot, or as they are.

    Only environments on the host need a change, so `xp` is for exporting a Box.
    """
    if own := space.own:
        offset, scale = (part.reshape(1, *own.shape) for part in offset_and_scale(space))
        seen = (xp.cast(observations, np.float32) - offset) / scale
        if space.axes:
            seen = (np if xp is NUMPY else xp).transpose(
                seen, (0, *(axis + 1 for axis in space.axes))
            )
        return xp.reshape(seen, (-1, *space.shape))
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
