"""Which implementation runs: the compiled ops, or plain TensorFlow and ale-py."""

import os
import threading
from functools import cache
from importlib import import_module
from inspect import getfile
from logging import getLogger
from typing import Any, Literal

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.native import build
from rlrepro.system.runtime import tf

Backend = Literal["native", "portable"]

# The one release whose exported symbols src/emulator.cc is written for.
ALE_VERSION = "0.12.1"

_first_use = threading.RLock()


def backend() -> Backend:
    """Builds the ops on first use. RLREPRO_BACKEND forces a backend, and nothing falls back."""
    forced = forced_backend()
    if forced == "portable":
        return "portable"
    if (problem := native_problem()) is None:
        return "native"
    if forced == "native":
        raise RunError(f"RLREPRO_BACKEND is native, but {problem}")
    with _first_use:
        _announce_fallback(problem)
    return "portable"


def forced_backend() -> str:
    forced = os.environ.get("RLREPRO_BACKEND", "")
    if forced not in ("", "native", "portable"):
        raise InputError(
            f"RLREPRO_BACKEND is '{forced}'; set it to native or portable, or unset it"
        )
    return forced


def native_problem() -> str | None:
    """Why the compiled ops cannot be used, with the remedy; None if they can."""
    with _first_use:
        return _load()[1]


def compiled_ops() -> Any:
    """The generated wrappers of the ops in src/. Ask `backend` first."""
    with _first_use:
        library, problem = _load()
    if problem:
        raise RunError(f"this needs the native backend, but {problem}")
    return library


@cache
def _announce_fallback(problem: str) -> None:
    getLogger(__name__).warning("using the slower portable backend: %s", problem)


@cache
def _load() -> tuple[Any, str | None]:
    try:
        path = build.build_ops()
        library = tf.load_op_library(str(path))
        _bind_emulator(library)
    except RunError as error:
        return None, str(error)
    except OSError as error:
        return None, f"the ops could not be built ({error}); check TMPDIR and RLREPRO_CACHE"
    except tf.errors.OpError as error:
        return None, (
            f"the ops do not load ({error.message.splitlines()[0]}); "
            "set CXX to the system's g++, and install ale-py from its wheel"
        )
    return library, None


def _bind_emulator(library: Any) -> None:
    from ale_py import ALEInterface, LoggerMode, __version__

    if __version__.partition("+")[0] != ALE_VERSION:
        raise RunError(f"ale-py is {__version__}; run `pip install ale-py=={ALE_VERSION}`")
    ALEInterface.setLoggerMode(LoggerMode.Error)
    from tensorflow.python.eager import context

    # The first use may come while a graph is being built.
    with context.eager_mode():
        library.rlrepro_atari_bind(os.fsencode(getfile(import_module("ale_py._ale_py"))))
