"""The one door to TensorFlow, which takes seconds to import and so loads on first use.

Say `from rlrepro.system.runtime import keras, tf`, and use them only inside functions.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, Literal

from rlrepro.errors import InputError
from rlrepro.system import tf_internals

Device = Literal["cpu", "gpu"]

_device: Device = "cpu"
_loading = threading.RLock()  # two threads muting at once would leave standard error muted


def select_device(device: Device) -> None:
    """Call before the first use of `tf`: a GPU that is not asked for is left alone."""
    global _device
    _device = device
    if device == "cpu" or tf.config.get_visible_devices("GPU"):
        return
    if not (gpus := tf.config.list_physical_devices("GPU")):
        raise InputError(
            "--device gpu: TensorFlow sees no GPU; run `rlrepro doctor`, or use --device cpu"
        )
    try:
        _use_gpus(tf, gpus)
    except RuntimeError as error:
        raise InputError(
            "device is 'gpu', but this process has already used TensorFlow on the CPU alone, and "
            "TensorFlow cannot add a GPU afterwards; start a new process, or use the GPU first"
        ) from error


def _use_gpus(tensorflow: Any, gpus: list[Any]) -> None:
    """Memory is taken as it is needed, so that several processes can share them."""
    tensorflow.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tensorflow.config.experimental.set_memory_growth(gpu, True)


@contextmanager
def stderr_muted() -> Iterator[None]:
    """TensorFlow's libraries log as they load, before they read the level that was asked for."""
    with suppress(OSError):
        sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def eager() -> Iterator[None]:
    """TensorFlow 2's behaviour within the block and its threads, even in a TensorFlow 1 program."""
    as_it_is = "tensorflow" not in sys.modules or tf.executing_eagerly()
    with nullcontext() if as_it_is else tf_internals.version_2_behaviour():
        yield


@contextmanager
def memory_errors() -> Iterator[None]:
    """TensorFlow's failures to allocate, as Python's own."""
    try:
        yield
    except Exception as error:
        if "tensorflow" in sys.modules and isinstance(error, tf.errors.ResourceExhaustedError):
            raise MemoryError from error
        raise


@cache
def _load() -> Any:
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    imported_by_the_caller = "tensorflow" in sys.modules
    with stderr_muted() if quiet else nullcontext(), tf_internals.without_keras_3():
        import tensorflow

    # Settings are fixed once TensorFlow has run an op, which a caller's own code may have done.
    with suppress(RuntimeError):
        # TensorFlow's matmul changes bits with the number of threads.
        tensorflow.config.threading.set_intra_op_parallelism_threads(1)
    with suppress(RuntimeError):
        hidden = _device == "cpu" and not imported_by_the_caller
        _use_gpus(tensorflow, [] if hidden else tensorflow.config.get_visible_devices("GPU"))
    return tensorflow


@cache
def _load_keras() -> Any:
    _load()  # first, or tf-keras would import TensorFlow before the GPU is hidden
    import tf_keras

    return tf_keras


class _LazyModule:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        with _loading:
            return getattr(self._load(), name)


tf: Any = _LazyModule(_load)
keras: Any = _LazyModule(_load_keras)
Tensor = Any  # annotations cannot name tf.Tensor without importing it
