"""Which entries of Gymnasium's registry are its own, and which a program has put there."""

import runpy
from functools import cache
from typing import Any

import gymnasium
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec


def is_users(name: str) -> bool:
    """Whether `name` is registered, and otherwise than Gymnasium or ale-py registers it."""
    spec = gymnasium.registry.get(name)
    if spec is None or str(spec.entry_point).startswith("ale_py") or is_tombstone(spec):
        return False
    return spec != stock().get(name)


def is_tombstone(spec: EnvSpec) -> bool:
    """Gymnasium keeps some ids only to raise an error that says where they went."""
    return getattr(spec.entry_point, "__module__", None) == "gymnasium.envs"


def entry_point(name: str) -> str:
    """`module:callable` of a registered id."""
    target = gymnasium.registry[name].entry_point
    if isinstance(target, str):
        return target
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__}"  # type: ignore[union-attr]


@cache
def stock() -> dict[str, EnvSpec]:
    """The registry as Gymnasium fills it. A program may have changed it before importing us."""
    specs = {}

    def note(id: str, *arguments: Any, **keywords: Any) -> None:
        specs[id] = EnvSpec(id, *arguments, **keywords)

    # Its list of environments is run once more, with their registration taken down instead.
    register, registration.register = registration.register, note
    try:
        runpy.run_path(gymnasium.envs.__file__, run_name="gymnasium.envs")
    finally:
        registration.register = register
    return specs
