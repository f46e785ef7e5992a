"""One console and one network, played a stretch at a time, on either backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlrepro.core.architecture import Layer
from rlrepro.core.indexed import LayerWeights, forward
from rlrepro.gym_tf.atari.env import BatchedAtari, NativeAtari
from rlrepro.gym_tf.atari.games import RAM_BYTES
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.system.runtime import Tensor, tf

SLOT = np.zeros(1, np.int32)
NO_NOISE = np.zeros((0, 1))


class Stretch(NamedTuple):
    """Consecutive steps, a row for each."""

    actions: np.ndarray  # uint8
    rewards: np.ndarray  # float32
    ram: np.ndarray  # uint8 [length, 128], after each step
    over: bool  # the last step ended the game


class Driver(ABC):
    longest_stretch: int  # in steps; takes well under a second, so that `cancel` is prompt

    def __init__(self, env: BatchedAtari, layers: tuple[Layer, ...]) -> None:
        self.env = env
        self._layers = layers

    @abstractmethod
    def load(self, weights: list[LayerWeights]) -> None: ...

    def advance(self, steps: int, landmark: int = 0, noise: np.ndarray = NO_NOISE) -> Stretch:
        """Plays 1 to `steps` steps. Stops at game over, and where `landmark` divides RAM's sum.

        Any `noise` is float64 [steps, actions], and is added to the outputs.
        """
        steps = min(steps, self.longest_stretch)
        actions, rewards, ram, over = self._loop(steps, landmark, noise[:steps])
        return Stretch(actions.numpy(), rewards.numpy(), ram.numpy(), bool(over))

    @abstractmethod
    def _loop(self, steps: int, landmark: int, noise: np.ndarray) -> Sequence[Tensor]: ...


class FusedDriver(Driver):
    """The loop is one op, whose network recomputes only what each step changes (src/actor.h)."""

    longest_stretch = 256
    env: NativeAtari

    def load(self, weights: list[LayerWeights]) -> None:
        self.actor = compiled_ops().rlrepro_actor_load(
            [layer.kernel for layer in weights],
            [layer.affine for layer in weights],
            strides=[layer.stride for layer in self._layers],
            same=[layer.padding == "same" for layer in self._layers],
            activations=[layer.activation for layer in self._layers],
        )

    def _loop(self, steps: int, landmark: int, noise: np.ndarray) -> Sequence[Tensor]:
        play = compiled_ops().rlrepro_atari_play
        return play(self.env.handle, self.actor, steps, landmark, noise)


class GraphDriver(Driver):
    """The loop is a `tf.while_loop` of plain ops: the portable way, and the fused op's twin."""

    longest_stretch = 32

    def __init__(self, env: BatchedAtari, layers: tuple[Layer, ...]) -> None:
        super().__init__(env, layers)
        self._graph = tf.function(self._build, autograph=False)

    def load(self, weights: list[LayerWeights]) -> None:
        self._weights = weights

    def _loop(self, steps: int, landmark: int, noise: np.ndarray) -> Sequence[Tensor]:
        padded = np.zeros((self.longest_stretch, self.env.info.action.choices[0]))
        padded[: len(noise)] = noise
        return self._graph(self._weights, *map(tf.constant, (steps, landmark, padded)))

    def _build(
        self, weights: list[LayerWeights], steps: Tensor, landmark: Tensor, noise: Tensor
    ) -> list[Tensor]:
        def turn(columns: list[Tensor], over: Tensor, stop: Tensor) -> list[Tensor]:
            outputs = forward(self._layers, weights, self.env.observation(SLOT))
            outputs = tf.cast(outputs, tf.float64) + noise[tf.size(columns[0])]
            action = tf.argmax(outputs, axis=1, output_type=tf.int32)
            reward, terminated, _ = self.env.step(SLOT, action)
            ram = self.env.final_state(SLOT)
            row = [tf.cast(action, tf.uint8), reward, ram]
            columns = [tf.concat(pair, 0) for pair in zip(columns, row, strict=True)]
            remainder = tf.reduce_sum(tf.cast(ram, tf.int32)) % tf.maximum(landmark, 1)
            stop = (tf.size(columns[0]) >= steps) | ((landmark > 0) & tf.equal(remainder, 0))
            return [columns, terminated[0], terminated[0] | stop]

        empty = [tf.zeros([0], tf.uint8), tf.zeros([0]), tf.zeros([0, RAM_BYTES], tf.uint8)]
        growing = [tf.TensorShape([None, *column.shape[1:]]) for column in empty]
        columns, over, _ = tf.while_loop(
            lambda columns, over, stop: ~stop,
            turn,
            [empty, tf.constant(False), tf.constant(False)],
            shape_invariants=[growing, tf.TensorShape([]), tf.TensorShape([])],
            parallel_iterations=1,
        )
        return [*columns, over]
