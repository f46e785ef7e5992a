"""Carrying to another process the environments that only this one has defined."""

from typing import Any

import gymnasium

from rlrepro.system import user_code


def definition(name: str) -> Any:
    """What a new process cannot find by importing: code given from Python, and a registration."""
    registration = gymnasium.registry.get(name.removeprefix("__main__:"))
    if name.startswith("__main__:") and registration is None:
        user_code.load(name, "environment")
    return user_code.export(), registration


def adopt(defined: Any) -> None:
    """Make the `definition` of another process known in this one."""
    code, registration = defined
    user_code.adopt(code)
    if registration is not None:
        gymnasium.registry[registration.id] = registration
