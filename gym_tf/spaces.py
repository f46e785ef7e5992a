"""Between Gymnasium's spaces and ours."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrepro.gym_tf.spec import Side, Space


def box(low: np.ndarray, high: np.ndarray) -> Space:
    return Space(kind="box", shape=np.shape(low), low=side(low), high=side(high))


def side(values: np.ndarray) -> Side:
    with np.errstate(over="ignore"):
        flat = np.ravel(values).astype(np.float32)
    if np.all(flat == flat[:1]):
        flat = flat[:1]
    # Old Gym wrote the largest float32 for "unbounded".
    return tuple(value if abs(value) < 1e38 else None for value in flat.tolist())


def bounds(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """A Box's flat float32 bounds, infinite where it has none."""

    def filled(values: Side, unbounded: float) -> np.ndarray:
        numbers = [unbounded if value is None else value for value in values or (None,)]
        return np.broadcast_to(np.array(numbers, np.float32), prod(space.shape))

    return filled(space.low, -np.inf), filled(space.high, np.inf)


def from_gymnasium(space: spaces.Space) -> Space:
    """`space` is one that `plain_observations` or `plain_actions` gave."""
    if isinstance(space, spaces.Discrete):
        return Space(kind="discrete", choices=(int(space.n),))
    if isinstance(space, spaces.MultiDiscrete):
        return Space(kind="multi_discrete", choices=tuple(space.nvec.tolist()))
    assert isinstance(space, spaces.Box)
    return box(space.low, space.high)


def array_shape(space: Space) -> tuple[int, ...]:
    """Of one observation or action, as the environment gives or takes it."""
    return (len(space.choices),) if space.kind == "multi_discrete" else (space.own or space).shape


def action_dtype(space: Space) -> type:
    return np.float32 if space.kind == "box" else np.int32


def plain_observations(space: spaces.Space) -> tuple[spaces.Space, Callable[[Any], Any] | None]:
    """A Box, or choices counted from 0, and the conversion to it where one is needed."""
    if isinstance(space, spaces.Box) and space.shape:
        return space, None
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return space, None
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        return space, None
    if not space.is_np_flattenable:
        raise ValueError(f"its observations, {space}, have no fixed size; wrap it to give a Box")
    return spaces.flatten_space(space), lambda observation: spaces.flatten(space, observation)


def plain_actions(space: spaces.Space) -> tuple[spaces.Space, Callable[[Any], Any]]:
    """A flat Box, or choices counted from 0, and the conversion from it."""

    dtype, shape = space.dtype, space.shape or ()

    def shaped(action: Any) -> np.ndarray:
        # Always a copy, for environments that write to their action.
        return np.array(action, dtype).reshape(shape)

    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return spaces.flatten_space(space), _keeping_bounds(space, shaped)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return spaces.Discrete(int(space.n)), lambda action: start + int(action)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel()), lambda action: shaped(action) + space.start
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiDiscrete(np.full(space.shape, 2).ravel()), shaped
    raise ValueError(
        f"its actions, {space}, are not supported; "
        "wrap it to take Discrete, MultiDiscrete, MultiBinary or a Box of floats"
    )


def _keeping_bounds(space: spaces.Box, shaped: Callable[[Any], np.ndarray]) -> Callable[[Any], Any]:
    """Policies clip in float32, where a float64 bound such as 0.1 rounds to just outside it."""
    if space.dtype.itemsize <= 4:
        return shaped
    with np.errstate(over="ignore"):
        sides = [(side.astype(np.float32), side) for side in (space.low, space.high)]

    def within(action: Any) -> np.ndarray:
        action = shaped(action)
        # Only an action on the bound moves: evolved policies are not clipped at all.
        for rounded, exact in sides:
            np.copyto(action, exact, where=action == rounded)
        return action

    return within
