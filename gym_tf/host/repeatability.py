"""Whether an episode of a user's environment depends on its seed and its actions alone."""

import logging
import pickle
import random
import time
from contextlib import closing

import numpy as np

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.host.single import make_guarded
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.processes import Workers

TRIAL_STEPS = 200
TRIAL_SECONDS = 0.5  # after which a slow environment plays no further step


def repeats(config: EnvConfig, workers: int = 1) -> bool:
    """Plays the start of one episode twice, and logs a note if they differ.

    That takes a process of its own wherever the run has workers, as a crash would end this one.
    """
    if not registry.code_of(config):
        return True
    config = registry.canonical(config)
    try:
        if workers == 1:
            fault = _Trial(config).fault()
        else:
            with closing(Workers(_Trial, [(config,)], config.id)) as process:
                process.submit(0, "fault")
                fault = process.result(0)
    except (InputError, RunError):
        return True  # nothing is known, and training reports the error if it meets it too
    if fault:
        logging.getLogger(__name__).warning(
            "environment %s %s, so this run is not repeatable; draw all of its randomness from "
            "self.np_random, and let reset clear everything",
            config.id,
            fault,
        )
    return not fault


class _Trial:
    def __init__(self, config: EnvConfig) -> None:
        self._config = config

    def fault(self) -> str | None:
        with closing(make_guarded(self._config)) as env:
            before = _global_generators()
            first = _play(env, 0, TRIAL_STEPS, TRIAL_SECONDS)
        # Even if its reset seeds them, they are shared by however many copies a process holds.
        if _global_generators() != before:
            return "draws from the global generator of NumPy or of `random`"
        with closing(make_guarded(self._config)) as env:
            _play(env, 1, len(first) - 1)
            second = _play(env, 0, len(first) - 1)
        return None if first == second else "plays differently from one seed and the same actions"


def _play(env: Guarded, seed: int, steps: int, seconds: float = np.inf) -> list[tuple]:
    env.action_space.seed(seed)
    seen: list[tuple] = [(env.reset(seed=seed)[0].tobytes(),)]
    deadline, ended = time.monotonic() + seconds, False
    while not ended and len(seen) <= steps and time.monotonic() < deadline:
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        ended = terminated or truncated
        seen.append((observation.tobytes(), reward, ended))
    return seen


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))
