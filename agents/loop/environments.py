"""Batches of environments that start a new episode as soon as one ends.

Each kind has `size` slots in each of `groups`; a state names its group. `draw` makes the randomness
of the resets that a step may need.
"""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from rlrepro.core.algorithm import Context, State
from rlrepro.system.arrays import GRAPH, HOST, Array, Tree
from rlrepro.system.runtime import tf


class Feedback(NamedTuple):
    reward: Array
    terminated: Array
    truncated: Array
    reached: Array  # the observation that the action led to
    observation: Array  # the one to act on next, which differs after a reset
    life_lost: Array = None


class Pulse:
    """Shows the user the steps of an iteration as they are played, however slowly (Y0)."""

    seconds = 0.25

    def __init__(self, context: Context) -> None:
        self._progress, self._lock = context.progress, Lock()
        self.begin(0)

    def begin(self, planned: int) -> None:
        self._planned, self._played, self._due = planned, 0, monotonic() + self.seconds

    def add(self, steps: int) -> None:
        self._played += steps
        if monotonic() >= self._due:
            with self._lock:  # A3C's threads share it
                self._due = monotonic() + self.seconds
                self._progress("step", self._played, self._planned, self._played)


class InGraph:
    """Pure dynamics, whose whole state travels through the compiled iteration."""

    xp = GRAPH

    def __init__(self, context: Context, size: int) -> None:
        from rlrepro.gym_tf.make import make_dynamics

        self.size = size
        self._dynamics = make_dynamics(context.env)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.random((*shape, self.size, self._dynamics.reset_draws), np.float32)

    def reset(self, group: int, draw: np.ndarray) -> tuple[Tree, np.ndarray]:
        physics = self._dynamics.initial_state(tf.constant(draw))
        observation = self._dynamics.observe(physics)
        return (physics.numpy(), np.zeros(self.size, np.int32)), observation.numpy()

    def step(self, state: Tree, action: Array, draw: Array) -> tuple[Tree, Feedback]:
        dynamics = self._dynamics
        physics, reward, terminated = dynamics.advance(state[0], action)
        elapsed = state[1] + 1
        truncated = elapsed >= (dynamics.info.max_episode_steps or np.iinfo(np.int32).max)
        over = terminated | truncated
        following = tf.where(over[:, None], dynamics.initial_state(draw), physics)
        return (following, tf.where(over, 0, elapsed)), Feedback(
            reward, terminated, truncated, dynamics.observe(physics), dynamics.observe(following)
        )

    def state(self) -> list[State]:
        return []

    def restore(self, state: list[State]) -> None:
        pass

    def close(self) -> None:
        pass


class OnHost:
    """Pools that keep their own state, and are stepped from Python."""

    xp = HOST

    def __init__(self, make_pool: Callable[[], Any], size: int, groups: int, pulse: Pulse) -> None:
        self.size, self._pulse = size, pulse
        self._slots = np.arange(size, dtype=np.int32)
        with ExitStack() as stack:
            self._pools = []
            for _ in range(groups):
                self._pools.append(make_pool())
                stack.callback(self._pools[-1].close)
            self.close = stack.pop_all().close

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.integers(2**31, size=(*shape, self.size))

    def reset(self, group: int, draw: np.ndarray) -> tuple[Tree, np.ndarray]:
        self._pools[group].reset(self._slots, draw)
        return np.array(group), self._pools[group].observation(self._slots)

    def step(self, group: Tree, action: Array, draw: Array) -> tuple[Tree, Feedback]:
        pool = self._pools[group]
        reward, terminated, truncated, reached, life_lost = self._play(pool, action)
        self._pulse.add(self.size)
        observation, over = reached, terminated | truncated
        if over.any():
            slots, observation = self._slots[over], reached.copy()
            pool.reset(slots, draw[over])
            observation[over] = pool.observation(slots)
        return group, Feedback(reward, terminated, truncated, reached, observation, life_lost)

    def state(self) -> list[State]:
        return [pool.state() for pool in self._pools]

    def restore(self, state: list[State]) -> None:
        for pool, saved in zip(self._pools, state, strict=True):
            pool.restore(saved)

    def _play(self, pool: Any, action: Array) -> tuple[Array, ...]:
        return *pool.step(self._slots, action), pool.observation(self._slots), None


class OnAtari(OnHost):
    def _play(self, pool: Any, action: Array) -> tuple[Array, ...]:
        return pool.play(self._slots, action)


class _AtariPool:
    """The emulators' TensorFlow ops behind a pool's NumPy methods."""

    def __init__(self, context: Context, size: int) -> None:
        from rlrepro.gym_tf.atari.env import make_atari

        env = make_atari(context.env, size, context.workers)
        self.state, self.restore, self.close = env.state, env.restore, env.close

        def play(slots: Array, actions: Array) -> tuple[Array, ...]:
            before = env.lives(slots)
            transition = env.step(slots, actions)
            lives = env.lives(slots)
            # Some games show no lives for a few frames before they end.
            return *transition, env.observation(slots), (lives < before) & (lives > 0)

        each = tf.TensorSpec([size], tf.int32)
        self._play = tf.function(play, autograph=False).get_concrete_function(each, each)
        self._env = env

    def play(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        results = self._play(tf.constant(slots), tf.constant(actions, tf.int32))
        return tuple(np.asarray(result) for result in results)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self._env.reset(tf.constant(slots), tf.constant(seeds))

    def observation(self, slots: np.ndarray) -> np.ndarray:
        return self._env.observation(tf.constant(slots)).numpy()


def make_environments(
    context: Context, kind: str, size: int, groups: int, pulse: Pulse
) -> InGraph | OnHost:
    from rlrepro.gym_tf.host.pool import GymnasiumPool

    if kind == "in_graph":
        return InGraph(context, size)
    if kind == "atari":
        return OnAtari(lambda: _AtariPool(context, size), size, groups, pulse)
    return OnHost(lambda: GymnasiumPool(context.env, size, context.workers), size, groups, pulse)
