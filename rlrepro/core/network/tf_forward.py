"""A layer list as tf-keras layers whose weights are slices of the flat vector θ.

The weights are arguments, not variables, so that one network serves its own target, every stale
copy in A3C, and the turns of a compiled loop. `core.network.forward` is the plain twin.
"""

from collections.abc import Callable, Iterable
from math import prod
from typing import Any

import numpy as np

from rlrepro.core.network import custom_network
from rlrepro.core.network.architecture import (
    DENSE_NORM_EPSILON,
    LAYER_NORM_EPSILON,
    LEAKY_SLOPE,
    Activation,
    Architecture,
    Layer,
)
from rlrepro.gym_tf.native.exact import LAYER_SCOPE
from rlrepro.system.arrays import Array
from rlrepro.system.runtime import keras, tf

Variables = dict[str, Array]  # by <layer>/<variable>
Memory = dict[str, Array]  # [B, 2 * units] by LSTM layer


def split_weights(theta: Array, *architectures: Architecture) -> Variables:
    """θ holds the architectures' variables one after another."""
    variables = [variable for a in architectures for variable in a.variables()]
    parts = tf.split(theta, [prod(variable.shape) for variable in variables])
    return {v.name: tf.reshape(part, v.shape) for v, part in zip(variables, parts, strict=True)}


def blank_memory(layers: Iterable[Layer], size: int) -> Memory:
    lstms = (layer for layer in layers if layer.kind == "lstm")
    return {layer.name: np.zeros((size, 2 * layer.units), np.float32) for layer in lstms}


def forward(
    layers: Iterable[Layer],
    weights: Variables,
    x: Array,
    memory: Memory | None = None,
    first: Array = None,
) -> Array:
    """`x` is [T * B, ...] in time order. An LSTM reads `first` [T, B], and updates `memory`."""
    for layer in layers:
        if layer.kind == "lstm" or (layer.kind == "dense" and not layer.per_frame):
            x = flat(x)
        if layer.kind == "lstm":
            assert memory is not None
            x, memory[layer.name] = _lstm(layer, weights, x, memory[layer.name], first)
        elif layer.custom:
            x = custom_network.forward(layer, weights, x)
        elif layer.kind == "dueling":
            x = x[:, :1] + x[:, 1:] - tf.reduce_mean(x[:, 1:], axis=1, keepdims=True)
        elif layer.norm == "layer":
            x = tf.matmul(x, weights[f"{layer.name}/w"]) + weights[f"{layer.name}/b"]
            gain, shift = weights[f"{layer.name}/gamma"], weights[f"{layer.name}/beta"]
            x = activation(layer.activation)(_layer_norm(x, gain, shift, DENSE_NORM_EPSILON))
        else:
            with tf.name_scope(LAYER_SCOPE):
                x = _keras_layer(layer, weights).call(x)
    return x


def activation(name: Activation) -> Callable[[Array], Array]:
    if name == "lrelu":
        return lambda x: tf.nn.leaky_relu(x, LEAKY_SLOPE)
    return {"linear": lambda x: x, "relu": tf.nn.relu, "tanh": tf.tanh, "elu": tf.nn.elu}[name]


def flat(x: Array) -> Array:
    return x if len(x.shape) == 2 else tf.reshape(x, (x.shape[0], -1))


def merge_time(x: Array) -> Array:
    """[T, B, ...] to [T * B, ...]."""
    return tf.reshape(x, (-1, *x.shape[2:]))


def _keras_layer(layer: Layer, weights: Variables) -> Any:
    layers = keras.layers
    if layer.kind == "max_pool":
        return layers.MaxPooling2D(layer.size, layer.stride, layer.padding, name=layer.name)
    options = {"activation": activation(layer.activation), "name": layer.name}
    if layer.kind == "conv":
        built = layers.Conv2D(layer.units, layer.size, layer.stride, layer.padding, **options)
    else:
        built = layers.Dense(layer.units, **options)
    built.kernel, built.bias = weights[f"{layer.name}/w"], weights[f"{layer.name}/b"]
    return built


def _layer_norm(y: Array, gain: Array, shift: Array, epsilon: float) -> Array:
    centred = y - tf.reduce_mean(y, axis=1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, axis=1, keepdims=True)
    return gain * (centred * tf.math.rsqrt(variance + epsilon)) + shift


def _lstm(
    layer: Layer, weights: Variables, x: Array, state: Array, first: Array
) -> tuple[Array, Array]:
    """stable-baselines' cell: Keras's orders its gates otherwise and has no layer norm."""

    def weight(name: str) -> Array:
        return weights[f"{layer.name}/{name}"]

    def norm(y: Array, part: str) -> Array:
        if layer.norm != "layer":
            return y
        return _layer_norm(y, weight(f"g{part}"), weight(f"b{part}"), LAYER_NORM_EPSILON)

    def cell(before: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Array, Array]:
        drive, keep = row
        gates = drive + norm(tf.matmul(before[1] * keep, weight("wh")), "h")
        entry, forget, output, candidate = tf.split(gates, 4, axis=1)
        c = tf.sigmoid(forget) * before[0] * keep + tf.sigmoid(entry) * tf.tanh(candidate)
        return c, tf.sigmoid(output) * tf.tanh(norm(c, "c"))

    # The inputs' share of the gates needs no loop.
    drives = tf.reshape(norm(tf.matmul(x, weight("wx")), "x") + weight("b"), (*first.shape, -1))
    keeps = tf.cast(~first, tf.float32)[:, :, None]
    start = tuple(tf.split(state, 2, axis=1))
    if first.shape[0] == 1:
        c, h = cell(start, (drives[0], keeps[0]))
        return h, tf.concat([c, h], 1)
    cs, hs = tf.scan(cell, (drives, keeps), start, parallel_iterations=1)
    return merge_time(hs), tf.concat([cs[-1], hs[-1]], 1)
