"""The wrapper between us and any Gymnasium environment: plain spaces, a time limit, checks."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.spaces import plain_actions, plain_observations
from rlrepro.system.failures import describe_exception, step_failure

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Guarded(gymnasium.Wrapper):
    """Gives finite float32 observations and finite rewards, or raises RunError.

    `cap` ends an episode where there is no `time_limit`, and `was_capped` then says so.
    """

    def __init__(
        self, env: gymnasium.Env, name: str, time_limit: int | None, cap: int | None = None
    ) -> None:
        super().__init__(env)
        try:
            self.observation_space, self._flatten = plain_observations(env.observation_space)
            self.action_space, self._convert_action = plain_actions(env.action_space)
        except (ValueError, AttributeError) as error:
            env.close()
            raise InputError(f"environment {name}: {error}") from error
        self.name = name
        self.time_limit, self.cap, self.was_capped = time_limit, cap, False
        self._shape = self.observation_space.shape
        self._continuous = isinstance(self.action_space, gymnasium.spaces.Box)
        self._counted = not isinstance(self.observation_space, gymnasium.spaces.Box)
        self._seed: int | None = None
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._seed, self._steps = None if seed is None else int(seed), 0
        result = self._call(lambda seed: self.env.reset(seed=seed, options=options), self._seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise self._failure("reset must return (observation, info), as in Gymnasium")
        return self._checked_observation(result[0]), result[1]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._steps += 1
        action = self._convert_action(action)
        if self._continuous and not _all_finite(action):
            raise self._failure("the policy's action is not finite")
        result = self._call(self.env.step, action)
        try:
            observation, reward, terminated, truncated, info = result
            terminated, truncated = bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise self._failure(
                "step must return (observation, reward, terminated, truncated, info), "
                "as in Gymnasium"
            ) from error
        truncated = truncated or self._steps == self.time_limit
        self.was_capped = self._steps == self.cap and not (
            self.time_limit or terminated or truncated
        )
        if self.was_capped:
            truncated = True
            _note_cap(self.name, self._steps)
        observation = self._checked_observation(observation)
        return observation, self._checked_reward(reward), terminated, truncated, info

    def close(self) -> None:
        """Never raises, which would hide the error that ended the run."""
        try:
            self.env.close()
        except Exception as error:
            logging.getLogger(__name__).warning(
                "environment %s: closing it raised %s", self.name, describe_exception(error)
            )

    def _call(self, method: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return method(argument)
        except MemoryError:
            raise  # the machine's fault, and no verdict on the run
        except (Exception, SystemExit) as error:
            raise self._failure(f"it raised {describe_exception(error)}") from error

    def _checked_observation(self, given: Any) -> np.ndarray:
        try:
            # A copy, for environments that reuse their buffer.
            observation = np.array(self._flatten(given) if self._flatten else given, np.float32)
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise self._failure(f"the observation does not fit its space ({error})") from error
        if observation.shape != self._shape:
            raise self._failure(f"the observation has shape {observation.shape}, not {self._shape}")
        if not _all_finite(observation):
            index = int(np.argmin(np.isfinite(observation)))
            raise self._failure(f"the observation is {observation.flat[index]} at element {index}")
        if self._counted and not self.observation_space.contains(observation.astype(int)):
            raise self._failure(f"the observation {given} is outside {self.observation_space}")
        return observation

    def _checked_reward(self, given: Any) -> float:
        try:
            if not isinstance(given, float | int) and np.size(given) != 1:
                raise self._failure(f"the reward has shape {np.shape(given)}, not one number")
            reward = float(given if isinstance(given, float | int) else np.asarray(given).item())
        except (TypeError, ValueError, OverflowError) as error:
            raise self._failure(f"the reward is {given!r:.40}, not a number") from error
        if not abs(reward) <= _FLOAT32_MAX:
            raise self._failure(f"the reward is {reward}, not a finite float32")
        return reward

    def _failure(self, problem: str) -> RunError:
        return step_failure(self.name, self._steps, problem, self._seed)


@cache
def _note_cap(name: str, cap: int) -> None:
    logging.getLogger(__name__).warning(
        "environment %s has no time limit, so its episodes are cut after %s steps; for another "
        "length, give --set max_episode_steps=N in training, or --max-steps N in evaluate and viz",
        name,
        f"{cap:,}",
    )


def _all_finite(values: np.ndarray) -> bool:
    # On a few numbers, `all()` takes four times as long.
    return 0 not in np.isfinite(values).tobytes()
