"""A batch of any environment, and how it is played on for ever."""

from typing import NamedTuple

import numpy as np

from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import make_atari
from rlrepro.gym_tf.contract import BatchedEnv, EnvState
from rlrepro.gym_tf.envs.in_graph import InGraphEnv
from rlrepro.gym_tf.make import make_dynamics
from rlrepro.gym_tf.physics.pool import PhysicsPool
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.pools.hosted import HostedEnv
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.arrays import GRAPH, Array, tree_map


class TimeStep(NamedTuple):
    reward: Array
    terminated: Array
    truncated: Array
    reached: Array  # the observation that the action led to
    observation: Array  # the one to act on next, which differs after a reset
    life_lost: Array  # on Atari, and otherwise None


def make_batched(config: EnvConfig, size: int, workers: int = 1) -> BatchedEnv:
    config = registry.canonical(config)
    if config.id in games.GAMES:
        return HostedEnv(make_atari(config, size, workers))
    if registry.in_graph(config):
        return InGraphEnv(make_dynamics(config), size)
    pool = PhysicsPool if PhysicsPool.supports(config) else GymnasiumPool
    return HostedEnv(pool(config, size, workers))


def begin(env: BatchedEnv, starts: np.ndarray) -> tuple[EnvState, np.ndarray]:
    """The state and the observations of every environment's first episode, in NumPy."""
    state = env.reset(env.blank(), starts)
    return tree_map(np.asarray, (state, env.observation(state)))


def step_and_reset(
    env: BatchedEnv, state: EnvState, actions: Array, starts: Array
) -> tuple[EnvState, TimeStep]:
    """One step. Wherever it ends an episode, the next begins at once from that row of `starts`."""
    state, (reward, terminated, truncated) = env.step(state, actions)
    life_lost = env.life_lost(state)
    observation = reached = env.observation(state)
    over = terminated | truncated
    if env.xp is GRAPH or env.xp.reduce_any(over):
        state = env.reset(state, starts, over)
        observation = env.observation(state)
    return state, TimeStep(reward, terminated, truncated, reached, observation, life_lost)
