"""The networks of DDPG and DQN, which have no memory."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlrepro.agents.backend import Backend
from rlrepro.agents.networks.native import LayerTree
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.forward import NumpyPass
from rlrepro.system.arrays import Array
from rlrepro.system.runtime import tf


class FeedForward:
    def __init__(
        self, architecture: Architecture, compiler: Backend, *beside: Architecture, shared: int = 0
    ) -> None:
        """`architecture` acts. Any towers `beside` it read its first `shared` layers."""
        self.architecture, self.parts = architecture, (architecture, *beside)
        trunk, towers = architecture.layers, []
        if beside:
            trunk, towers = trunk[:shared], [trunk[shared:], *(tower.layers for tower in beside)]
        self.layers = LayerTree(self.parts, trunk, towers, compiler.threads)
        self._in_numpy, self._acting = compiler.acts_in_numpy, slice(architecture.num_params)
        self._split = compiler.learning_part(self.layers.variables)
        self._forward = compiler.part(lambda variables, x: self.layers(variables, x)[0])
        self._forward_from_theta = compiler.part(self) if compiler.threads else None

    def __call__(self, theta: Array, inputs: Array) -> Array:
        """TensorFlow code, for losses."""
        return self.layers(self.layers.variables(theta), inputs)[0]

    def bind(self, theta: Array) -> Callable[[Array], Array]:
        """The quickest pass for acting with these weights."""
        if self._in_numpy:
            return NumpyPass(self.architecture, np.asarray(theta[self._acting]))
        if self._forward_from_theta:
            return partial(self._forward_from_theta, theta)
        return partial(self._forward, self._split(theta))


class DuelingTowers(FeedForward):
    """The advantages A, and a value V beside them. The best A is the best Q, so A alone can act."""

    def __call__(self, theta: Array, inputs: Array) -> Array:
        advantages, value = self.layers(self.layers.variables(theta), inputs)
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)
