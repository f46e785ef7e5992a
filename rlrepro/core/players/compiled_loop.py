"""The XLA program that advances a block of lanes, each with its own weights and episode.

The lane is the last axis of every array. So vector instructions run across lanes, all lanes go
through the same instructions, and an episode's bits depend on neither its lane nor its neighbours.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod

import numpy as np

from rlrepro.core.actions import bounds
from rlrepro.core.architecture import LEAKY_SLOPE, Activation, Architecture
from rlrepro.gym_tf.envs.starts import start_draws
from rlrepro.gym_tf.make import make_dynamics
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import Tensor, tf

SEGMENT = 512  # the most steps in one call; an interrupt is noticed between calls

Lanes = dict[str, Tensor]  # each [rows, lanes]

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": lambda x: tf.nn.relu(x),
    "tanh": lambda x: tf.tanh(x),
    "elu": lambda x: tf.nn.elu(x),
    "lrelu": lambda x: tf.nn.leaky_relu(x, LEAKY_SLOPE),
}


def block_width(architecture: Architecture) -> int:
    """Lanes in a block: whole vectors of them, whose weights stay in a core's own cache."""
    return 64 if architecture.num_params <= 2048 else 16


class BlockLoop:
    """Between calls, all that the lanes hold is one float64 array, whose parts `rows` names.

    `advance(weights, plan, lanes, moments, noise)` gives the next such array:
    - weights: float32 [θ, lanes].
    - plan: int64 [3, lanes]: the seed, the episode's step limit, and the steps to take now.
    - lanes: the last call's result, or `blank` to start the episodes.
    - moments: the normaliser's mean and deviation, float32 [2, observation, 1], or empty.
    - noise: standard normals, float32 [SEGMENT, action, lanes], or empty.
    """

    def __init__(self, architecture: Architecture, env: EnvConfig, clip: float | None) -> None:
        self._architecture, self._clip = architecture, clip
        self._dynamics = dynamics = make_dynamics(env)
        self._width = width = block_width(architecture)
        observed, acted = prod(architecture.input_shape), prod(dynamics.info.action.shape)
        state = tf.function(dynamics.initial_state, autograph=False).get_concrete_function(
            tf.TensorSpec([width, dynamics.reset_draws])
        )
        behaviour = tf.function(dynamics.behaviour, autograph=False).get_concrete_function(
            tf.TensorSpec(state.output_shapes)
        )
        self._parts = {
            "state": (state.output_shapes[1], tf.float32),
            "action": (acted, tf.float32),
            "reward": (1, tf.float32),
            "score": (1, tf.float64),
            "signs": (1, tf.int32),
            "length": (1, tf.int32),
            "terminated": (1, tf.bool),
        }
        if clip is not None:
            self._parts["sums"] = (2 * observed, tf.float64)
        sizes = {name: size for name, (size, _) in self._parts.items()}
        sizes |= {"behaviour": behaviour.output_shapes[1], "playing": 1}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.rows = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self.blank = tf.zeros([ends[-1], width], tf.float64)
        self.advance = tf.function(
            self._advance, jit_compile=True, autograph=False
        ).get_concrete_function(
            tf.TensorSpec([architecture.num_params, width]),
            tf.TensorSpec([3, width], tf.int64),
            tf.TensorSpec(self.blank.shape, tf.float64),
            tf.TensorSpec([0] if clip is None else [2, observed, 1]),
            tf.TensorSpec([SEGMENT, acted, width] if architecture.head.noise_std else [0]),
        )

    def _advance(
        self, weights: Tensor, plan: Tensor, packed: Tensor, moments: Tensor, noise: Tensor
    ) -> Tensor:
        dynamics = self._dynamics
        limit, steps = tf.cast(plan[1:2], tf.int32), tf.cast(plan[2, 0], tf.int32)
        lanes = {
            name: tf.cast(packed[self.rows[name]], dtype)
            for name, (_, dtype) in self._parts.items()
        }
        start = dynamics.initial_state(start_draws(plan[0], dynamics.reset_draws))
        lanes["state"] = tf.where(lanes["length"] > 0, lanes["state"], tf.transpose(start))

        def playing(lanes: Lanes) -> Tensor:
            return ~lanes["terminated"] & (lanes["length"] < limit)

        def one_step(step: Tensor, lanes: Lanes) -> tuple[Tensor, Lanes]:
            normals = noise[step] if self._architecture.head.noise_std else None
            after, live = self._step(weights, lanes, moments, normals), playing(lanes)
            return step + 1, {name: tf.where(live, after[name], lanes[name]) for name in lanes}

        _, lanes = tf.while_loop(
            lambda step, lanes: (step < steps) & tf.reduce_any(playing(lanes)),
            one_step,
            (tf.constant(0), lanes),
        )
        behaviour = tf.transpose(dynamics.behaviour(tf.transpose(lanes["state"])))
        parts = lanes | {"behaviour": behaviour, "playing": playing(lanes)}
        return tf.concat([tf.cast(parts[name], tf.float64) for name in self.rows], axis=0)

    def _step(self, weights: Tensor, lanes: Lanes, moments: Tensor, normals: Tensor) -> Lanes:
        dynamics, state = self._dynamics, tf.transpose(lanes["state"])
        x = observation = tf.transpose(dynamics.observe(state))
        if self._clip is not None:
            x = tf.clip_by_value((x - moments[0]) / moments[1], -self._clip, self._clip)
        action = self._action(self._outputs(weights, x), normals)
        is_discrete = dynamics.info.action.kind == "discrete"
        taken = tf.cast(action[0], tf.int32) if is_discrete else tf.transpose(action)
        state, reward, terminated = dynamics.advance(state, taken)
        after = {
            "state": tf.transpose(state),
            "action": action,
            "reward": reward[None],
            "score": lanes["score"] + tf.cast(reward, tf.float64),
            "signs": lanes["signs"] + tf.cast(tf.sign(reward), tf.int32),
            "length": lanes["length"] + 1,
            "terminated": terminated[None],
        }
        if self._clip is not None:
            exact = tf.cast(observation, tf.float64)
            after["sums"] = lanes["sums"] + tf.concat([exact, exact * exact], axis=0)
        return after

    def _outputs(self, weights: Tensor, x: Tensor) -> Tensor:
        variables = {variable.name: variable for variable in self._architecture.variables()}
        for layer in self._architecture.layers:
            kernel, total = variables[f"{layer.name}/w"], weights[variables[f"{layer.name}/b"].span]
            # Written out, the sum is one fused loop: ten times as fast as XLA's own reduction.
            for row in range(kernel.shape[0]):
                first = kernel.offset + row * layer.units
                total += weights[first : first + layer.units] * x[row]
            x = _ACTIVATIONS[layer.activation](total)
        return x

    def _action(self, outputs: Tensor, normals: Tensor) -> Tensor:
        head = self._architecture.head
        if head.kind == "argmax":
            choices = np.arange(outputs.shape[0], dtype=np.float32)[:, None]
            return _value_of_best(outputs[None], choices[None])
        if head.kind == "bins":
            low, high = (side[:, None] for side in bounds(self._dynamics.info.action))
            values = low + (high - low) * np.array(head.bins, np.float32)
            outputs = _value_of_best(tf.reshape(outputs, [*values.shape, -1]), values[..., None])
        return outputs if normals is None else outputs + head.noise_std * normals


def _value_of_best(outputs: Tensor, values: np.ndarray) -> Tensor:
    """Of [action, choice, lanes]: for each action, the value of its first largest choice."""
    best, value = outputs[:, 0], values[:, 0] + tf.zeros_like(outputs[:, 0])
    for choice in range(1, outputs.shape[1]):
        better = outputs[:, choice] > best
        best = tf.where(better, outputs[:, choice], best)
        value = tf.where(better, values[:, choice], value)
    return value


block_loop = lru_cache(maxsize=16)(BlockLoop)  # compiling takes a second, and players can share
