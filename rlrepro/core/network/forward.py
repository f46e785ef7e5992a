"""The layer list in plain NumPy: the twin of every fast path, and quick enough for small nets.

Convolutions apart, its bits are the same on every processor. BLAS's and `np.expm1`'s are not.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlrepro.core.network import custom_network
from rlrepro.core.network.architecture import (
    BATCH_NORM_EPSILON,
    DENSE_NORM_EPSILON,
    LAYER_NORM_EPSILON,
    LEAKY_SLOPE,
    Architecture,
    Layer,
)
from rlrepro.core.network.inputs import encode, first_frames, push_frame
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.system.arrays import NUMPY

Function = Callable[[np.ndarray], np.ndarray]

ACTIVATIONS: dict[str, Function] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.exp(np.minimum(x, 0)) - 1),
    "lrelu": lambda x: np.where(x > 0, x, LEAKY_SLOPE * x),
}
_product = partial(np.einsum, "...i,ij->...j")


class NumpyPass:
    """From what the first layer sees to the last layer's values, with one set of weights."""

    def __init__(self, architecture: Architecture, theta: np.ndarray) -> None:
        arrays = architecture.unflatten(theta)
        self.logstd = arrays["head/logstd"][None] if "head/logstd" in arrays else None
        self.statistics: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # mean, 1 / deviation
        self.states: dict[str, np.ndarray] = {}  # [n, 2 * units] by LSTM layer
        self._layers = [
            (self._bound(layer, _variables_of(layer, arrays)), ACTIVATIONS[layer.activation])
            for layer in architecture.layers
        ]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for layer, activation in self._layers:
            x = activation(layer(x))
        return x

    def _bound(self, layer: Layer, v: dict[str, np.ndarray]) -> Function:
        """Chosen once, since for one row the calls are the cost."""
        if layer.kind == "lstm":
            return partial(self._lstm, layer, v)
        if layer.custom:
            return custom_network.numpy_forward(layer, list(v.values()))
        if layer.kind == "max_pool":
            return lambda x: _windows(layer, x, fill=-np.inf).max(axis=(3, 4))
        if layer.kind == "dueling":
            return lambda x: x[:, :1] + x[:, 1:] - x[:, 1:].mean(axis=1, keepdims=True)
        if layer.kind == "conv":
            return lambda x: self._shifted(
                layer, v, np.tensordot(_windows(layer, x, fill=0), v["w"], axes=3)
            )
        kernel, bias = v["w"], v["b"][None]
        if layer.per_frame:
            return lambda x: self._shifted(layer, v, _product(x, kernel))
        if layer.norm == "none":
            return lambda x: _product(x.reshape(len(x), -1), kernel) + bias
        return lambda x: self._shifted(layer, v, _product(x.reshape(len(x), -1), kernel))

    def _shifted(self, layer: Layer, v: dict[str, np.ndarray], y: np.ndarray) -> np.ndarray:
        if layer.norm == "virtual":
            return self._standardise(layer, y) + v["b"]
        if layer.norm == "virtual_affine":
            return self._standardise(layer, y + v["b"]) * v["gamma"] + v["beta"]
        if layer.norm == "layer":
            return _layer_norm(y + v["b"], v["gamma"], v["beta"], DENSE_NORM_EPSILON)
        return y + v["b"]

    def _standardise(self, layer: Layer, y: np.ndarray) -> np.ndarray:
        # The first batch through a layer is the reference batch.
        if layer.name not in self.statistics:
            rows = y.reshape(-1, y.shape[-1]).astype(np.float64)
            inverse = 1 / np.sqrt(rows.var(axis=0) + BATCH_NORM_EPSILON)
            self.statistics[layer.name] = rows.mean(axis=0).astype("f4"), inverse.astype("f4")
        mean, inverse = self.statistics[layer.name]
        return (y - mean) * inverse

    def _lstm(self, layer: Layer, v: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        def norm(y: np.ndarray, part: str) -> np.ndarray:
            if layer.norm != "layer":
                return y
            return _layer_norm(y, v[f"g{part}"], v[f"b{part}"], LAYER_NORM_EPSILON)

        state = self.states.setdefault(layer.name, np.zeros((len(x), 2 * layer.units), "f4"))
        c, h = np.split(state, 2, axis=1)
        drive = norm(_product(x.reshape(len(x), -1), v["wx"]), "x")
        gates = drive + norm(_product(h, v["wh"]), "h") + v["b"]
        entry, forget, output, candidate = np.split(gates, 4, axis=1)
        c = _sigmoid(forget) * c + _sigmoid(entry) * np.tanh(candidate)
        h = _sigmoid(output) * np.tanh(norm(c, "c"))
        self.states[layer.name] = np.concatenate([c, h], axis=1)
        return h


class Network(NumpyPass):
    """A policy's pass from raw observations. It remembers each row's LSTM state and past frames."""

    def __init__(self, spec: PolicySpec, theta: np.ndarray) -> None:
        super().__init__(spec.architecture, theta)
        self.spec = spec
        if spec.architecture.needs_reference_batch:
            self(spec.reference_inputs)
        self.reset()

    def reset(self) -> None:
        """Forget the episodes under way."""
        self.states.clear()
        self._frames: np.ndarray | None = None
        self._batch_size = 0

    def outputs(self, observations: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """One step. `starts` [n] marks first observations; a new batch size starts every row."""
        return self(self.inputs(observations, starts))

    def inputs(self, observations: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """What the first layer sees."""
        spec, count = self.spec, len(observations)
        if count != self._batch_size:
            self.reset()
            self._batch_size = count
        if starts is not None:
            for state in self.states.values():
                state[starts] = 0
        x = encode(spec.observation_space, observations)
        if spec.stacked_frames == 1:
            x = spec.normalised(x)
        elif spec.blank_history:
            x = self._stacked(spec.normalised(x), starts)
        else:
            x = spec.normalised(self._stacked(x, starts))
        return x.reshape(count, *spec.architecture.input_shape)

    def _stacked(self, x: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
        if self._frames is None:
            self._frames, starts = first_frames(x, self.spec.stacked_frames), np.ones(len(x), bool)
        self._frames = push_frame(NUMPY, self._frames, x, starts)
        if self.spec.blank_history and starts is not None:
            self._frames[starts, :-1] = 0
        return self._frames


def _variables_of(layer: Layer, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    prefix = f"{layer.name}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _layer_norm(y: np.ndarray, gain: np.ndarray, shift: np.ndarray, epsilon: float) -> np.ndarray:
    centred = y - y.mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt(y.var(axis=-1, keepdims=True) + epsilon) + shift


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # cannot overflow


def _windows(layer: Layer, images: np.ndarray, fill: float) -> np.ndarray:
    """[n, height, width, size, size, channel]. An odd extra cell pads the bottom or right."""
    padding = [(0, 0)] * 4
    for axis, cells in enumerate(layer.output_shape(images.shape[1:])[:2], start=1):
        extra = max((cells - 1) * layer.stride + layer.size - images.shape[axis], 0)
        padding[axis] = (extra // 2, extra - extra // 2)
    padded = np.pad(images, padding, constant_values=fill)
    windows = sliding_window_view(padded, (layer.size, layer.size), axis=(1, 2))
    return windows[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)
