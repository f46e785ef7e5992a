"""A feed-forward layer list on the indexed ops, with its weights as a bank of one."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from rlrepro.core.architecture import BATCH_NORM_EPSILON, Architecture, Layer
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.gym_tf.native import ops
from rlrepro.system.runtime import Tensor, tf

CPU = "/CPU:0"

_HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


class LayerWeights(NamedTuple):
    kernel: Tensor  # [1, *its shape]
    affine: Tensor  # [1, 3, units]: the bias and any batch norm, as `ops.activate` takes them


def supports(architecture: Architecture) -> bool:
    return all(
        layer.kind in ("conv", "dense") and not layer.per_frame for layer in architecture.layers
    )


def indexed_outputs(spec: PolicySpec, theta: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The last layer's values for a batch of what the first layer sees."""
    with tf.device(CPU):
        weights = WeightLoader(spec.architecture).load(theta, spec.reference_batch)
        x = tf.convert_to_tensor(inputs, tf.float32)
        return np.asarray(forward(spec.architecture.layers, weights, x))


def forward(layers: Sequence[Layer], weights: Sequence[LayerWeights], x: Tensor) -> Tensor:
    for layer, (kernel, affine) in zip(layers, weights, strict=True):
        x = _activate(layer, affine, _weighted_sums(layer, kernel, x))
    return x


class WeightLoader:
    """Turns one θ after another into tensors, with one copy and no allocation.

    The tensors share the loader's memory, so each `load` spoils those of the one before. Load and
    use them under `tf.device(CPU)`: a copy that TensorFlow kept on a GPU would go stale.
    """

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        shapes = [v.shape for v in architecture.variables() if v.name.endswith("/w")]
        self._kernels = _arrays_on_huge_pages([(1, *shape) for shape in shapes])
        self._tensors = [tf.experimental.dlpack.from_dlpack(k.__dlpack__()) for k in self._kernels]
        self._reference: tuple[np.ndarray | None, Tensor] = None, None

    def load(self, theta: np.ndarray, reference_batch: np.ndarray | None) -> list[LayerWeights]:
        layers, arrays = self._architecture.layers, self._architecture.unflatten(theta)
        last_norm = max((i for i, layer in enumerate(layers) if layer.norm != "none"), default=-1)
        x = self._reference_tensor(reference_batch) if last_norm >= 0 else None
        weights = []
        for i, (layer, kernel) in enumerate(zip(layers, self._tensors, strict=True)):
            np.copyto(self._kernels[i], arrays[f"{layer.name}/w"])
            sums = _weighted_sums(layer, kernel, x) if i <= last_norm else None
            affine = tf.constant(_affine(layer, arrays, sums)[None])
            x = _activate(layer, affine, sums) if i < last_norm else None
            weights.append(LayerWeights(kernel, affine))
        return weights

    def _reference_tensor(self, batch: np.ndarray | None) -> Tensor:
        if batch is None:
            raise ValueError("virtual batch norm needs a reference batch")
        if batch is not self._reference[0]:
            self._reference = batch, tf.constant(batch, tf.float32)
        return self._reference[1]


def _affine(layer: Layer, arrays: dict[str, np.ndarray], reference_sums: Tensor) -> np.ndarray:
    """The centre, scale and shift of each unit."""
    bias = arrays[f"{layer.name}/b"]
    if layer.norm == "none":
        return np.array([np.zeros_like(bias), np.ones_like(bias), bias], np.float32)
    mean, variance = map(np.asarray, ops.moments(reference_sums))
    scale = 1 / np.sqrt(variance + BATCH_NORM_EPSILON)
    if layer.norm == "virtual":
        return np.array([mean, scale, bias], np.float32)
    # A bias that is added before the norm moves the mean with it, and so drops out.
    gamma, beta = arrays[f"{layer.name}/gamma"], arrays[f"{layer.name}/beta"]
    return np.array([mean, scale * gamma, beta], np.float32)


def _weighted_sums(layer: Layer, kernel: Tensor, x: Tensor) -> Tensor:
    if layer.kind == "conv":
        same = layer.padding == "same"
        return ops.indexed_conv(x, kernel, _zeros(x.shape[0]), layer.stride, same, threads=1)
    # As the rows of one entry, the whole batch reads the weights once.
    rows = tf.reshape(x, [1, x.shape[0], kernel.shape[1]])
    return tf.reshape(ops.indexed_matmul(rows, kernel, _zeros(1), threads=1), [-1, layer.units])


def _activate(layer: Layer, affine: Tensor, sums: Tensor) -> Tensor:
    return ops.activate(sums, affine, _zeros(sums.shape[0]), layer.activation)


def _zeros(count: int) -> np.ndarray:
    return np.zeros(count, np.int32)


def _arrays_on_huge_pages(shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Each starts on a cache line, which also lets TensorFlow use it without a copy."""
    sizes = [-(-4 * prod(shape) // _CACHE_LINE) * _CACHE_LINE for shape in shapes]
    memory = mmap.mmap(-1, sum(sizes) + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # small pages are only slower
        memory.madvise(mmap.MADV_HUGEPAGE)
    start = -np.frombuffer(memory, np.uint8).ctypes.data % _HUGE_PAGE
    offsets = np.cumsum([start, *sizes[:-1]])
    return [np.ndarray(s, np.float32, memory, at) for s, at in zip(shapes, offsets, strict=True)]
