"""The user's code behind an environment: a callable named `module:callable`, and wrappers."""

import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium

from rlrepro.errors import InputError
from rlrepro.gym_tf import registrations
from rlrepro.gym_tf.host.old_gym import accepts, modernised
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system import user_code
from rlrepro.system.failures import describe_exception


def build(config: EnvConfig, render_mode: str | None) -> gymnasium.Env:
    factory, kwargs = _factory(config.id), deepcopy(config.kwargs)
    if render_mode and accepts(factory, "render_mode"):
        kwargs["render_mode"] = render_mode
    return _made(partial(factory, **kwargs), f"environment {config.id}", render_mode)


def wrap(env: gymnasium.Env, config: EnvConfig, render_mode: str | None) -> gymnasium.Env:
    for wrapper in config.wrappers:
        what = f"environment {config.id}: wrapper"
        call = partial(user_code.load(wrapper.entry_point, what), env, **deepcopy(wrapper.kwargs))
        env = _made(call, f"{what} {wrapper.entry_point}", render_mode)
    return env


def _factory(name: str) -> Callable[..., Any]:
    """After the colon stands a callable, or an id that importing the module registers."""
    module, _, attribute = name.partition(":")
    registered = partial(gymnasium.make, attribute, disable_env_checker=True)
    if module == "__main__" and registrations.is_users(attribute):
        return registered
    try:
        return user_code.load(name, "environment")
    except user_code.Untrusted:
        raise
    except InputError:
        if module == "__main__" and not name.endswith(">"):
            raise InputError(
                f"environment {name}: another program defined or registered {attribute}; do so in "
                "this one too, or give it as --env module:callable"
            ) from None
        if module in sys.modules and attribute in gymnasium.registry:
            return registered
        gym = sys.modules.get("gym")
        if gym and attribute in getattr(gym.envs.registry, "env_specs", gym.envs.registry):
            return partial(_make_in, gym, attribute)
        raise


def _make_in(gym: Any, name: str, /, render_mode: str | None = None, **kwargs: Any) -> Any:
    """Only the last versions of Gym take a `render_mode`, and their registry is a dictionary."""
    if render_mode and isinstance(gym.envs.registry, dict):
        kwargs["render_mode"] = render_mode
    return gym.make(name, **kwargs)


def _made(make: Callable[[], Any], what: str, render_mode: str | None) -> gymnasium.Env:
    try:
        env = make()
    except Exception as error:
        raise InputError(f"{what}: making it raised {describe_exception(error)}") from error
    try:
        return modernised(env, render_mode)
    except ValueError as error:
        raise InputError(f"{what}: {error}; return a Gymnasium or Gym environment") from error
