"""Environments written for OpenAI's Gym, in any of its versions, as Gymnasium environments.

Gym is never imported: it cannot be installed beside every NumPy, and many such classes do without.
"""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

_PARTS = ("reset", "step", "observation_space", "action_space")


def modernised(env: Any, render_mode: str | None = None) -> gymnasium.Env:
    """`env` itself if it follows Gymnasium. Raises ValueError if it is no environment."""
    if missing := [part for part in _PARTS if not hasattr(env, part)]:
        raise ValueError(f"it returned {type(env).__name__}, which lacks {', '.join(missing)}")
    if isinstance(env, gymnasium.Env) and accepts(env.reset, "seed"):
        return env
    adapted = OldGym(env, render_mode)
    limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return TimeLimit(adapted, limit) if limit else adapted


def accepts(function: Callable[..., Any], keyword: str, by_name: bool = False) -> bool:
    """With `by_name`, a `**kwargs` that would swallow the keyword does not count."""
    try:
        parameters = signature(function).parameters
    except (TypeError, ValueError):
        return False
    swallows = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (swallows and not by_name)


class OldGym(gymnasium.Env):
    """Until Gym 0.26, `seed` seeded, `reset` gave no info, and `step` one flag for any ending."""

    def __init__(self, env: Any, render_mode: str | None) -> None:
        self._env, self._core = env, getattr(env, "unwrapped", env)
        self.observation_space = _space(env.observation_space)
        self.action_space = _space(env.action_space)
        self.render_mode = render_mode
        old = getattr(env, "metadata", None) or {}
        rate = old.get("render_fps") or old.get("video.frames_per_second")
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": rate}
        self.behaviour = getattr(self._core, "behaviour", None)
        self._reset_seeds = accepts(env.reset, "seed") and accepts(
            self._core.reset, "seed", by_name=hasattr(env, "seed")
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        # The oldest versions give the seed to NumPy's legacy generator, which takes 32 bits.
        seed = seed and seed % 2**32
        if self._reset_seeds:
            result = self._env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self._env, "seed"):
                self._env.seed(seed)
            result = self._env.reset()
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        if isinstance(self.observation_space, spaces.Tuple):
            is_pair = is_pair and result not in self.observation_space
        return result if is_pair else (result, {})

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        if len(result) != 4:
            return result
        observation, reward, done, info = result
        truncated = done and isinstance(info, Mapping) and info.get("TimeLimit.truncated", False)
        return observation, reward, done and not truncated, truncated, info

    def render(self) -> Any:
        if accepts(self._core.render, "mode", by_name=True):
            return self._env.render(mode="rgb_array")
        return self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def _space(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        dtype = getattr(space, "dtype", np.float32)  # which Gym's first versions lack
        return spaces.Box(np.asarray(space.low, dtype), np.asarray(space.high, dtype), dtype=dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple(map(_space, space.spaces))
    if "Dict" in kinds:
        return spaces.Dict({key: _space(part) for key, part in space.spaces.items()})
    raise ValueError(f"its space {space!r:.60} is not one of Gym's")
