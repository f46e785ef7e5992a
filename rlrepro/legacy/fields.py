"""Checked values out of what an old file held. A failure here is a ValueError."""

from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Architecture
from rlrepro.gym_tf.spaces import box
from rlrepro.gym_tf.spec import Space
from rlrepro.legacy.unpickle import Record


def numbers(value: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A finite array. Axes of length 1 may differ from `shape`'s, as old biases' do."""
    if not isinstance(value, np.ndarray):
        raise ValueError(f"'{name}' is missing or is no array")
    if shape is not None and value.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"'{name}' has the shape {value.shape}, not {shape}")
    if not np.all(np.abs(value) <= np.finfo(np.float32).max):
        raise ValueError(f"'{name}' holds values that are not finite")
    return value if shape is None else value.reshape(shape)


def flat_weights(architecture: Architecture, arrays: dict[str, Any]) -> np.ndarray:
    return architecture.flatten(
        {v.name: numbers(arrays.get(v.name), v.name, v.shape) for v in architecture.variables()}
    )


def gym_space(pickled: Any) -> Space:
    kind = pickled.kind if isinstance(pickled, Record) else type(pickled).__name__
    if kind == "Box":
        low, high = pickled.fields["low"], pickled.fields["high"]
        if not low.ndim or not low.size or low.shape != high.shape:
            raise ValueError(f"a Box has bounds of the shapes {low.shape} and {high.shape}")
        return box(low, high)
    if kind == "Discrete":
        return Space(kind="discrete", choices=_choices([pickled.fields["n"]]))
    if kind == "MultiDiscrete":
        return Space(kind="multi_discrete", choices=_choices(pickled.fields["nvec"]))
    raise ValueError(f"a space is a {kind[:40]}; only Box, Discrete and MultiDiscrete are read")


def _choices(counts: Any) -> tuple[int, ...]:
    if not len(counts) or not all(isinstance(n, int | np.integer) and n > 0 for n in counts):
        raise ValueError("a discrete space has no proper size")
    return tuple(int(n) for n in counts)
