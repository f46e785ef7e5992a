"""The `BatchedEnv` over environments that keep their own state: emulators, and Gymnasium's."""

from typing import Any

import numpy as np

from rlrepro.gym_tf.contract import Transition
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import NUMPY, Array
from rlrepro.system.runtime import tf


class HostedEnv:
    """A state is the int32 numbers of slots in `pool`, whose methods take any slots but once each.

    A pool applies its own time limit, and has `reset(slots, seeds)`, `step(slots, actions)`,
    `observation`, `final_state` and perhaps `life_lost`. Those of Atari are TensorFlow ops: with
    `GRAPH` for `xp` their tensors are passed on as they are.
    """

    def __init__(self, pool: Any, xp: Any = NUMPY) -> None:
        self.pool, self.xp = pool, xp
        self.size = pool.size
        self._converted = np.asarray if xp is NUMPY else tf.convert_to_tensor

    @property
    def info(self) -> EnvInfo:
        return self.pool.info

    def blank(self) -> np.ndarray:
        return np.arange(self.size, dtype=np.int32)

    def starts(self, seeds: Array) -> Array:
        return seeds

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.integers(2**31, size=(*shape, self.size))

    def reset(self, slots: Array, starts: Array, where: Array = None) -> Array:
        self.pool.reset(*((slots, starts) if where is None else (slots[where], starts[where])))
        return slots

    def step(self, slots: Array, actions: Array) -> tuple[Array, Transition]:
        return slots, Transition(*map(self._converted, self.pool.step(slots, actions)))

    def observation(self, slots: Array) -> Array:
        return self._converted(self.pool.observation(slots))

    def final_state(self, slots: Array) -> Array:
        return self._converted(self.pool.final_state(slots))

    def life_lost(self, slots: Array) -> Array:
        has_lives = hasattr(self.pool, "life_lost")
        return self._converted(self.pool.life_lost(slots)) if has_lives else None

    def state(self) -> dict[str, np.ndarray]:
        return self.pool.state()

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        self.pool.restore(saved)

    def close(self) -> None:
        self.pool.close()
