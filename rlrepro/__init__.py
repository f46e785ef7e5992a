"""The reproduction kit for classic deep RL. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlrepro.api import evaluate, resume, train
    from rlrepro.errors import InputError, RunError
    from rlrepro.results.verify.verification import verify
    from rlrepro.runs.loading import load_policy

__version__ = "0.1.0"
__all__ = ["InputError", "RunError", "evaluate", "load_policy", "resume", "train", "verify"]

_HOMES = {
    "InputError": "errors",
    "RunError": "errors",
    "evaluate": "api",
    "load_policy": "runs.loading",
    "resume": "api",
    "train": "api",
    "verify": "results.verify.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlrepro' has no attribute '{name}'")
    return getattr(import_module(f"rlrepro.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
