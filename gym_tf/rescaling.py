"""How networks see an environment that is not one of the papers' tasks.

Observations lie in about [-1, 1], images in [0, 1] with their channels last, and actions in
[-1, 1]. Environments keep their own units. This file makes the spaces that say so, and
`inputs.encode` and `actions.for_environment` convert by them, for every algorithm and player.
"""

from functools import lru_cache
from math import prod

import numpy as np

from rlrepro.gym_tf.spaces import bounds
from rlrepro.gym_tf.spec import Bounds, Space

# Bounds that are wider than this many times what is seen would squash it, and are not used.
_LOOSEST = 10
_SMALLEST_GREY_IMAGE = 16  # a smaller table of numbers is more likely a stack of vectors


def observations(own: Space, given: Bounds | None = None) -> Space:
    """`given` replaces the Box's own bounds. Raises ValueError if they do not fit it."""
    if own.kind != "box":
        return own
    axes = _image_axes(own)
    if given:
        if {len(side) for side in given} - {1, prod(own.shape)}:
            raise ValueError(f"give each side one number, or a list of {prod(own.shape)}")
        own = own.model_copy(update={"low": given[0], "high": given[1]})
        if np.greater(*bounds(own)).any():
            raise ValueError("give [low, high], in that order")
    if not axes:
        return _unit_box(own.shape, own)
    height, width, *channels = (own.shape[axis] for axis in axes)
    shape = (height, width, prod(channels))
    return Space(kind="box", shape=shape, low=(0.0,), high=(1.0,), own=own, axes=axes)


def actions(own: Space) -> Space:
    return _unit_box((prod(own.shape),), own)


@lru_cache(maxsize=32)
def offset_and_scale(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """own = seen × scale + offset. Both are float32 [1, size], in the order of `space.own`."""
    assert space.own
    low, high = (side[None] for side in bounds(space.own))
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    # Without a second bound there is no scale to take, so the one bound comes to lie at ±1.
    start = np.select([has_low, has_high], [low, high - 2], np.float32(-1))
    half = np.where(has_low & has_high & (high > low), high / 2 - low / 2, np.float32(1))
    return (start, 2 * half) if space.axes else (start + half, half)


def are_tight(own: Space, least: np.ndarray, most: np.ndarray) -> bool:
    """Whether its bounds suit flat observations that range from `least` to `most`."""
    low, high = bounds(own)
    return bool(np.all(high / 2 - low / 2 <= _LOOSEST * _seen(own, least, most)[2]))


def usual_bounds(own: Space, least: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its own for each element that they suit or that never moved, and else the range seen."""
    (low, high), (least, most, radius) = bounds(own), _seen(own, least, most)
    declared, middle, still = high / 2 - low / 2, least / 2 + most / 2, least == most
    keep = np.isfinite(declared) & (still | (declared <= _LOOSEST * radius))
    radius = np.where(still, np.maximum(np.abs(middle), 1), radius)
    return np.where(keep, low, middle - radius), np.where(keep, high, middle + radius)


def _seen(own: Space, least: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, ...]:
    """The range to go by, and how far from its middle an element may be expected."""
    if _image_axes(own):  # all pixels are on one scale
        least, most = least.min(keepdims=True), most.max(keepdims=True)
        return least, most, most / 2 - least / 2
    # An element that hardly moved may move later, so it is magnified only if all of them are small.
    unit = np.minimum(np.maximum(-least.min(), most.max()), 1)
    return least, most, np.maximum(most / 2 - least / 2, unit)


def _unit_box(shape: tuple[int, ...], own: Space) -> Space:
    low = tuple(None if bound is None else -1.0 for bound in own.low)
    high = tuple(None if bound is None else 1.0 for bound in own.high)
    return Space(kind="box", shape=shape, low=low, high=high, own=own)


def _image_axes(own: Space) -> tuple[int, ...]:
    """Those of height and width, and then those that become channels. Empty for no image."""
    shape = own.shape
    if len(shape) == 2:
        is_uniform = len(own.low) == len(own.high) == 1
        return (0, 1) if is_uniform and min(shape) >= _SMALLEST_GREY_IMAGE else ()
    if len(shape) not in (3, 4):
        return ()
    # The sides are the equal pair, or else the larger one. A fourth axis is a stack of frames.
    first, second, third = shape[-3:]
    channels_first = first != second and (second == third or first < min(second, third))
    if len(shape) == 3:
        return (1, 2, 0) if channels_first else (0, 1, 2)
    return (2, 3, 0, 1) if channels_first else (1, 2, 0, 3)
