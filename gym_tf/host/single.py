"""One guarded Gymnasium environment for any canonical id but Atari's."""

import logging
import warnings
from functools import cache

import gymnasium
from gymnasium.wrappers import TimeLimit

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.envs import maze
from rlrepro.gym_tf.host import user_envs
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.failures import describe_exception


def make_guarded(config: EnvConfig, render_mode: str | None = None) -> Guarded:
    name, limit = config.id, config.max_episode_steps
    if name == ids.MAZE:
        limit = limit or maze.EPISODE_STEPS
        return Guarded(maze.Maze(limit), name, limit)
    env = user_envs.build(name, render_mode) if ":" in name else _build(name, render_mode)
    env, own_limit = _without_time_limit(env)
    return Guarded(env, name, limit or own_limit)


def _build(name: str, render_mode: str | None) -> gymnasium.Env:
    rendering = {"render_mode": render_mode} if render_mode else {}
    try:
        if ids.on_mujoco(name):
            _route_mujoco_warnings()
        if name in ids.HUMANOIDS:
            from rlrepro.gym_tf.envs import humanoid

            return TimeLimit(humanoid.Humanoid(name, render_mode), humanoid.EPISODE_STEPS)
        with warnings.catch_warnings():
            # Old versions are chosen on purpose.
            warnings.filterwarnings("ignore", ".*is out of date")
            return gymnasium.make(name, disable_env_checker=True, **rendering)  # type: ignore[arg-type]
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        extra = next((word for word in ("mujoco", "box2d") if word in str(error).lower()), None)
        remedy = f"install rlrepro[{extra}]" if extra else describe_exception(error)
        raise InputError(f"environment {name} needs a package that is missing: {remedy}") from error
    except Exception as error:
        raise InputError(
            f"environment {name}: making it raised {describe_exception(error)}"
        ) from error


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
    limits, layer = [], env
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, TimeLimit):
            limits.append(layer._max_episode_steps)
        layer = layer.env
    return env.env if type(env) is TimeLimit else env, min(limits, default=None)
