"""From a network's outputs to an environment's actions."""

from functools import lru_cache

import numpy as np

from rlrepro.core.architecture import Head
from rlrepro.gym_tf.spec import Space


@lru_cache(maxsize=32)
def bounds(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """A Box's flat float32 bounds, infinite where it has none."""

    def side(values: tuple[float | None, ...], unbounded: float) -> np.ndarray:
        filled = [unbounded if value is None else value for value in values or (None,)]
        return np.broadcast_to(np.array(filled, np.float32), int(np.prod(space.shape)))

    return side(space.low, -np.inf), side(space.high, np.inf)


def choose(
    head: Head,
    space: Space,
    outputs: np.ndarray,
    rng: np.random.Generator | None = None,
    logstd: np.ndarray | None = None,
) -> np.ndarray:
    """Actions for a batch of outputs: sampled if there is an `rng`, else deterministic."""
    if space.kind != "box":
        if rng and head.kind == "categorical":
            outputs = outputs + rng.gumbel(size=outputs.shape)
        if space.kind == "discrete":
            return outputs.argmax(axis=1)
        groups = np.split(outputs, np.cumsum(space.choices[:-1]), axis=1)
        return np.stack([group.argmax(axis=1) for group in groups], axis=1)

    low, high = bounds(space)
    actions = outputs
    deviation: np.ndarray | float = head.noise_std
    if head.kind == "bins":
        best = outputs.reshape(len(outputs), len(low), -1).argmax(axis=2)
        actions = low + (high - low) * np.array(head.bins, np.float32)[best]
    elif head.kind == "squashed":
        actions = low + (high - low) * (outputs + 1) / 2
    elif head.kind == "gaussian_softplus":
        actions, variance = np.split(outputs, 2, axis=1)
        deviation = np.sqrt(np.logaddexp(0, variance))
    elif logstd is not None:
        deviation = np.exp(logstd)
    if rng:
        actions = actions + deviation * rng.standard_normal(actions.shape, np.float32)
    if head.kind not in ("identity", "bins"):
        actions = np.clip(actions, low, high)
    return actions.reshape(len(outputs), *space.shape)
