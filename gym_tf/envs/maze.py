"""The hard maze of Lehman and Stanley (2011), in NumPy: the plain twin of `maze_dynamics`."""

from typing import Any

import gymnasium
import numpy as np

# Rows are x, y of one end, then of the other.
WALLS = np.array(
    [
        [41, 5, 3, 8],
        [3, 8, 4, 49],
        [4, 49, 57, 53],
        [4, 49, 7, 202],
        [7, 202, 195, 198],
        [195, 198, 186, 8],
        [186, 8, 39, 5],
        [56, 54, 56, 157],
        [57, 106, 158, 162],
        [77, 201, 108, 164],
        [6, 80, 33, 121],
        [192, 146, 87, 91],
        [56, 55, 133, 30],
    ],
    np.float32,
)
START = (36.0, 184.0)
GOAL = (31.0, 20.0)
RADIUS = 8.0
RAY_DEGREES = (-90.0, -45.0, 0.0, 45.0, 90.0, -180.0)
RAY_RANGE = 100.0
EPISODE_STEPS = 400
ACTION_BOUND = 0.5
MAX_RATE = 3.0  # of speed, and of turning in degrees a step
MAX_RATE_CHANGE = 0.2

_CORNERS, _SPANS = WALLS[:, :2], WALLS[:, 2:] - WALLS[:, :2]


class Maze(gymnasium.Env):
    """Actions are (turn, speed). The last step pays minus the distance to the goal.

    `state` is x, y, heading in degrees, speed, turn rate and steps taken; it may be assigned.
    """

    metadata = {"render_modes": [], "render_fps": 30}  # noqa: RUF012
    walls, goal, radius = WALLS, GOAL, RADIUS

    def __init__(self, episode_steps: int = EPISODE_STEPS) -> None:
        self.episode_steps = episode_steps
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, (11,))
        self.action_space = gymnasium.spaces.Box(-ACTION_BOUND, ACTION_BOUND, (2,))
        self.reset()

    @property
    def position(self) -> np.ndarray:
        return self.state[:2].copy()

    @property
    def heading(self) -> float:
        """Degrees: the disc faces (cos, sin) of it."""
        return float(self.state[2])

    @property
    def rays(self) -> np.ndarray:
        """[6, 2]: the points where the range finders end."""
        directions = self._ray_directions()
        return self.position + directions * self._ranges(directions)[:, None]

    def behaviour(self) -> np.ndarray:
        return self.position

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = np.array([*START, 0, 0, 0, 0], np.float32)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        position, (heading, speed, turn, steps) = self.position, self.state[2:]
        wanted = np.clip(np.asarray(action, np.float32), -ACTION_BOUND, ACTION_BOUND)
        wanted *= MAX_RATE / ACTION_BOUND
        rates = np.array([turn, speed])
        rates += np.clip(wanted - rates, -MAX_RATE_CHANGE, MAX_RATE_CHANGE)
        turn, speed = np.clip(rates, -MAX_RATE, MAX_RATE)
        proposed = position + speed * _direction(heading)
        heading += turn
        heading += 360 * (int(heading < 0) - int(heading > 360))
        collided = _touches_wall(proposed)
        position = position if collided else proposed
        self.state = np.array([*position, heading, speed, turn, steps + 1], np.float32)
        ended = bool(steps + 1 >= self.episode_steps)
        reward = -float(np.hypot(*(position - GOAL))) if ended else 0.0
        return self._observe(), reward, ended, False, {"collided": collided}

    def _observe(self) -> np.ndarray:
        across, down = GOAL - self.position
        bearing = np.degrees(np.arctan2(down, across)) - self.heading
        quarter = (bearing + 45) % 360 // 90 % 4
        ranges = self._ranges(self._ray_directions()) / RAY_RANGE
        return np.concatenate([[1], ranges, np.arange(4) == quarter], dtype=np.float32)

    def _ray_directions(self) -> np.ndarray:
        return _direction(self.heading + np.array(RAY_DEGREES))

    def _ranges(self, directions: np.ndarray) -> np.ndarray:
        """Solves position + distance × direction = corner + along × span for each ray and wall."""
        offsets, rays = _CORNERS - self.position, directions[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):  # parallel lines never cross
            distance = _cross(offsets, _SPANS) / _cross(rays, _SPANS)
            along = _cross(offsets, rays) / _cross(rays, _SPANS)
        crossed = (distance > 0) & (along > 0) & (along < 1)
        return np.min(distance, axis=1, where=crossed, initial=RAY_RANGE)


def _direction(degrees: Any) -> np.ndarray:
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _touches_wall(point: np.ndarray) -> bool:
    offsets = point - _CORNERS
    along = np.clip((offsets * _SPANS).sum(axis=1) / np.square(_SPANS).sum(axis=1), 0, 1)
    return bool(np.square(offsets - along[:, None] * _SPANS).sum(axis=1).min() < RADIUS**2)
