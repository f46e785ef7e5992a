"""A little random play before a new run: whether the environment repeats, and what it shows."""

import logging
import pickle
import random
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf import registry, rescaling
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.host.single import layers_of, make_guarded
from rlrepro.gym_tf.spaces import bounds, from_gymnasium, side
from rlrepro.gym_tf.spec import Bounds, EnvConfig
from rlrepro.system.processes import Workers

TRIAL_STEPS = 200
TRIAL_SECONDS = 0.5  # after which a slow environment plays no further step
# The range of observations shapes the weights, so no clock may decide how long it is measured.
MEASURED_RESETS, MEASURED_STEPS = 20, 1000

# By the attribute that Gymnasium's and Gym's wrappers keep them in: the setting to use instead.
_RUNNING_STATISTICS = {"obs_rms": "norm_obs", "return_rms": "norm_reward"}


class Trial(NamedTuple):
    repeats: bool  # whether an episode depends on its seed and its actions alone
    view: dict[str, Any]  # the [env] keys that it settled, which hold for the whole run


def try_out(config: EnvConfig, workers: int = 1) -> Trial:
    """In a process of its own wherever the run has workers, as a crash would end this one."""
    config = registry.canonical(config)
    is_users = bool(registry.code_of(config))
    if not (is_users or registry.is_rescaled(config)):
        return Trial(True, {})
    _refuse_running_statistics(config)
    try:
        if workers == 1:
            fault, usual = _RandomPlay(config).findings(is_users)
        else:
            with closing(Workers(_RandomPlay, [(config,)], config.id)) as process:
                process.submit(0, "findings", is_users)
                fault, usual = process.result(0)
    except (InputError, RunError):
        return Trial(True, {})  # nothing is known, and training reports the error if it meets it
    if fault:
        logging.getLogger(__name__).warning(
            "environment %s %s, so this run is not repeatable; draw all of its randomness from "
            "self.np_random, and let reset clear everything",
            config.id,
            fault,
        )
    return Trial(not fault, {"observation_bounds": usual} if usual else {})


def _refuse_running_statistics(config: EnvConfig) -> None:
    """Each copy of the environment would keep its own, and a snapshot would have none."""
    with closing(make_guarded(config)) as env:
        for layer in layers_of(env):
            for statistics, setting in _RUNNING_STATISTICS.items():
                if statistics in vars(layer) and getattr(layer, "update_running_mean", True):
                    raise InputError(
                        f"environment {config.id}: {type(layer).__name__} keeps running statistics "
                        f"that would not be saved with the policy; remove it, and use {setting}, "
                        "if the algorithm has that setting"
                    )


class _RandomPlay:
    def __init__(self, config: EnvConfig) -> None:
        self._config = config

    def findings(self, is_users: bool) -> tuple[str | None, Bounds | None]:
        return self._fault() if is_users else None, self._usual_bounds()

    def _fault(self) -> str | None:
        """Plays the start of one episode twice."""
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

    def _usual_bounds(self) -> Bounds | None:
        """None where the Box's own will do."""
        if self._config.observation_bounds or not registry.is_rescaled(self._config):
            return None
        with closing(make_guarded(self._config)) as env:
            own = from_gymnasium(env.observation_space)
            if own.kind != "box":
                return None
            least, most = np.array([[np.inf], [-np.inf]], np.float32)
            for observation in _random_observations(env):
                least, most = np.minimum(least, observation), np.maximum(most, observation)
                if rescaling.are_tight(own, least, most):  # as they would still be after more play
                    return None
        low, high = rescaling.usual_bounds(own, least, most)
        return None if np.array_equal((low, high), bounds(own)) else (side(low), side(high))


def _random_observations(env: Guarded) -> Iterator[np.ndarray]:
    """Flat. The resets show what differs between episodes, and the steps what grows within one."""
    env.action_space.seed(0)
    ended = True
    for number in range(MEASURED_RESETS + MEASURED_STEPS):
        if ended or number < MEASURED_RESETS:
            observation, ended = env.reset(seed=number)[0], False
        else:
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            ended = terminated or truncated
        yield observation.ravel()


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
