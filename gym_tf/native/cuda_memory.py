"""How much of a GPU's memory is free, which TensorFlow does not say."""

import ctypes
from ctypes import byref
from typing import Any

from rlrepro.errors import MachineError
from rlrepro.system.runtime import tf

_DRIVER = "libcuda.so.1"


def free_bytes(device: str) -> int:
    """What the driver has left, and what TensorFlow took earlier and no longer uses."""
    visible = tf.config.get_visible_devices("GPU")[tf.DeviceSpec.from_string(device).device_index]
    used = tf.config.experimental.get_memory_info(device)
    return driver_free_bytes(int(visible.name.rpartition(":")[2])) + used["peak"] - used["current"]


def driver_free_bytes(ordinal: int) -> int:
    driver = ctypes.CDLL(_DRIVER)

    def call(name: str, *arguments: Any) -> None:
        if code := getattr(driver, name)(*arguments):
            raise MachineError(
                f"GPU {ordinal}: {name} failed with CUDA error {code}; see `nvidia-smi`"
            )

    gpu, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDeviceGet", byref(gpu), ordinal)
    call("cuDevicePrimaryCtxRetain", byref(context), gpu)  # the one that TensorFlow uses
    try:
        call("cuCtxPushCurrent_v2", context)
        try:
            call("cuMemGetInfo_v2", byref(free), byref(total))
        finally:
            call("cuCtxPopCurrent_v2", byref(context))
    finally:
        call("cuDevicePrimaryCtxRelease_v2", gpu)
    return free.value
