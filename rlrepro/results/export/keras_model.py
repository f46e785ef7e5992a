"""A Policy as a tf-keras model of stock layers and ops, so that loading it needs none of ours.

A network of the user's own goes in as the model that their function builds.
"""

from typing import Any

import numpy as np

from rlrepro.core.network import custom_network
from rlrepro.core.network.actions import for_environment, sample
from rlrepro.core.network.architecture import (
    DENSE_NORM_EPSILON,
    LAYER_NORM_EPSILON,
    LEAKY_SLOPE,
    Layer,
)
from rlrepro.core.network.forward import Network
from rlrepro.core.network.inputs import encode
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.system.arrays import GraphOps
from rlrepro.system.runtime import Tensor, keras, tf


def to_keras(policy: Policy) -> Any:
    """Takes `observations`, and gives `actions` (deterministic) and `outputs`.

    A recurrent policy also takes and gives `state`, which starts an episode at zero.
    """
    return _Builder(policy).model()


class _Builder:
    def __init__(self, policy: Policy) -> None:
        self._spec = policy.spec
        self._arrays = policy.spec.architecture.unflatten(policy.theta)
        self._frames = (policy.spec.stacked_frames,) if policy.spec.stacked_frames > 1 else ()
        self._statistics = Network(policy.spec, policy.theta).statistics

    def model(self) -> Any:
        spec, architecture = self._spec, self._spec.architecture
        shape = (*self._frames, *array_shape(spec.observation_space))
        inputs = {"observations": keras.Input(shape, name="observations")}
        if architecture.state_size:
            inputs["state"] = keras.Input((architecture.state_size,), name="state")
        x = self._prepared(inputs["observations"])
        states, used = [], 0
        for layer in architecture.layers:
            if layer.kind == "lstm":
                x, state = self._lstm(layer, x, inputs["state"][:, used : used + 2 * layer.units])
                states.append(state)
                used += 2 * layer.units
            elif layer.custom:
                own = custom_network.keras_model(layer, tuple(x.shape[1:]), self._arrays)
                x = keras.layers.Flatten()(own(x, training=False))
            else:
                x = self._feed_forward(layer, x)
            x = self._activated(layer, x)
        results = {"actions": _actions(spec, x), "outputs": x}
        if states:
            results["state"] = tf.concat(states, axis=1)
        return keras.Model(inputs, results, name="policy")

    def _prepared(self, x: Tensor) -> Tensor:
        space, normaliser = self._spec.observation_space, self._spec.normaliser
        if space.own:  # each frame of a stack on its own
            seen = encode(space, tf.reshape(x, (-1, *space.own.shape)), _SavableOps())
            x = tf.reshape(seen, (-1, *self._frames, *space.shape))
        elif space.kind != "box":
            x = tf.cast(x, tf.int32)
            columns = tf.unstack(x, axis=-1) if space.kind == "multi_discrete" else [x]
            x = tf.concat(list(map(tf.one_hot, columns, space.choices)), axis=-1)
        if normaliser:
            x = tf.add(x, _constant(-normaliser.mean)) / _constant(normaliser.std)
            x = tf.clip_by_value(x, -normaliser.clip, normaliser.clip)
        return keras.layers.Reshape(self._spec.architecture.input_shape)(x)

    def _feed_forward(self, layer: Layer, x: Tensor) -> Tensor:
        layers = keras.layers
        if layer.kind == "max_pool":
            return layers.MaxPool2D(layer.size, layer.stride, layer.padding, name=layer.name)(x)
        if layer.kind == "dueling":
            return x[:, :1] + x[:, 1:] - tf.reduce_mean(x[:, 1:], axis=1, keepdims=True)
        if layer.kind == "conv":
            affine = layers.Conv2D(
                layer.units, layer.size, layer.stride, layer.padding, name=layer.name
            )
        else:
            affine = layers.Dense(layer.units, name=layer.name)
            x = x if layer.per_frame else layers.Flatten()(x)
        x = _applied(affine, x, *self._folded(layer))
        if layer.norm != "layer":
            return x
        norm = layers.LayerNormalization(epsilon=DENSE_NORM_EPSILON, name=f"{layer.name}_norm")
        return _applied(norm, x, *self._weights(layer, "gamma", "beta"))

    def _folded(self, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias with virtual batch norm in them: its statistics are now fixed."""
        kernel, bias = self._weights(layer, "w", "b")
        if layer.norm in ("none", "layer"):
            return kernel, bias
        mean, inverse = self._statistics[layer.name]
        if layer.norm == "virtual":
            return kernel * inverse, bias - mean * inverse
        beta, gamma = self._weights(layer, "beta", "gamma")
        return kernel * (inverse * gamma), (bias - mean) * inverse * gamma + beta

    def _lstm(self, layer: Layer, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Written out, since Keras's cell has no layer normalisation."""
        layers = keras.layers

        def normalised(y: Tensor, part: str) -> Tensor:
            if layer.norm != "layer":
                return y
            norm = layers.LayerNormalization(
                epsilon=LAYER_NORM_EPSILON, name=f"{layer.name}_g{part}"
            )
            return _applied(norm, y, *self._weights(layer, f"g{part}", f"b{part}"))

        def projected(y: Tensor, part: str) -> Tensor:
            dense = layers.Dense(4 * layer.units, use_bias=False, name=f"{layer.name}_w{part}")
            return normalised(_applied(dense, y, *self._weights(layer, f"w{part}")), part)

        c, h = tf.split(state, 2, axis=1)
        gates = projected(layers.Flatten()(x), "x") + projected(h, "h")
        gates = tf.add(gates, _constant(*self._weights(layer, "b")))
        entry, forget, output, candidate = tf.split(gates, 4, axis=1)
        c = tf.sigmoid(forget) * c + tf.sigmoid(entry) * tf.tanh(candidate)
        h = tf.sigmoid(output) * tf.tanh(normalised(c, "c"))
        return h, tf.concat([c, h], axis=1)

    def _activated(self, layer: Layer, x: Tensor) -> Tensor:
        if layer.activation == "lrelu":
            return keras.layers.LeakyReLU(LEAKY_SLOPE)(x)
        if layer.activation == "linear":
            return x
        return keras.layers.Activation(layer.activation)(x)

    def _weights(self, layer: Layer, *names: str) -> list[np.ndarray]:
        return [self._arrays[f"{layer.name}/{name}"] for name in names]


def _applied(keras_layer: Any, x: Tensor, *weights: np.ndarray) -> Tensor:
    y = keras_layer(x)
    keras_layer.set_weights(list(weights))
    return y


def _constant(values: Any) -> Tensor:
    return tf.constant(np.asarray(values, np.float32))


class _SavableOps(GraphOps):
    @staticmethod
    def cast(x: Tensor, dtype: type) -> Tensor:
        return tf.cast(x, tf.as_dtype(dtype))

    @staticmethod
    def at_argmax(values: np.ndarray, x: Tensor) -> Tensor:
        """In ops whose arguments a Keras file can hold."""
        return tf.reduce_sum(tf.one_hot(tf.argmax(x, -1), x.shape[-1]) * _constant(values), -1)


def _actions(spec: PolicySpec, outputs: Tensor) -> Tensor:
    ops, head, space = _SavableOps(), spec.architecture.head, spec.action_space
    actions = sample(ops, head, space, outputs)
    if space.kind != "box":
        return tf.cast(actions, tf.int64) + np.array(space.start or 0, np.int64)
    return for_environment(ops, head, space, actions)
