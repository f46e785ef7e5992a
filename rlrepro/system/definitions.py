"""Carrying to another process the environments that only this one has defined."""

import sys
from pkgutil import resolve_name
from typing import Any

import gymnasium


def definition(name: str) -> Any:
    """What a new process cannot find by importing: a callable of `__main__`, or a registration."""
    if name.startswith("__main__:"):
        return resolve_name(name)
    return gymnasium.registry.get(name)


def adopt(name: str, defined: Any) -> None:
    """Make the `definition` of another process known in this one."""
    if name.startswith("__main__:"):
        setattr(sys.modules["__main__"], name.partition(":")[2], defined)
    elif defined is not None:
        gymnasium.registry.setdefault(name, defined)
