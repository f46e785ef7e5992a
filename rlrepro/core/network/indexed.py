"""A feed-forward layer list on the indexed ops, whose weights are a bank of networks."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rlrepro.core.network.architecture import BATCH_NORM_EPSILON, Architecture, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.gym_tf.native import ops, portable
from rlrepro.system.arrays import NUMPY, Array
from rlrepro.system.runtime import Tensor, tf

CPU = "/CPU:0"

_HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


class LayerWeights(NamedTuple):
    kernel: Tensor  # [bank, *its shape]
    affine: Tensor  # [bank, 3, units]: the bias and any batch norm, as `ops.activate` takes them


def supports(architecture: Architecture) -> bool:
    return all(
        layer.kind in ("conv", "dense") and not layer.per_frame and layer.norm != "layer"
        for layer in architecture.layers
    )


def bank_of_one(spec: PolicySpec, theta: np.ndarray) -> list[LayerWeights]:
    return WeightLoader(spec.architecture).load(theta, spec.reference_batch)


def forward(
    layers: Sequence[Layer], weights: Sequence[LayerWeights], x: Tensor, index: Tensor = None
) -> Tensor:
    """The outputs of the bank's network `index[i]` for `x[i]`. A bank of one needs no index."""
    for layer, (kernel, affine) in zip(layers, weights, strict=True):
        x = _activate(layer, affine, _weighted_sums(layer, kernel, x, index), index)
    return x


def layer_weights(
    xp: Any, layers: Sequence[Layer], variables: dict[str, Array], reference: Tensor
) -> list[LayerWeights]:
    """From `variables` [bank, ...] by name. With virtual batch norm, the bank must be of one.

    The `reference` batch goes as far as the last layer with a norm.
    """
    last_norm = max((i for i, layer in enumerate(layers) if layer.norm != "none"), default=-1)
    moments = ops.moments if xp is NUMPY else portable.moments  # the op has no GPU kernel
    weights = []
    for number, layer in enumerate(layers):
        kernel, shift = variables[f"{layer.name}/w"], variables[f"{layer.name}/b"]
        centre = xp.zeros_like(shift)
        scale = centre + 1
        sums = _weighted_sums(layer, kernel, reference) if number <= last_norm else None
        if layer.norm != "none":
            centre, variance = (xp.cast(part, np.float32)[None] for part in moments(sums))
            scale = _inverse_root(xp, variance + BATCH_NORM_EPSILON)
        if layer.norm == "virtual_affine":  # the bias moves the mean with it, and so drops out
            scale, shift = scale * variables[f"{layer.name}/gamma"], variables[f"{layer.name}/beta"]
        affine = tf.convert_to_tensor(xp.stack([centre, scale, shift], 1))
        weights.append(LayerWeights(kernel, affine))
        if number < last_norm:
            reference = _activate(layer, affine, sums)
    return weights


class WeightLoader:
    """Turns one θ after another into a bank of one, with one copy and no allocation.

    The tensors share the loader's memory, so each `load` spoils those of the one before. Load and
    use them under `tf.device(CPU)`: a copy that TensorFlow kept on a GPU would go stale.
    """

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        shapes = {v.name: (1, *v.shape) for v in architecture.variables() if v.name.endswith("/w")}
        self._kernels = dict(zip(shapes, _arrays_on_huge_pages([*shapes.values()]), strict=True))
        self._tensors = {
            name: tf.experimental.dlpack.from_dlpack(kernel.__dlpack__())
            for name, kernel in self._kernels.items()
        }
        self._reference: tuple[np.ndarray | None, Tensor] = None, None

    def load(self, theta: np.ndarray, reference_batch: np.ndarray | None) -> list[LayerWeights]:
        arrays = {name: a[None] for name, a in self._architecture.unflatten(theta).items()}
        for name, kernel in self._kernels.items():
            np.copyto(kernel, arrays[name])
        if reference_batch is None and self._architecture.needs_reference_batch:
            raise ValueError("virtual batch norm needs a reference batch")
        if reference_batch is not None and reference_batch is not self._reference[0]:
            self._reference = reference_batch, tf.constant(reference_batch, tf.float32)
        layers = self._architecture.layers
        return layer_weights(NUMPY, layers, arrays | self._tensors, self._reference[1])


def _weighted_sums(layer: Layer, kernel: Tensor, x: Tensor, index: Tensor = None) -> Tensor:
    threads = 1 if index is None else 0  # a bank of one belongs to a player, which has one core
    if layer.kind == "conv":
        same = layer.padding == "same"
        return ops.indexed_conv(x, kernel, _or_first(index, x), layer.stride, same, threads)
    # As the rows of one entry, a whole batch reads the weights once.
    x = tf.reshape(x, [1, -1, kernel.shape[1]] if index is None else [-1, 1, kernel.shape[1]])
    sums = ops.indexed_matmul(x, kernel, _or_first(index, x), threads)
    return tf.reshape(sums, [-1, layer.units])


def _activate(layer: Layer, affine: Tensor, sums: Tensor, index: Tensor = None) -> Tensor:
    return ops.activate(sums, affine, _or_first(index, sums), layer.activation)


def _or_first(index: Tensor, x: Tensor) -> Tensor:
    return np.zeros(x.shape[0], np.int32) if index is None else index


def _inverse_root(xp: Any, x: Array) -> Array:
    """Rounded after each operation. In single precision TensorFlow takes a device's shortcuts."""
    root = xp.cast(xp.sqrt(xp.cast(x, np.float64)), np.float32)
    return xp.cast(1 / xp.cast(root, np.float64), np.float32)


def _arrays_on_huge_pages(shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Each starts on a cache line, which also lets TensorFlow use it without a copy."""
    sizes = [-(-4 * prod(shape) // _CACHE_LINE) * _CACHE_LINE for shape in shapes]
    memory = mmap.mmap(-1, sum(sizes) + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # small pages are only slower
        memory.madvise(mmap.MADV_HUGEPAGE)
    start = -np.frombuffer(memory, np.uint8).ctypes.data % _HUGE_PAGE
    offsets = np.cumsum([start, *sizes[:-1]])
    return [np.ndarray(s, np.float32, memory, at) for s, at in zip(shapes, offsets, strict=True)]
