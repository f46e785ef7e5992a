"""The observations from which virtual batch norm takes its statistics."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from rlrepro.errors import InputError
from rlrepro.gym_tensorflow.environment import random_actions
from rlrepro.schema import whole
from rlrepro.system.runtime import tf

_MOST_OBSERVATIONS = 100_000


def get_ref_batch(make_env_f: Callable[[int], Any], sess: Any, batch_size: int) -> np.ndarray:
    """That many consecutive observations of uniformly random play, on `make_env_f(1)`.

    `sess` is the session of the default graph, or None in eager mode.
    """
    count = cast(int, whole("batch_size", batch_size or 0, most=_MOST_OBSERVATIONS))
    if sess is None and not tf.executing_eagerly():
        raise InputError("get_ref_batch: sess is None, but eager mode is off; give a session")
    known = len(tf.compat.v1.global_variables())
    env = make_env_f(1)

    def callable_once_built(build: Callable[[], Any]) -> Callable[[], Any]:
        return build if sess is None else sess.make_callable(build())

    if sess is not None:
        sess.run([variable.initializer for variable in tf.compat.v1.global_variables()[known:]])
    reset, observe = callable_once_built(env.reset), callable_once_built(env.observation)
    step = callable_once_built(lambda: env.step(random_actions(env.unwrapped)))
    observations, done = [], [True]
    for _ in range(count):
        if done[0]:
            reset()
        _, done = step()
        observations.append(observe())
    env.close()
    return np.concatenate(observations)
