"""Networks as data: a list of layers, and where each variable lies in the flat vector θ."""

from math import ceil, prod
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.schema import Count, Settings

Activation = Literal["linear", "relu", "tanh", "elu", "lrelu"]
LEAKY_SLOPE = 0.2
BATCH_NORM_EPSILON = 1e-3
LAYER_NORM_EPSILON = 1e-5  # in an LSTM
DENSE_NORM_EPSILON = 1e-12


class CustomNetwork(Settings):
    function: str  # module:function, which builds a tf-keras model
    variables: tuple[tuple[str, tuple[Count, ...]], ...]  # the names and shapes of its weights


class Layer(Settings):
    """Variables in flat order, which is row-major within each:

    - conv: `w` [size, size, in, units] and `b`. Images are [height, width, channel].
    - dense: `w` [in, units] and `b`, on the flattened input, or on its last axis if `per_frame`.
    - lstm: `wx`, `wh`, `b`, and if normalised `gx`, `bx`, `gh`, `bh`, `gc`, `bc`. The gates are
      input, forget, output, candidate; the state is [c, h].
    - max_pool has none; neither has dueling, which turns [V, A...] into V + A - mean A.
    - custom: those of the model that `custom` describes, whose flattened output has `units`.

    `norm` is one of:
    - virtual: kernel, normalise by the reference batch, bias.
    - virtual_affine: kernel, bias, normalise by the reference batch, times `gamma` plus `beta`,
      which follow `b` in the order `beta`, `gamma`.
    - layer: layer normalisation. In a dense layer: kernel, bias, normalise each row, times
      `gamma` plus `beta`, in the same order as for virtual_affine.
    """

    kind: Literal["conv", "dense", "lstm", "max_pool", "dueling", "custom"]
    name: str
    units: Count = 1
    size: Count = 1
    stride: Count = 1
    padding: Literal["same", "valid"] = "same"
    activation: Activation = "linear"
    norm: Literal["none", "virtual", "virtual_affine", "layer"] = "none"
    per_frame: bool = False
    custom: CustomNetwork | None = None

    @model_validator(mode="after")
    def _check_custom(self) -> Self:
        if (self.kind == "custom") != (self.custom is not None):
            raise ValueError("a custom layer, and no other, describes its model")
        return self

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.kind in ("conv", "max_pool"):
            cut = 0 if self.padding == "same" else self.size - 1
            height, width = (ceil((side - cut) / self.stride) for side in shape[:2])
            return height, width, self.units if self.kind == "conv" else shape[2]
        if self.kind == "dueling":
            return (shape[0] - 1,)
        return (*shape[:-1], self.units) if self.per_frame else (self.units,)

    def variable_shapes(self, shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        units = self.units
        shapes = dict(self.custom.variables) if self.custom else {}
        if self.kind == "conv":
            shapes = {"w": (self.size, self.size, shape[2], units), "b": (units,)}
        elif self.kind == "dense":
            shapes = {"w": (shape[-1] if self.per_frame else prod(shape), units), "b": (units,)}
        elif self.kind == "lstm":
            shapes = {"wx": (prod(shape), 4 * units), "wh": (units, 4 * units), "b": (4 * units,)}
        if self.norm == "virtual_affine" or (self.norm, self.kind) == ("layer", "dense"):
            shapes |= {"beta": (units,), "gamma": (units,)}
        elif self.norm == "layer":
            shapes |= dict.fromkeys(("gx", "bx", "gh", "bh"), (4 * units,))
            shapes |= dict.fromkeys(("gc", "bc"), (units,))
        return shapes


class Variable(NamedTuple):
    name: str  # <layer>/<variable>
    shape: tuple[int, ...]
    offset: int

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + prod(self.shape))


class Head(Settings):
    """How outputs become actions.

    - argmax: the first largest output.
    - identity: the outputs as they are, unclipped.
    - bins: outputs read as [action, bin]; the best bin gives low + (high - low) * bins[j].
    - categorical: logits, in a group for each of the action space's `choices`.
    - gaussian: the mean, clipped to the bounds; the variable `head/logstd` ends θ.
    - gaussian_softplus: the means, then the variances before a softplus; clipped likewise.
    - squashed: outputs in [-1, 1], mapped linearly onto the bounds.
    """

    kind: Literal[
        "argmax", "identity", "bins", "categorical", "gaussian", "gaussian_softplus", "squashed"
    ]
    bins: tuple[float, ...] = ()
    noise_std: float = 0.0  # added to identity and bins actions when sampling


class Architecture(Settings):
    input_shape: tuple[Count, ...]
    layers: tuple[Layer, ...]
    head: Head

    def shapes(self) -> list[tuple[int, ...]]:
        """The shape that enters each layer, and then the output's."""
        shapes = [self.input_shape]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    def variables(self) -> list[Variable]:
        *inputs, output = self.shapes()
        named = [
            (f"{layer.name}/{name}", variable_shape)
            for layer, shape in zip(self.layers, inputs, strict=True)
            for name, variable_shape in layer.variable_shapes(shape).items()
        ]
        if self.head.kind == "gaussian":
            named.append(("head/logstd", output))
        variables, offset = [], 0
        for name, shape in named:
            variables.append(Variable(name, shape, offset))
            offset += prod(shape)
        return variables

    @property
    def num_params(self) -> int:
        return self.variables()[-1].span.stop

    @property
    def needs_reference_batch(self) -> bool:
        return any(layer.norm.startswith("virtual") for layer in self.layers)

    @property
    def state_size(self) -> int:
        """The width of the recurrent state; 0 for a feed-forward network."""
        return sum(2 * layer.units for layer in self.layers if layer.kind == "lstm")

    def unflatten(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Views of θ by variable name."""
        return {v.name: theta[v.span].reshape(v.shape) for v in self.variables()}

    def flatten(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        parts = [np.reshape(arrays[v.name], v.shape).ravel() for v in self.variables()]
        return np.concatenate(parts, dtype=np.float32)
