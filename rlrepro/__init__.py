"""The reproduction kit for classic deep RL.

The names in `__all__` are public, and so are those of the modules `algorithm`, `agent_parts`,
`population` and `gym_tensorflow`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlrepro.api import load_metrics, resume, train
    from rlrepro.errors import InputError, RunError
    from rlrepro.results.report.writing import report
    from rlrepro.results.reproduce.reproduction import reproduce
    from rlrepro.results.trace.comparison import compare_traces
    from rlrepro.results.trace.reference import trace
    from rlrepro.results.verify.verification import verify
    from rlrepro.results.video.recording import viz
    from rlrepro.runs.evaluation import evaluate
    from rlrepro.runs.loading import load_policy

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "RunError",
    "compare_traces",
    "evaluate",
    "load_metrics",
    "load_policy",
    "report",
    "reproduce",
    "resume",
    "trace",
    "train",
    "verify",
    "viz",
]

_HOMES = {
    "InputError": "errors",
    "RunError": "errors",
    "compare_traces": "results.trace.comparison",
    "evaluate": "runs.evaluation",
    "load_metrics": "api",
    "load_policy": "runs.loading",
    "report": "results.report.writing",
    "reproduce": "results.reproduce.reproduction",
    "resume": "api",
    "trace": "results.trace.reference",
    "train": "api",
    "verify": "results.verify.verification",
    "viz": "results.video.recording",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlrepro' has no attribute '{name}'")
    return getattr(import_module(f"rlrepro.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
