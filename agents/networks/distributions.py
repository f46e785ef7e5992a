"""Action distributions. Their randomness is drawn beforehand, on the host."""

from math import e, log, pi, prod

import numpy as np

from rlrepro.core.network.actions import groups, softplus_variance
from rlrepro.core.network.architecture import Head
from rlrepro.core.seeds import normals
from rlrepro.gym_tf.spec import Space
from rlrepro.system.arrays import GRAPH, Array
from rlrepro.system.runtime import tf


class Categorical:
    """A softmax over each group of logits. `logstd` is ignored."""

    head = Head(kind="categorical")

    def __init__(self, space: Space) -> None:
        self.width = sum(space.choices)
        self._groups = groups(space)
        self._single = space.kind == "discrete"

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.gumbel(size=(*shape, self.width)).astype(np.float32)

    def neglogp_and_entropy(
        self, outputs: Array, logstd: Array, actions: Array
    ) -> tuple[Array, Array]:
        neglogp = entropy = 0.0
        for index, group in enumerate(self._groups):
            logp = tf.nn.log_softmax(outputs[:, group])  # finite where a softmax reaches 0
            taken = tf.one_hot(actions if self._single else actions[:, index], logp.shape[1])
            neglogp -= tf.reduce_sum(taken * logp, axis=1)
            entropy -= tf.reduce_sum(tf.exp(logp) * logp, axis=1)
        return neglogp, entropy

    def parameters(self, outputs: Array, logstd: Array) -> Array:
        """The log probability of each choice."""
        return tf.concat([tf.nn.log_softmax(outputs[:, group]) for group in self._groups], 1)

    def kl(self, old: Array, new: Array) -> Array:
        """KL(old ‖ new) for each row of `parameters`."""
        return tf.reduce_sum(tf.exp(old) * (old - new), axis=1)


class Gaussian:
    """Independent normals, with a free log deviation or else a softplus variance for an output."""

    def __init__(self, space: Space, *, softplus: bool) -> None:
        self.head = Head(kind="gaussian_softplus" if softplus else "gaussian")
        self._size = prod(space.shape)
        self.width = self._size * (2 if softplus else 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return normals(rng, (*shape, self._size))

    def neglogp_and_entropy(
        self, outputs: Array, logstd: Array, actions: Array
    ) -> tuple[Array, Array]:
        logstd = _logstd(outputs, logstd)
        z = (actions - outputs[:, : self._size]) * tf.exp(-logstd)
        neglogp = tf.reduce_sum(0.5 * z * z + logstd + 0.5 * log(2 * pi), axis=1)
        entropy = tf.reduce_sum(logstd + 0.5 * log(2 * pi * e), axis=-1)
        return neglogp, tf.broadcast_to(entropy, neglogp.shape)

    def parameters(self, outputs: Array, logstd: Array) -> Array:
        """The means, and then the log deviations."""
        means = outputs[:, : self._size]
        return tf.concat([means, tf.broadcast_to(_logstd(outputs, logstd), means.shape)], 1)

    def kl(self, old: Array, new: Array) -> Array:
        """KL(old ‖ new) for each row of `parameters`."""
        (old_mean, old_logstd), (mean, logstd) = tf.split(old, 2, 1), tf.split(new, 2, 1)
        growth, z = logstd - old_logstd, (mean - old_mean) * tf.exp(-logstd)
        return tf.reduce_sum(growth + 0.5 * (tf.exp(-2 * growth) + z * z - 1), axis=1)


def _logstd(outputs: Array, free: Array) -> Array:
    return 0.5 * tf.math.log(softplus_variance(GRAPH, outputs)) if free is None else free
