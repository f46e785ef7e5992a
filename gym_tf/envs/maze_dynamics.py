"""The hard maze as `Dynamics`. `maze.Maze` is its plain twin and describes the state.

The batch is the last axis of every intermediate, so that XLA's inner loops run along it.
"""

from math import pi

import numpy as np

from rlrepro.gym_tf.envs import maze
from rlrepro.gym_tf.envs.trigonometry import sin_cos
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.runtime import Tensor, tf

# Each [walls, 1].
_CORNER_X, _CORNER_Y = maze.WALLS.T[:2, :, None]
_SPAN_X, _SPAN_Y = maze.WALLS.T[2:, :, None] - maze.WALLS.T[:2, :, None]


class MazeDynamics:
    reset_draws = 1  # never read: nothing in the maze is random

    def __init__(self, info: EnvInfo) -> None:
        self.info = info

    def initial_state(self, uniform: Tensor) -> Tensor:
        return tf.zeros_like(uniform) + tf.constant([*maze.START, 0, 0, 0, 0])

    def advance(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, y, heading, speed, turn, steps = tf.unstack(state, 6, axis=1)
        turn, speed = _steer(turn, action[:, 0]), _steer(speed, action[:, 1])
        sin, cos = sin_cos(heading * (pi / 180))
        new_x, new_y = x + speed * cos, y + speed * sin
        collided = _touches_wall(new_x, new_y)
        x, y = tf.where(collided, x, new_x), tf.where(collided, y, new_y)
        heading += turn
        heading += 360 * (tf.cast(heading < 0, tf.float32) - tf.cast(heading > 360, tf.float32))
        steps += 1
        ended = steps >= self.info.max_episode_steps
        distance = tf.sqrt(tf.square(x - maze.GOAL[0]) + tf.square(y - maze.GOAL[1]))
        state = tf.stack([x, y, heading, speed, turn, steps], axis=1)
        return state, tf.where(ended, -distance, 0.0), ended

    def observe(self, state: Tensor) -> Tensor:
        x, y = state[:, 0], state[:, 1]
        sin, cos = sin_cos(state[:, 2] * (pi / 180))
        ranges = _ranges(x, y, sin, cos) * (1 / maze.RAY_RANGE)
        rows = [tf.ones_like(x)[None], ranges, _goal_quarters(x, y, sin, cos)]
        return tf.transpose(tf.concat(rows, axis=0))

    def behaviour(self, state: Tensor) -> Tensor:
        return state[:, :2]


def _steer(rate: Tensor, action: Tensor) -> Tensor:
    wanted = _clip(action, maze.ACTION_BOUND) * (maze.MAX_RATE / maze.ACTION_BOUND)
    return _clip(rate + _clip(wanted - rate, maze.MAX_RATE_CHANGE), maze.MAX_RATE)


def _clip(value: Tensor, bound: float) -> Tensor:
    return tf.clip_by_value(value, -bound, bound)


def _least(values: Tensor, axis: int) -> Tensor:
    """Of floats that are not negative, and so are ordered as their bits: no NaN is looked for."""
    return tf.bitcast(tf.reduce_min(tf.bitcast(values, tf.int32), axis), tf.float32)


def _touches_wall(x: Tensor, y: Tensor) -> Tensor:
    offset_x, offset_y = x - _CORNER_X, y - _CORNER_Y
    along = (offset_x * _SPAN_X + offset_y * _SPAN_Y) * (1 / (_SPAN_X**2 + _SPAN_Y**2))
    along = tf.clip_by_value(along, 0.0, 1.0)
    gaps = tf.square(offset_x - along * _SPAN_X) + tf.square(offset_y - along * _SPAN_Y)
    return _least(gaps, axis=0) < maze.RADIUS**2


def _ranges(x: Tensor, y: Tensor, sin: Tensor, cos: Tensor) -> Tensor:
    """[rays, n], from intermediates of [rays, walls, n]."""
    turns = np.radians(maze.RAY_DEGREES)[:, None, None]
    turn_sin, turn_cos = np.sin(turns).astype(np.float32), np.cos(turns).astype(np.float32)
    ray_x, ray_y = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    offset_x, offset_y = -x + _CORNER_X, -y + _CORNER_Y
    # Parallel lines give an infinity or a NaN here, which fails the comparisons below.
    inverse = 1 / (ray_x * _SPAN_Y - ray_y * _SPAN_X)
    distance = (offset_x * _SPAN_Y - offset_y * _SPAN_X) * inverse
    along = (offset_x * ray_y - offset_y * ray_x) * inverse
    crossed = (distance > 0) & (distance < maze.RAY_RANGE) & (along > 0) & (along < 1)
    return _least(tf.where(crossed, distance, maze.RAY_RANGE), axis=1)


def _goal_quarters(x: Tensor, y: Tensor, sin: Tensor, cos: Tensor) -> Tensor:
    """[4, n], one-hot. The two diagonals of the disc's own frame part the quarters."""
    goal_x, goal_y = maze.GOAL[0] - x, maze.GOAL[1] - y
    ahead, aside = goal_x * cos + goal_y * sin, goal_y * cos - goal_x * sin
    right = (ahead <= aside) & (ahead > -aside)
    behind = (ahead < aside) & (ahead <= -aside)
    left = (ahead >= aside) & (ahead < -aside)
    return tf.cast(tf.stack([~(right | behind | left), right, behind, left]), tf.float32)
