"""MuJoCo tasks as data, which src/physics/simulation.cc plays. No TensorFlow.

The model, and the physics steps in a step, are read from the environment that is the task's twin.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, nextafter
from typing import Any, NamedTuple

import numpy as np

from rlrepro.gym_tf import ids

Rows = Sequence[Sequence[float]]
NOWHERE = -1
IDENTITY, SINE, COSINE = range(3)


class Task(NamedTuple):
    """A *place* is where a number lies in MuJoCo's `mjData`: see `Places`.

    The reward is `alive`, plus `progress` times the way made, less three costs: `effort` times the
    squared action, the `squares`, and the `distance`.
    """

    observation: Rows  # clip(function(place - less), ±limit)
    position_noise: float  # a start is within this of the model's own
    speed_noise: float  # likewise, or with `normal_speeds` the standard deviation
    normal_speeds: bool = False
    goal_radius: float = 0  # if any, the last two positions are a goal at rest in this circle
    action_limit: float = inf  # actions are clipped to it before they are charged for
    alive: float = 0
    progress: float = 0
    position: Rows = ()  # the sum of place × share, where a place holds x, and the next y
    radial: bool = False  # progress is away from the origin, and not along x
    effort: float = 0
    squares: Rows = ()  # the sum of (place - target)² × weight
    most_squares: float = inf
    distance: Rows = ()  # the length of (place - less), before the step
    healthy: Rows = ()  # the episode goes on while low < place < high
    contact_forces: bool = False  # whether cfrc_ext is read, which MuJoCo finds only if asked
    behaviour: float | None = None  # the place of (x, y); by default, the world's centre of mass


class Places:
    """For an array of `mjData`, the place of each of its numbers, in the array's own shape.

    MuJoCo keeps them all in one buffer, so a place is a count of doubles from `qpos`.
    """

    def __init__(self, env: Any) -> None:
        self.model, self.dt, self._data = env.model, env.dt, env.data

    def __getattr__(self, name: str) -> np.ndarray:
        array = getattr(self._data, name)
        first = (array.ctypes.data - self._data.qpos.ctypes.data) // array.itemsize
        return first + np.arange(array.size).reshape(array.shape)

    def body(self, name: str) -> np.ndarray:
        return self.xpos[self.model.body(name).id]


def _rows(*columns: Any) -> list[list[float]]:
    """A row for each entry of the first column. A number fills its column."""
    return np.column_stack(np.broadcast_arrays(*map(np.ravel, columns))).tolist()


def _seen(
    places: np.ndarray, function: int = IDENTITY, limit: float = inf, less: Any = NOWHERE
) -> list[list[float]]:
    return _rows(places, less, function, limit)


def _inclusive(place: int, low: float, high: float) -> list[list[float]]:
    return _rows(place, nextafter(low, -inf), nextafter(high, inf))


def _runner(at: Places, hidden: int, speed_limit: float = inf, **fields: Any) -> Task:
    """It is paid its speed along x, and sees its state but for the first `hidden` positions."""
    seen = _seen(at.qpos[hidden:]) + _seen(at.qvel, limit=speed_limit)
    return Task(seen, progress=1 / at.dt, position=_rows(at.qpos[0], 1), **fields)


def _walker(at: Places, healthy: Rows) -> Task:
    return _runner(
        at, 1, 10, position_noise=5e-3, speed_noise=5e-3, alive=1, effort=1e-3, healthy=healthy
    )


def hopper(at: Places) -> Task:
    upright = _rows(at.qpos[1:3], [0.7, -0.2], [inf, 0.2])
    return _walker(at, upright + _rows(np.append(at.qpos[2:], at.qvel), -100, 100))


def walker2d(at: Places) -> Task:
    return _walker(at, _rows(at.qpos[1:3], [0.8, -1], [2, 1]))


def half_cheetah(at: Places) -> Task:
    return _runner(at, 1, position_noise=0.1, speed_noise=0.1, normal_speeds=True, effort=0.1)


def swimmer(at: Places) -> Task:
    return _runner(at, 2, position_noise=0.1, speed_noise=0.1, effort=1e-4)


def ant(at: Places) -> Task:
    task = _runner(at, 2, position_noise=0.1, speed_noise=0.1, normal_speeds=True, effort=0.5)
    torso = _rows(at.body("torso")[0], 1)
    return task._replace(alive=1, position=torso, healthy=_inclusive(at.qpos[2], 0.2, 1))


def humanoid(at: Places) -> Task:
    parts = at.qpos[2:], at.qvel, at.cinert, at.cvel, at.qfrc_actuator, at.cfrc_ext
    return Task(
        _seen(np.concatenate(parts, axis=None)),
        position_noise=0.01,
        speed_noise=0.01,
        alive=5,
        progress=1.25 / at.dt,
        position=_rows(at.xipos[:, 0], at.model.body_mass / at.model.body_mass.sum()),
        effort=0.1,
        healthy=_rows(at.qpos[2], 1, 2),
        contact_forces=True,
    )


def old_humanoid(at: Places, radial: bool = False) -> Task:
    centre = at.subtree_com[1, 0]
    return humanoid(at)._replace(
        action_limit=0.4,
        position=_rows(centre, 1),
        radial=radial,
        squares=_rows(at.cfrc_ext, 0, 5e-7),
        most_squares=10,
        healthy=_inclusive(at.qpos[2], 1, 2),
        behaviour=centre,
    )


def trapped_humanoid(at: Places) -> Task:
    return old_humanoid(at)._replace(alive=0, progress=1, effort=0, squares=())


def reacher(at: Places) -> Task:
    angles, tip, target = at.qpos[:2], at.body("fingertip"), at.body("target")
    seen = _seen(angles, COSINE) + _seen(angles, SINE) + _seen(at.qpos[2:]) + _seen(at.qvel[:2])
    return Task(
        seen + _seen(tip, less=target),
        position_noise=0.1,
        speed_noise=0.005,
        goal_radius=0.2,
        effort=1,
        distance=_rows(tip, target),
    )


def inverted_pendulum(at: Places) -> Task:
    seen, upright = _seen(at.qpos) + _seen(at.qvel), _inclusive(at.qpos[1], -0.2, 0.2)
    return Task(seen, position_noise=0.01, speed_noise=0.01, alive=1, healthy=upright)


def inverted_double_pendulum(at: Places) -> Task:
    angles, (x, _, height) = at.qpos[1:], at.site_xpos[0]
    seen = _seen(at.qpos[:1]) + _seen(angles, SINE) + _seen(angles, COSINE)
    return Task(
        seen + _seen(np.append(at.qvel, at.qfrc_constraint), limit=10),
        position_noise=0.1,
        speed_noise=0.1,
        normal_speeds=True,
        alive=10,
        squares=_rows([x, height, *at.qvel[1:]], [0, 2, 0, 0], [0.01, 1, 1e-3, 5e-3]),
        healthy=_rows(height, 1, inf),
    )


TASKS: dict[str, Callable[[Places], Task]] = {
    "Ant-v4": ant,
    "HalfCheetah-v4": half_cheetah,
    "Hopper-v4": hopper,
    "Humanoid-v4": humanoid,
    "InvertedDoublePendulum-v4": inverted_double_pendulum,
    "InvertedPendulum-v4": inverted_pendulum,
    "Reacher-v4": reacher,
    "Swimmer-v4": swimmer,
    "Walker2d-v4": walker2d,
    ids.HUMANOID: old_humanoid,
    ids.HUMANOID_ISOTROPIC: partial(old_humanoid, radial=True),
    ids.HUMANOID_TRAP: trapped_humanoid,
}


def task_of(name: str, twin: Any) -> Task:
    """`twin` is the unwrapped environment."""
    task = TASKS[name](at := Places(twin))
    return task if task.behaviour else task._replace(behaviour=at.subtree_com[0, 0])
