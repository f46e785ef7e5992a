"""From a network's outputs to an environment's actions, in NumPy or in a graph."""

from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Head
from rlrepro.core.seeds import normals
from rlrepro.gym_tf.rescaling import offset_and_scale
from rlrepro.gym_tf.spaces import bounds
from rlrepro.gym_tf.spec import Space
from rlrepro.system.arrays import NUMPY, Array

_SMALLEST_VARIANCE = 1e-8  # a softplus can reach 0


@lru_cache(maxsize=32)
def _bound_rows(space: Space) -> tuple[np.ndarray, ...]:
    """[1, n]: for one environment, NumPy takes twice as long where it must broadcast.

    They are finite, since an exported model cannot hold an infinity.
    """
    return tuple(np.nan_to_num([side]) for side in bounds(space))


def groups(space: Space) -> list[slice]:
    """The outputs that belong to each of a discrete space's choices."""
    return [slice(*ends) for ends in pairwise(accumulate(space.choices, initial=0))]


def softplus_variance(xp: Any, outputs: Array) -> Array:
    """Of a `gaussian_softplus` head, whose outputs are the means and then these."""
    return xp.softplus(outputs[:, outputs.shape[1] // 2 :]) + _SMALLEST_VARIANCE


def sample(
    xp: Any, head: Head, space: Space, outputs: Array, noise: Array = None, logstd: Array = None
) -> Array:
    """Actions as a learner keeps them: flat, and not yet within the bounds.

    `noise` is Gumbel for discrete actions and standard normal for a Box. Without it, the likeliest.
    """
    if space.kind != "box":
        scores = outputs if noise is None else outputs + noise
        if space.kind == "discrete":
            return xp.argmax(scores)
        return xp.stack([xp.argmax(scores[:, group]) for group in groups(space)], 1)

    mean, deviation = outputs, head.noise_std
    if head.kind == "bins":
        low, high = (side.T for side in _bound_rows(space))
        values = low + (high - low) * np.array(head.bins, np.float32)
        mean = xp.at_argmax(values, xp.reshape(outputs, (-1, *values.shape)))
    elif head.kind == "gaussian_softplus":
        mean = outputs[:, : outputs.shape[1] // 2]
        deviation = xp.sqrt(softplus_variance(xp, outputs))
    elif logstd is not None:
        deviation = xp.exp(logstd)
    return mean if noise is None else mean + deviation * noise


def for_environment(xp: Any, head: Head, space: Space, actions: Array) -> Array:
    """What `sample` gave, scaled, clipped and shaped as the environment takes it."""
    if space.kind != "box":
        return actions
    if space.own:
        (offset, scale), space = offset_and_scale(space), space.own
        actions = xp.clip(actions * scale + offset, *_bound_rows(space))
    elif head.kind not in ("identity", "bins"):  # evolution's sources left these unclipped
        low, high = _bound_rows(space)
        if head.kind == "squashed":
            actions = actions * (high / 2 - low / 2) + (low / 2 + high / 2)
        actions = xp.clip(actions, low, high)
    return actions if len(space.shape) == 1 else xp.reshape(actions, (-1, *space.shape))


def choose(
    head: Head,
    space: Space,
    outputs: np.ndarray,
    rng: np.random.Generator | None = None,
    logstd: np.ndarray | None = None,
) -> np.ndarray:
    """The environment's actions for a batch of outputs: sampled if there is an `rng`."""
    noise: np.ndarray | None = None
    if rng and space.kind == "box":
        noise = normals(rng, (len(outputs), prod(space.shape)))
    elif rng and head.kind == "categorical":
        noise = rng.gumbel(size=outputs.shape)
    return for_environment(NUMPY, head, space, sample(NUMPY, head, space, outputs, noise, logstd))
