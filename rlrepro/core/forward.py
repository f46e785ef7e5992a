"""The layer list in plain NumPy: the twin of every fast path, and quick enough for small nets."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlrepro.core.architecture import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, LEAKY_SLOPE, Layer
from rlrepro.core.policy_spec import PolicySpec

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "lrelu": lambda x: np.where(x > 0, x, LEAKY_SLOPE * x),
}


class Network:
    """One set of weights, with what a batch of episodes remembers: LSTM state and past frames."""

    def __init__(self, spec: PolicySpec, theta: np.ndarray) -> None:
        self.spec = spec
        arrays = spec.architecture.unflatten(theta)
        self._layers = [(layer, _variables_of(layer, arrays)) for layer in spec.architecture.layers]
        self.logstd = arrays.get("head/logstd")
        self.statistics: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # mean, 1 / deviation
        if spec.architecture.needs_reference_batch:
            if spec.reference_batch is None:
                raise ValueError("virtual batch norm needs a reference batch")
            self._run(self._normalise(spec.reference_batch))
        self.reset()

    def reset(self) -> None:
        """Forget the episodes under way."""
        self.states: dict[str, np.ndarray] = {}  # [n, 2 * units] by LSTM layer
        self._frames: np.ndarray | None = None
        self._batch_size = 0

    def outputs(self, observations: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """One step. `starts` [n] marks first observations; a new batch size starts every row."""
        return self._run(self.inputs(observations, starts))

    def inputs(self, observations: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """What the first layer sees."""
        if len(observations) != self._batch_size:
            self.reset()
            self._batch_size = len(observations)
        space = self.spec.observation_space
        x = observations if space.kind == "box" else _one_hot(observations, space.choices)
        if starts is not None:
            for state in self.states.values():
                state[starts] = 0
        if self.spec.stacked_frames > 1:
            x = self._stack(x, starts)
        return self._normalise(x).reshape(len(x), *self.spec.architecture.input_shape)

    def _normalise(self, x: np.ndarray) -> np.ndarray:
        normaliser = self.spec.normaliser
        return normaliser(x) if normaliser else np.asarray(x, np.float32)

    def _stack(self, x: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
        if self._frames is None:
            self._frames = np.repeat(x[:, None], self.spec.stacked_frames, axis=1)
        self._frames = np.concatenate([self._frames[:, 1:], x[:, None]], axis=1)
        if starts is not None:
            self._frames[starts] = x[starts, None]
        return self._frames

    def _run(self, x: np.ndarray) -> np.ndarray:
        for layer, variables in self._layers:
            if layer.kind == "lstm":
                x = self._lstm(layer, variables, x.reshape(len(x), -1))
            elif layer.kind == "max_pool":
                x = _windows(layer, x, fill=-np.inf).max(axis=(3, 4))
            elif layer.kind == "dueling":
                x = x[:, :1] + x[:, 1:] - x[:, 1:].mean(axis=1, keepdims=True)
            else:
                x = self._affine(layer, variables, x)
            x = ACTIVATIONS[layer.activation](x)
        return x

    def _affine(self, layer: Layer, v: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        if layer.kind == "conv":
            y = np.tensordot(_windows(layer, x, fill=0), v["w"], axes=3)
        else:
            y = (x if layer.per_frame else x.reshape(len(x), -1)) @ v["w"]
        if layer.norm == "virtual":
            return self._standardise(layer, y) + v["b"]
        if layer.norm == "virtual_affine":
            return self._standardise(layer, y + v["b"]) * v["gamma"] + v["beta"]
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
            centred = y - y.mean(axis=1, keepdims=True)
            deviation = np.sqrt(y.var(axis=1, keepdims=True) + LAYER_NORM_EPSILON)
            return v[f"g{part}"] * centred / deviation + v[f"b{part}"]

        state = self.states.setdefault(layer.name, np.zeros((len(x), 2 * layer.units), "f4"))
        c, h = np.split(state, 2, axis=1)
        gates = norm(x @ v["wx"], "x") + norm(h @ v["wh"], "h") + v["b"]
        entry, forget, output, candidate = np.split(gates, 4, axis=1)
        c = _sigmoid(forget) * c + _sigmoid(entry) * np.tanh(candidate)
        h = _sigmoid(output) * np.tanh(norm(c, "c"))
        self.states[layer.name] = np.concatenate([c, h], axis=1)
        return h


def _variables_of(layer: Layer, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    prefix = f"{layer.name}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # cannot overflow


def _one_hot(observations: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    columns = observations.reshape(len(observations), len(choices)).T
    groups = [column[:, None] == np.arange(n) for column, n in zip(columns, choices, strict=True)]
    return np.concatenate(groups, axis=1, dtype=np.float32)


def _windows(layer: Layer, images: np.ndarray, fill: float) -> np.ndarray:
    """[n, height, width, size, size, channel]. An odd extra cell pads the bottom or right."""
    padding = [(0, 0)] * 4
    for axis, cells in enumerate(layer.output_shape(images.shape[1:])[:2], start=1):
        extra = max((cells - 1) * layer.stride + layer.size - images.shape[axis], 0)
        padding[axis] = (extra // 2, extra - extra // 2)
    padded = np.pad(images, padding, constant_values=fill)
    windows = sliding_window_view(padded, (layer.size, layer.size), axis=(1, 2))
    return windows[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)
