"""One guarded Gymnasium environment for any canonical id but Atari's."""

import logging
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rlrepro.errors import InputError, install_extra
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.envs import maze
from rlrepro.gym_tf.host import user_envs
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.failures import describe_exception


def make_guarded(config: EnvConfig, render_mode: str | None = None) -> Guarded:
    build = user_envs.build if ":" in config.id else _build
    env, own_limit = _without_time_limit(build(config, render_mode))
    limit = config.max_episode_steps or own_limit
    if config.wrappers:
        # The limit counts the environment's own steps, of which a wrapper may play several.
        env = user_envs.wrap(TimeLimit(env, limit) if limit else env, config, render_mode)
        limit = time_limit_of(env)
    return Guarded(env, config.id, limit, config.episode_cap)


def _build(config: EnvConfig, render_mode: str | None) -> gymnasium.Env:
    name, kwargs = config.id, dict[str, Any](deepcopy(config.kwargs))
    try:
        if name == ids.MAZE:
            steps = config.max_episode_steps or maze.EPISODE_STEPS
            return TimeLimit(maze.Maze(steps, **kwargs), steps)
        if render_mode:
            kwargs["render_mode"] = render_mode
        if ids.on_mujoco(name):
            _route_mujoco_warnings()
        if name in ids.HUMANOIDS:
            from rlrepro.gym_tf.envs import humanoid

            return TimeLimit(humanoid.Humanoid(name, **kwargs), humanoid.EPISODE_STEPS)
        with warnings.catch_warnings():
            # Old versions are chosen on purpose.
            warnings.filterwarnings("ignore", ".*is out of date")
            return gymnasium.make(name, disable_env_checker=True, **kwargs)
    except Exception as error:
        if extra := _missing_extra(error):
            raise InputError(
                f"environment {name} needs a package that is missing: run {install_extra(extra)}"
            ) from error
        raise InputError(
            f"environment {name}: making it raised {describe_exception(error)}"
        ) from error


def _missing_extra(error: Exception) -> str | None:
    text = str(error).lower()
    is_missing = isinstance(error, gymnasium.error.DependencyNotInstalled | ModuleNotFoundError)
    return next((extra for extra in ("mujoco", "box2d") if is_missing and extra in text), None)


@cache
def _route_mujoco_warnings() -> None:
    """MuJoCo would write them to a file in the working folder."""
    import mujoco

    def report(message: str) -> None:
        if "deprecated" not in message:  # of Gymnasium's model files
            logging.getLogger(__name__).warning("MuJoCo: %s", message)

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(report)


def _without_time_limit(env: gymnasium.Env) -> tuple[gymnasium.Env, int | None]:
    """Takes off an outermost TimeLimit, so that `max_episode_steps` can also lengthen episodes."""
    return env.env if type(env) is TimeLimit else env, time_limit_of(env)


def time_limit_of(env: gymnasium.Env) -> int | None:
    limits = [layer._max_episode_steps for layer in layers_of(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def layers_of(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Its wrappers from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env
