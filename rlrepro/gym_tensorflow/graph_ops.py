"""Any environment as a `BatchedEnv` whose methods are TensorFlow ops."""

from typing import Any

from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari, make_atari
from rlrepro.gym_tf.batched import make_batched
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.pools.hosted import HostedEnv
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system import tf_internals
from rlrepro.system.arrays import GRAPH
from rlrepro.system.runtime import Tensor, tf

_EVERY_CORE = 0


def make_in_ops(config: EnvConfig, size: int, workers: int | None) -> Any:
    if config.id in games.GAMES:
        return HostedEnv(_atari(config, size, workers or _EVERY_CORE), GRAPH)
    if registry.in_graph(config):
        return make_batched(config, size)
    return HostedEnv(_GymnasiumOps(GymnasiumPool(config, size, workers or 1)), GRAPH)


def _atari(config: EnvConfig, size: int, threads: int) -> Any:
    in_a_graph = not tf.executing_eagerly()
    with tf_internals.eager_mode():
        pool = make_atari(config, size, threads)
    if in_a_graph and isinstance(pool, NativeAtari):
        # A graph cannot hold a live resource as a constant, so each `run` fetches it.
        handle = pool.handle
        pool.handle = tf.py_function(lambda: handle, [], tf.resource)
    return pool


class _GymnasiumOps:
    """A pool's NumPy methods behind `tf.numpy_function`."""

    def __init__(self, pool: GymnasiumPool) -> None:
        self._pool, self.info, self.size, self.close = pool, pool.info, pool.size, pool.close

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        tf.numpy_function(self._pool.reset, [slots, seeds], [])

    def step(self, slots: Tensor, actions: Tensor) -> list[Tensor]:
        results = tf.numpy_function(
            self._pool.step, [slots, actions], [tf.float32, tf.bool, tf.bool]
        )
        return [tf.ensure_shape(result, [None]) for result in results]

    def observation(self, slots: Tensor) -> Tensor:
        rows = tf.numpy_function(self._pool.observation, [slots], tf.float32)
        return tf.ensure_shape(rows, [None, *array_shape(self.info.observation)])
