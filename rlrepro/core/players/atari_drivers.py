"""One console and one network, played a stretch at a time, on either backend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlrepro.core.network.architecture import Layer
from rlrepro.core.network.forward import Network
from rlrepro.core.network.indexed import CPU, LayerWeights, WeightLoader
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.gym_tf.atari.env import NativeAtari, PortableAtari
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.system.runtime import Tensor, tf


class Stretch(NamedTuple):
    """Consecutive steps, a row for each."""

    actions: np.ndarray  # uint8
    rewards: np.ndarray  # float32
    ram: np.ndarray  # uint8 [length, 128], after each step
    over: bool  # the last step ended the game


class PlainDriver:
    """A NumPy step at a time: the portable way, and the fused op's twin."""

    longest_stretch = 32  # in steps; takes well under a second, so that `cancel` is prompt

    def __init__(self, env: PortableAtari) -> None:
        self.env = env

    def load(self, spec: PolicySpec, theta: np.ndarray) -> list[np.ndarray]:
        """Returns what the reference batch has added to the weights."""
        self._network = Network(spec, theta)
        return [part for parts in self._network.statistics.values() for part in parts]

    def advance(self, steps: int, landmark: int, noise: np.ndarray) -> Stretch:
        """Plays 1 to `steps` steps. Stops at game over, and where `landmark` divides RAM's sum.

        Any `noise` is float64 [steps, actions], and is added to the outputs.
        """
        [console], rows = self.env.consoles, []
        for step in range(steps):
            [outputs] = self._network(console.stack[None])
            action = np.argmax(outputs + noise[step] if len(noise) else outputs)
            _, reward, over, *_ = console.step(action)
            rows.append((action, reward, ram := console.behaviour()))
            if over or (landmark and ram.sum() % landmark == 0):
                break
        actions, rewards, rams = zip(*rows, strict=True)
        return Stretch(np.array(actions, np.uint8), np.array(rewards, "f4"), np.array(rams), over)


class FusedDriver:
    """The same in one op, whose network recomputes only what a step changes (layers/actor.h)."""

    longest_stretch = 256

    def __init__(self, env: NativeAtari, spec: PolicySpec) -> None:
        self.env, self._loader = env, WeightLoader(spec.architecture)

    def load(self, spec: PolicySpec, theta: np.ndarray) -> list[np.ndarray]:
        with tf.device(CPU):
            weights = self._loader.load(theta, spec.reference_batch)
            self._actor = load_actor(spec.architecture.layers, weights)
        return [layer.affine.numpy() for layer in weights]

    def advance(self, steps: int, landmark: int, noise: np.ndarray) -> Stretch:
        play = compiled_ops().rlrepro_atari_play
        actions, rewards, ram, over = play(self.env.handle, self._actor, steps, landmark, noise)
        return Stretch(actions.numpy(), rewards.numpy(), ram.numpy(), bool(over))


def load_actor(layers: Sequence[Layer], weights: Sequence[LayerWeights]) -> Tensor:
    return compiled_ops().rlrepro_actor_load(
        [layer.kernel for layer in weights],
        [layer.affine for layer in weights],
        strides=[layer.stride for layer in layers],
        same=[layer.padding == "same" for layer in layers],
        activations=[layer.activation for layer in layers],
    )
