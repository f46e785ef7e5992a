"""The networks of DDPG and DQN, which have no memory."""

from collections.abc import Callable
from functools import partial

from rlrepro.agents.networks.initialisers import InitSettings
from rlrepro.core.architecture import Activation, Architecture, Layer
from rlrepro.core.forward import NumpyPass
from rlrepro.core.tf_forward import forward, split_weights
from rlrepro.schema import Count
from rlrepro.system.arrays import Array
from rlrepro.system.compiler import Compiler


class FeedForwardSettings(InitSettings):
    layers: tuple[Count, ...] = (64, 64)  # the units of each hidden layer
    act_fun: Activation = "relu"  # of the hidden layers

    def hidden_layers(self) -> list[Layer]:
        return [
            Layer(kind="dense", name=f"hidden{index}", units=units, activation=self.act_fun)
            for index, units in enumerate(self.layers)
        ]


class FeedForward:
    def __init__(self, architecture: Architecture, compiler: Compiler) -> None:
        self.architecture = architecture
        self._in_numpy = not (compiler.whole or architecture.layers[0].kind == "conv")
        self._split = compiler.part(lambda theta: split_weights(theta, architecture))
        self._forward = compiler.part(partial(forward, architecture.layers))

    def __call__(self, theta: Array, inputs: Array) -> Array:
        """TensorFlow code, for losses."""
        return forward(self.architecture.layers, split_weights(theta, self.architecture), inputs)

    def bind(self, theta: Array) -> Callable[[Array], Array]:
        """The quickest pass for acting with these weights."""
        if self._in_numpy:
            return NumpyPass(self.architecture, theta)
        return partial(self._forward, self._split(theta))
