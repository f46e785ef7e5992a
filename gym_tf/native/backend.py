"""Which implementation runs: the compiled ops, or plain TensorFlow and ale-py."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import getfile
from logging import getLogger
from pathlib import Path
from typing import Any, Literal

from rlrepro.errors import InputError, RunError, pip_install
from rlrepro.gym_tf.native import build
from rlrepro.system import tf_internals
from rlrepro.system.runtime import tf

Backend = Literal["native", "portable"]

# The one release whose exported symbols src/emulator/ is written for.
ALE_VERSION = "0.12.1"

_first_use = threading.RLock()


def backend() -> Backend:
    """Builds the ops on first use. RLREPRO_BACKEND forces a backend, and nothing falls back."""
    return _choose(native_problem, "")


def atari_backend() -> Backend:
    """Atari alone falls back where the ops work but cannot reach the emulator, as on macOS."""
    return _choose(atari_problem, " for Atari") if backend() == "native" else "portable"


def physics_backend() -> Backend:
    """Likewise for the MuJoCo tasks, which fall back to Gymnasium's own."""
    return _choose(physics_problem, " for MuJoCo") if backend() == "native" else "portable"


def is_exact() -> bool:
    """Whether `exact.py` can do its work here. Otherwise TensorFlow compiles for the host."""
    return backend() == "native" and exact_problem() is None


def _choose(find_problem: Callable[[], str | None], scope: str) -> Backend:
    forced = forced_backend()
    if forced == "portable":
        return "portable"
    if (problem := find_problem()) is None:
        return "native"
    if forced == "native":
        raise RunError(f"RLREPRO_BACKEND is native, but {problem}")
    with _first_use:
        _announce_fallback(scope, problem)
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
        return _load(build.build_ops)[1]


def atari_problem() -> str | None:
    """The same for the Atari ops."""
    with _first_use:
        return native_problem() or _bind_emulator()


def exact_problem() -> str | None:
    """Why programs cannot be compiled for the one processor that makes their bits universal."""
    if not build.HAS_FIXED_TARGET:
        return "this is not x86-64 Linux"
    return native_problem() or _lacks_instructions()


def physics_problem() -> str | None:
    with _first_use:
        return _load(build.build_physics)[1]


def compiled_ops() -> Any:
    """The generated wrappers of the ops in src/. Ask `backend` first."""
    return _library(build.build_ops, native_problem())


def atari_ops() -> Any:
    """The same, with the emulator bound. Ask `atari_backend` first."""
    return _library(build.build_ops, atari_problem())


def physics_ops() -> Any:
    """Those of src/physics/. Ask `physics_backend` first."""
    return _library(build.build_physics, physics_problem())


@cache
def physics_step() -> Any:
    """The one function of that library which is called directly."""
    step = ctypes.CDLL(str(build.build_physics())).rlrepro_physics_step
    address = ctypes.c_void_p
    step.argtypes = address, address, ctypes.c_int64, address, address
    step.restype = ctypes.c_char_p
    return step


def _library(builder: Callable[[], Path], problem: str | None) -> Any:
    if problem:
        raise RunError(f"this needs the native backend, but {problem}")
    return _load(builder)[0]


@cache
def _announce_fallback(scope: str, problem: str) -> None:
    getLogger(__name__).warning("using the slower portable backend%s: %s", scope, problem)


@cache
def _load(builder: Callable[[], Path]) -> tuple[Any, str | None]:
    try:
        return tf.load_op_library(str(builder())), None
    except RunError as error:
        return None, str(error)
    except OSError as error:
        return None, f"the ops could not be built ({error}); check TMPDIR and RLREPRO_CACHE"
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0]
        return None, f"the ops do not load ({cause}); set CXX to the system's own compiler"


@cache
def _lacks_instructions() -> str | None:
    runs_programs = ctypes.CDLL(str(build.build_ops())).rlrepro_runs_programs
    runs_programs.restype = ctypes.c_bool
    return None if runs_programs() else "this processor lacks AVX2, FMA or BMI2"


@cache
def _bind_emulator() -> str | None:
    from ale_py import ALEInterface, LoggerMode, __version__

    if __version__.partition("+")[0] != ALE_VERSION:
        return f"ale-py is {__version__}; run {pip_install(f'ale-py=={ALE_VERSION}')}"
    ALEInterface.setLoggerMode(LoggerMode.Error)
    try:
        with tf_internals.eager_mode():  # the first use may come while a graph is being built
            compiled_ops().rlrepro_atari_bind(os.fsencode(getfile(import_module("ale_py._ale_py"))))
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0]
        return f"the ops cannot reach the emulator ({cause}), which takes Linux and ale-py's wheel"
    return None
