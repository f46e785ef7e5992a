"""Layers in which each entry of a batch picks its own weights from a bank, on either backend.

They work in eager mode, in `tf.function` and in `tf.compat.v1` graphs, but not under XLA. On the
native backend an entry's bits depend on its own inputs alone: not on the batch, on `threads`
(0 means all cores) or on the CPU's vector instructions.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from rlrepro.gym_tf.native import portable
from rlrepro.gym_tf.native.backend import backend, compiled_ops
from rlrepro.system.runtime import Tensor, tf

_registering = threading.Lock()


def indexed_matmul(x: Tensor, w: Tensor, index: Tensor, threads: int = 0) -> Tensor:
    """y[i] = x[i] · w[index[i]], for x [n, k] or [n, m, k] and w [bank, k, units]."""
    if backend() == "portable":
        return portable.indexed_matmul(*_tensors(x, w, index))
    return _native().rlrepro_indexed_matmul(x, w, index, threads=threads)


def indexed_conv(
    x: Tensor, w: Tensor, index: Tensor, stride: int = 1, same: bool = True, threads: int = 0
) -> Tensor:
    """Image x[i] [height, width, c] convolved with w[index[i]] [size, size, c, units]."""
    if backend() == "portable":
        return portable.indexed_conv(*_tensors(x, w, index), stride, same)
    return _native().rlrepro_indexed_conv(x, w, index, stride=stride, same=same, threads=threads)


def activate(x: Tensor, affine: Tensor, index: Tensor, activation: str) -> Tensor:
    """activation((x[i] - centre) * scale + shift), where affine[index[i]] [3, units] holds those.

    This is a bias and a batch norm in one. TensorFlow's own tanh changes bits with the position.
    """
    if backend() == "portable":
        return portable.activate(*_tensors(x, affine, index), activation)
    return _native().rlrepro_activate(x, affine, index, activation=activation)


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and biased variance of each unit of the last axis, summed in double precision."""
    if backend() == "portable":
        return portable.moments(tf.convert_to_tensor(x, tf.float32))
    mean, variance = _native().rlrepro_moments(x)
    return mean, variance


def _tensors(x: Tensor, bank: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    convert = tf.convert_to_tensor
    return convert(x, tf.float32), convert(bank, tf.float32), convert(index, tf.int32)


def _native() -> Any:
    with _registering:
        _register_gradients()
    return compiled_ops()


@cache
def _register_gradients() -> None:
    """The gradient of each op is that of its plain twin."""

    def register(name: str, twin: Callable[..., Tensor], *attributes: str) -> None:
        @tf.RegisterGradient(name)
        def gradient(op: Any, upstream: Tensor) -> list[Tensor | None]:
            x, bank, index = op.inputs
            values = [op.get_attr(attribute) for attribute in attributes]
            with tf.GradientTape() as tape:
                tape.watch([x, bank])
                y = twin(x, bank, index, *(v.decode() if type(v) is bytes else v for v in values))
            return [*map(tf.convert_to_tensor, tape.gradient(y, [x, bank], upstream)), None]

    register("RlreproIndexedMatmul", portable.indexed_matmul)
    register("RlreproIndexedConv", portable.indexed_conv, "stride", "same")
    register("RlreproActivate", portable.activate, "activation")
