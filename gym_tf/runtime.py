"""The one door to TensorFlow, which takes seconds to import and so loads on first use.

Say `from rlrepro.gym_tf.runtime import tf`, and use `tf` only inside functions.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from rlrepro.errors import InputError

Device = Literal["cpu", "gpu"]

_device: Device = "cpu"


def select_device(device: Device) -> None:
    """Call before the first use of `tf`: a GPU that is not asked for is left alone."""
    global _device
    _device = device
    if device == "gpu" and not tf.config.get_visible_devices("GPU"):
        raise InputError(
            "--device gpu: TensorFlow sees no GPU; run `rlrepro doctor`, or use --device cpu"
        )


@cache
def _load() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    imported_by_the_caller = "tensorflow" in sys.modules
    import tensorflow

    # Settings are fixed once TensorFlow has run an op, which a caller's own code may have done.
    with suppress(RuntimeError):
        # TensorFlow's matmul changes bits with the number of threads.
        tensorflow.config.threading.set_intra_op_parallelism_threads(1)
    with suppress(RuntimeError):
        if _device == "cpu" and not imported_by_the_caller:
            tensorflow.config.set_visible_devices([], "GPU")
        for gpu in tensorflow.config.get_visible_devices("GPU"):
            tensorflow.config.experimental.set_memory_growth(gpu, True)
    return tensorflow


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return getattr(_load(), name)


tf: Any = _LazyTensorFlow()
Tensor = Any  # annotations cannot name tf.Tensor without importing it
