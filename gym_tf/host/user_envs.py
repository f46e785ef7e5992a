"""Environments named `module:callable`."""

import importlib
import os
import sys
from collections.abc import Callable
from functools import partial, reduce
from inspect import signature
from typing import Any

import gymnasium

from rlrepro.errors import InputError, suggest
from rlrepro.system.failures import describe_exception


def find_factory(name: str) -> Callable[..., Any]:
    """After the colon stands a callable, or an id that importing the module registers."""
    module_name, _, attribute = name.partition(":")
    # Last, so that the user's `agents.py` or `random.py` hides nothing that we import.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise InputError(
                f"environment {name}: there is no module '{module_name}' in the working folder "
                "or among the installed packages; run from the folder that holds it"
            ) from error
        raise InputError(
            f"environment {name}: importing {module_name} raised {describe_exception(error)}"
        ) from error
    try:
        factory = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        if attribute in gymnasium.registry:
            return partial(gymnasium.make, attribute, disable_env_checker=True)
        factory = None
    if not callable(factory):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(
            f"environment {name}: {getattr(module, '__file__', module_name)} has no callable "
            f"'{attribute}'; {suggest(attribute, public)}"
        )
    return factory


def build(name: str, render_mode: str | None) -> gymnasium.Env:
    factory = find_factory(name)
    asks = render_mode is not None and _takes_render_mode(factory)
    try:
        env = factory(render_mode=render_mode) if asks else factory()
    except Exception as error:
        raise InputError(
            f"environment {name}: making it raised {describe_exception(error)}"
        ) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            f"environment {name}: the callable returned {type(env).__name__}; "
            "return a gymnasium.Env"
        )
    return env


def _takes_render_mode(factory: Callable[..., Any]) -> bool:
    try:
        signature(factory).bind_partial(render_mode=None)
    except (TypeError, ValueError):
        return False
    return True
