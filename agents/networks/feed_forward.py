"""The networks of DDPG and DQN, which have no memory."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlrepro.agents.networks.initialisers import InitSettings
from rlrepro.agents.networks.native import LayerTree
from rlrepro.core.architecture import Activation, Architecture, Layer
from rlrepro.core.forward import NumpyPass
from rlrepro.schema import Widths
from rlrepro.system.arrays import Array
from rlrepro.system.compiler import Compiler


class FeedForwardSettings(InitSettings):
    layers: Widths = (64, 64)  # the units of each hidden layer
    act_fun: Activation = "relu"  # of the hidden layers

    def hidden_layers(self) -> list[Layer]:
        return [
            Layer(kind="dense", name=f"hidden{index}", units=units, activation=self.act_fun)
            for index, units in enumerate(self.layers)
        ]


class FeedForward:
    def __init__(self, architecture: Architecture, compiler: Compiler) -> None:
        self.architecture = architecture
        self._in_numpy = not (compiler.whole or architecture.layers[0].kind in ("conv", "custom"))
        self.layers = LayerTree([architecture], architecture.layers, threads=compiler.threads)
        self._split = compiler.part(self.layers.variables, resident=True)
        self._forward = compiler.part(lambda variables, x: self.layers(variables, x)[0])
        self._forward_from_theta = compiler.part(self) if compiler.threads else None

    def __call__(self, theta: Array, inputs: Array) -> Array:
        """TensorFlow code, for losses."""
        return self.layers(self.layers.variables(theta), inputs)[0]

    def bind(self, theta: Array) -> Callable[[Array], Array]:
        """The quickest pass for acting with these weights."""
        if self._in_numpy:
            return NumpyPass(self.architecture, np.asarray(theta))
        if self._forward_from_theta:
            return partial(self._forward_from_theta, theta)
        return partial(self._forward, self._split(theta))
