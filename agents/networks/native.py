"""Networks on the C++ ops, whose bits are the same on any number of threads.

`core.network.tf_forward` is the plain twin, and also runs any layers that the ops lack.
"""

import threading
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np

from rlrepro.core.network.architecture import Architecture, Layer
from rlrepro.core.network.tf_forward import Memory, Variables, forward, split_weights
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.system.runtime import Tensor, tf

_registering = threading.Lock()


class Rows(NamedTuple):
    """A minibatch that the ops read in place: gathering its frames would keep one thread busy."""

    inputs: Tensor
    numbers: Tensor


class LayerTree:
    """`trunk`, and then `towers` that each read its output.

    θ holds the variables of `architectures` one after another, among them those of these layers.
    With no `threads`, nothing runs on the ops.
    """

    def __init__(
        self,
        architectures: Sequence[Architecture],
        trunk: Sequence[Layer],
        towers: Sequence[Sequence[Layer]] = (),
        threads: int = 0,
    ) -> None:
        self._architectures, self._towers = architectures, towers
        native = list(takewhile(_is_native, trunk)) if threads else []
        if native and native[-1].kind == "conv":  # the ops end with a dense layer
            native = []
        self._plain_trunk = trunk[len(native) :]
        self.is_native = bool(threads) and not self._plain_trunk
        self.is_native &= all(_is_native(layer) for tower in towers for layer in tower)
        self.reads_bytes = bool(native) and native[0].kind == "conv"
        # How src/learner_ops.cc is told the layers that it runs.
        self.attributes = _attributes(architectures, native, towers if self.is_native else ())
        self.attributes["threads"] = threads

    def variables(self, theta: Tensor) -> Variables:
        """The ops read θ whole. A graph drops the split that no plain layer reads."""
        whole = {"theta": theta} if self.attributes["units"] else {}
        return split_weights(theta, *self._architectures) | whole

    def __call__(
        self, variables: Variables, x: Tensor, memory: Memory | None = None, first: Tensor = None
    ) -> list[Tensor]:
        """The outputs of each tower, or of the trunk if there are none. See `tf_forward.forward`.

        Where the first layer is native, `x` may be `Rows`, and uint8 stands for 255ths.
        """
        if self.attributes["units"]:
            outputs = _forward(variables["theta"], x, self.attributes)
            if self.is_native:
                return outputs
            [x] = outputs
        x = forward(self._plain_trunk, variables, x, memory, first)
        return [forward(tower, variables, x, memory, first) for tower in self._towers or [()]]


def _is_native(layer: Layer) -> bool:
    if layer.kind == "conv":
        return layer.padding == "valid" and layer.norm == "none"
    return layer.kind == "dense" and not layer.per_frame and layer.norm == "none"


def _attributes(
    architectures: Sequence[Architecture], trunk: list[Layer], towers: Sequence[Sequence[Layer]]
) -> dict[str, Any]:
    starts = accumulate((architecture.num_params for architecture in architectures), initial=0)
    offsets = {
        variable.name: start + variable.offset
        for architecture, start in zip(architectures, starts, strict=False)
        for variable in architecture.variables()
    }
    layers, sources = list(trunk), list(range(-1, len(trunk) - 1))
    for tower in towers:
        sources += [len(trunk) - 1, *range(len(layers), len(layers) + len(tower) - 1)]
        layers += tower
    return {
        "sources": sources,
        "sizes": [layer.size if layer.kind == "conv" else 0 for layer in layers],
        "strides": [layer.stride for layer in layers],
        "units": [layer.units for layer in layers],
        "activations": [layer.activation for layer in layers],
        "offsets": [offsets[f"{layer.name}/w"] for layer in layers],
    }


def _forward(theta: Tensor, x: Tensor, attributes: dict[str, Any]) -> list[Tensor]:
    """It has a gradient for θ, and for float inputs that are given whole to dense layers."""
    with _registering:
        _register_gradient()
    inputs, rows = x if isinstance(x, Rows) else (x, np.zeros(0, np.int32))
    widths = [
        n for layer, n in enumerate(attributes["units"]) if layer not in attributes["sources"]
    ]
    _, outputs = compiled_ops().rlrepro_network_forward(
        theta, inputs, rows, heads=len(widths), **attributes
    )
    for output, width in zip(outputs, widths, strict=True):
        output.set_shape((rows.shape[0] or inputs.shape[0], width))
    return outputs


@cache
def _register_gradient() -> None:
    @tf.RegisterGradient("RlreproNetworkForward")
    def gradient(op: Any, _: None, *upstream: Tensor) -> list[Tensor | None]:
        theta, inputs, rows = op.inputs
        of_theta, of_inputs = compiled_ops().rlrepro_network_backward(op.outputs[0], upstream)
        of_theta.set_shape(theta.shape)
        if op.get_attr("sizes")[0] or rows.shape[0] or inputs.dtype != tf.float32:
            return [of_theta, None, None]
        return [of_theta, tf.reshape(of_inputs, inputs.shape), None]
