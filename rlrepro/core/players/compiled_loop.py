"""The XLA program that advances a block of lanes, each with its own weights and episode.

The lane is the last axis of every array. So vector instructions run across lanes, all lanes go
through the same instructions, and an episode's bits depend on neither its lane nor its neighbours.
"""

from functools import lru_cache
from math import prod

import numpy as np

from rlrepro.core.network.actions import sample
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.network.tf_forward import activation
from rlrepro.gym_tf.batched import make_batched
from rlrepro.gym_tf.contract import EnvState
from rlrepro.gym_tf.native import exact
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.arrays import GRAPH
from rlrepro.system.runtime import Tensor, tf

SEGMENT = 512  # the most steps in one call; an interrupt is noticed between calls

Lanes = dict[str, Tensor]  # each [rows, lanes]


def block_width(architecture: Architecture) -> int:
    """Lanes in a block: whole vectors of them, whose weights stay in a core's own cache."""
    return 64 if architecture.num_params <= 2048 else 16


class BlockLoop:
    """Between calls, all that the lanes hold is one float64 array, whose parts `rows` names.

    `advance(weights, plan, lanes, moments, noise)` gives the next such array:
    - weights: float32 [θ, lanes].
    - plan: int64 [3, lanes]: the seed, the episode's cutoff, and the steps to take now.
    - lanes: the last call's result, or `blank` to start the episodes.
    - moments: the normaliser's mean and deviation, float32 [2, observation, 1], or empty.
    - noise: standard normals, float32 [SEGMENT, action, lanes], or empty.
    """

    def __init__(self, architecture: Architecture, env: EnvConfig, clip: float | None) -> None:
        self._architecture, self._clip = architecture, clip
        self._env = batch = make_batched(env, width := block_width(architecture))
        observed, acted = prod(architecture.input_shape), prod(batch.info.action.shape)

        def sketch() -> tuple[Tensor, Tensor]:
            return (state := batch.blank())[0], batch.final_state(state)

        physics, behaviour = tf.function(sketch, autograph=False).get_concrete_function().outputs
        self._parts = {
            "physics": (physics.shape[1], tf.float32),
            "action": (acted, tf.float32),
            "reward": (1, tf.float32),
            "score": (1, tf.float64),
            "signs": (1, tf.int32),
            "length": (1, tf.int32),
            "ended": (1, tf.bool),
        }
        if clip is not None:
            self._parts["sums"] = (2 * observed, tf.float64)
        sizes = {name: size for name, (size, _) in self._parts.items()}
        sizes |= {"behaviour": behaviour.shape[1], "playing": 1}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.rows = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self.blank = tf.zeros([ends[-1], width], tf.float64)
        self.advance = tf.function(exact.jit(self._advance), autograph=False).get_concrete_function(
            tf.TensorSpec([architecture.num_params, width]),
            tf.TensorSpec([3, width], tf.int64),
            tf.TensorSpec(self.blank.shape, tf.float64),
            tf.TensorSpec([0] if clip is None else [2, observed, 1]),
            tf.TensorSpec([SEGMENT, acted, width] if architecture.head.noise_std else [0]),
        )

    def _advance(
        self, weights: Tensor, plan: Tensor, packed: Tensor, moments: Tensor, noise: Tensor
    ) -> Tensor:
        env = self._env
        cutoff, steps = tf.cast(plan[1:2], tf.int32), tf.cast(plan[2, 0], tf.int32)
        lanes = {
            name: tf.cast(packed[self.rows[name]], dtype)
            for name, (_, dtype) in self._parts.items()
        }
        physics, _ = env.reset(_state(lanes), env.starts(plan[0]), lanes["length"][0] < 1)
        lanes["physics"] = tf.transpose(physics)

        def playing(lanes: Lanes) -> Tensor:
            return ~lanes["ended"] & (lanes["length"] < cutoff)

        def one_step(step: Tensor, lanes: Lanes) -> tuple[Tensor, Lanes]:
            normals = tf.transpose(noise[step]) if self._architecture.head.noise_std else None
            after, live = self._step(weights, lanes, moments, normals), playing(lanes)
            return step + 1, {name: tf.where(live, after[name], lanes[name]) for name in lanes}

        _, lanes = tf.while_loop(
            lambda step, lanes: (step < steps) & tf.reduce_any(playing(lanes)),
            one_step,
            (tf.constant(0), lanes),
        )
        behaviour = tf.transpose(env.final_state(_state(lanes)))
        parts = lanes | {"behaviour": behaviour, "playing": playing(lanes)}
        return tf.concat([tf.cast(parts[name], tf.float64) for name in self.rows], axis=0)

    def _step(self, weights: Tensor, lanes: Lanes, moments: Tensor, normals: Tensor) -> Lanes:
        """The environment and the head have the lane first. XLA folds the transposes away."""
        env, state = self._env, _state(lanes)
        x = observation = tf.transpose(env.observation(state))
        if self._clip is not None:
            x = Normaliser(moments[0], moments[1], self._clip)(x, GRAPH)
        outputs = tf.transpose(self._outputs(weights, x))
        if env.info.action.kind == "box":
            action = sample(GRAPH, self._architecture.head, env.info.action, outputs, normals)
        else:  # written out, the argmax fuses with the step
            choices = np.arange(outputs.shape[1], dtype=np.float32)
            action = tf.cast(GRAPH.at_argmax(choices[None], outputs[:, None])[:, 0], tf.int32)
        (physics, length), (reward, terminated, truncated) = env.step(state, action)
        after = {
            "physics": tf.transpose(physics),
            "action": tf.transpose(tf.reshape(tf.cast(action, tf.float32), [env.size, -1])),
            "reward": reward[None],
            "score": lanes["score"] + tf.cast(reward, tf.float64),
            "signs": lanes["signs"] + tf.cast(tf.sign(reward), tf.int32),
            "length": length[None],
            "ended": (terminated | truncated)[None],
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
            x = activation(layer.activation)(total)
        return x


def _state(lanes: Lanes) -> EnvState:
    return tf.transpose(lanes["physics"]), lanes["length"][0]


block_loop = lru_cache(maxsize=16)(BlockLoop)  # compiling takes a second, and players can share
