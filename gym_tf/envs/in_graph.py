"""The `BatchedEnv` over an environment's dynamics: pure functions, which XLA compiles."""

from typing import Protocol

import numpy as np

from rlrepro.gym_tf.contract import EnvState, Transition
from rlrepro.gym_tf.envs.starts import start_draws
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import GRAPH
from rlrepro.system.runtime import Tensor, tf

LONGEST_EPISODE = 2**31 - 1


class Dynamics(Protocol):
    """An environment as pure functions of a float32 state [n, width], so that XLA compiles it.

    `InGraphEnv` adds the resets and the time limit.
    """

    info: EnvInfo
    reset_draws: int

    def initial_state(self, uniform: Tensor) -> Tensor:
        """`uniform` is float32 [n, reset_draws] in [0, 1)."""

    def advance(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the reward and `terminated`. Actions are int32 [n] or float32 [n, a]."""

    def observe(self, state: Tensor) -> Tensor: ...

    def behaviour(self, state: Tensor) -> Tensor: ...


class InGraphEnv:
    """A state is a pair: the dynamics' own, and the int32 steps since the reset."""

    xp = GRAPH

    def __init__(self, dynamics: Dynamics, size: int) -> None:
        self.info, self.size, self._dynamics = dynamics.info, size, dynamics
        self._limit = min(self.info.max_episode_steps or LONGEST_EPISODE, LONGEST_EPISODE)

    def blank(self) -> EnvState:
        physics = self._dynamics.initial_state(tf.zeros([self.size, self._dynamics.reset_draws]))
        return physics, tf.zeros([self.size], tf.int32)

    def starts(self, seeds: Tensor) -> Tensor:
        return start_draws(seeds, self._dynamics.reset_draws)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.random((*shape, self.size, self._dynamics.reset_draws), np.float32)

    def reset(self, state: EnvState, starts: Tensor, where: Tensor = None) -> EnvState:
        physics, elapsed = state
        fresh = self._dynamics.initial_state(tf.convert_to_tensor(starts))
        if where is None:
            return fresh, tf.zeros_like(elapsed)
        return tf.where(where[:, None], fresh, physics), tf.where(where, 0, elapsed)

    def step(self, state: EnvState, actions: Tensor) -> tuple[EnvState, Transition]:
        physics, reward, terminated = self._dynamics.advance(state[0], actions)
        elapsed = state[1] + 1
        return (physics, elapsed), Transition(reward, terminated, elapsed >= self._limit)

    def observation(self, state: EnvState) -> Tensor:
        return self._dynamics.observe(state[0])

    def final_state(self, state: EnvState) -> Tensor:
        return self._dynamics.behaviour(state[0])

    def life_lost(self, state: EnvState) -> None:
        return None

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        pass

    def close(self) -> None:
        pass
