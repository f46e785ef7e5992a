"""What a device's kernels must pass before they are trusted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlrepro.errors import MachineError
from rlrepro.gym_tf.native import ops, portable
from rlrepro.system.runtime import tf

_INDEX = np.array([2, 0, 2], np.int32)


def _cases() -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...], tuple[Any, ...]]]:
    """The op, the shapes of one entry of x and of the bank, and attributes: every kernel once."""
    for units in (12, 32, 68, 7):
        yield "indexed_matmul", (332,), (332, units), ()
        yield "indexed_matmul", (131, 76), (76, units), ()
        yield "indexed_conv", (23, 21, 4), (4, 4, 4, units), (2, units != 32)
    for activation in ("linear", "relu", "tanh", "elu", "lrelu"):
        yield "activate", (9, 19), (3, 19), (activation,)


def check_kernels(device: str) -> None:
    """Compares each op with its plain twin on the CPU, and an entry alone with one in a batch."""
    rng = np.random.default_rng(0)
    for name, x_shape, bank_shape, attributes in _cases():
        x = rng.standard_normal((len(_INDEX), *x_shape), np.float32)
        x[rng.random(x.shape) < 0.3] = 0
        bank = rng.standard_normal((3, *bank_shape), np.float32)
        with tf.device("/CPU:0"):
            tensors = map(tf.constant, (x, bank, _INDEX))
            expected = getattr(portable, name)(*tensors, *attributes).numpy()
        label = f"{name} of {x_shape} by {bank_shape}"
        found = _run(device, name, x, bank, _INDEX, *attributes)
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-4, 1e-3):
            raise MachineError(
                f"on {device}, {label} differs from its plain twin; please report this"
            )
        if not np.array_equal(_run(device, name, x[2:], bank, _INDEX[2:], *attributes), found[2:]):
            raise MachineError(f"on {device}, {label} changes with its batch; please report this")


def _run(device: str, name: str, *arguments: Any) -> np.ndarray:
    try:
        with tf.device(device):
            result = getattr(ops, name)(*arguments)
        values = result.numpy()
    except tf.errors.OpError as error:
        raise MachineError(
            f"on {device}, {name} failed ({error.message.splitlines()[0]}); "
            "update the NVIDIA driver, or set CUDA_HOME to a release that it supports"
        ) from error
    # TensorFlow moves an op without a kernel to the CPU, and says nothing.
    if not result.device.endswith(device.removeprefix("/")):
        raise MachineError(f"{name} ran on {result.device}, not on {device}; please report this")
    return values
