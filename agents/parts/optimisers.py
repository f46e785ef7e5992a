"""TensorFlow 1's and Keras 2's optimisers on a flat vector, guarded against overflow (R2)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlrepro.system.arrays import Array, tree_map
from rlrepro.system.runtime import tf

# rmsprop is TF1's: ε inside the root, and a mean square that starts at 1.
# rmsprop_outer_epsilon is Keras 2's: ε outside the root, and a mean square that starts at 0.
# rmsprop_centred is TF1's too, and divides by the gradient's deviation. It has no momentum.
OptimiserKind = Literal["adam", "rmsprop", "rmsprop_outer_epsilon", "rmsprop_centred"]

_BETA1, _BETA2 = 0.9, 0.999
_LARGEST_NORM = 1e18  # the square of a larger gradient might not fit in float32


class Slots(NamedTuple):
    velocity: Array  # None for RMSProp without momentum
    mean_square: Array
    updates: Array


class Applied(NamedTuple):
    theta: Array
    slots: Slots
    ok: Array  # false if the loss or the gradient was not finite; then nothing has changed
    norm: Array  # of the gradient before clipping, in float64


@dataclass(frozen=True)
class Optimiser:
    kind: OptimiserKind = "adam"
    epsilon: float = 1e-8
    max_grad_norm: float | None = None
    alpha: float = 0.99
    momentum: float = 0.0

    def initial(self, size: int) -> Slots:
        keeps_mean = self.kind in ("adam", "rmsprop_centred") or self.momentum
        mean_square = np.full(size, self.kind in ("rmsprop", "rmsprop_centred"), np.float32)
        return Slots(np.zeros(size, np.float32) if keeps_mean else None, mean_square, np.array(0))

    def apply(
        self, theta: Array, slots: Slots, loss: Array, gradient: Array, rate: Array
    ) -> Applied:
        wide = tf.cast(gradient, tf.float64)
        norm = clipped_norm = tf.sqrt(tf.reduce_sum(wide * wide))
        if self.max_grad_norm is not None:
            shrink = self.max_grad_norm / tf.maximum(norm, self.max_grad_norm)
            gradient, clipped_norm = tf.cast(wide * shrink, tf.float32), norm * shrink
        ok = tf.math.is_finite(loss) & (clipped_norm < _LARGEST_NORM)

        formula = self._adam if self.kind == "adam" else self._rmsprop
        step, stepped = formula(slots, gradient, rate)
        theta, slots = tree_map(
            lambda new, old: tf.where(ok, new, old), (theta - step, stepped), (theta, slots)
        )
        return Applied(theta, slots, ok, norm)

    def _adam(self, slots: Slots, gradient: Array, rate: Array) -> tuple[Array, Slots]:
        velocity = _BETA1 * slots.velocity + (1 - _BETA1) * gradient
        mean_square = _BETA2 * slots.mean_square + (1 - _BETA2) * gradient * gradient
        t = tf.cast(slots.updates + 1, tf.float64)
        rate *= tf.cast(tf.sqrt(1 - _BETA2**t) / (1 - _BETA1**t), tf.float32)
        # ε joins the root of the uncorrected mean square.
        step = rate * velocity / (tf.sqrt(mean_square) + self.epsilon)
        return step, Slots(velocity, mean_square, slots.updates + 1)

    def _rmsprop(self, slots: Slots, gradient: Array, rate: Array) -> tuple[Array, Slots]:
        mean_square = self.alpha * slots.mean_square + (1 - self.alpha) * gradient * gradient
        if self.kind == "rmsprop_centred":
            mean = self.alpha * slots.velocity + (1 - self.alpha) * gradient
            variance = tf.maximum(mean_square - mean * mean, 0.0)
            step = rate * gradient / tf.sqrt(variance + self.epsilon)
            return step, Slots(mean, mean_square, slots.updates + 1)
        if self.kind == "rmsprop":
            step = rate * gradient / tf.sqrt(mean_square + self.epsilon)
        else:
            step = rate * gradient / (tf.sqrt(mean_square) + self.epsilon)
        if self.momentum:
            step += self.momentum * slots.velocity
        return step, Slots(step if self.momentum else None, mean_square, slots.updates + 1)


def gradient_of(loss: Array, theta: Array) -> Array:
    return tf.gradients(loss, theta, unconnected_gradients="zero")[0]


def tally(ok: Array, *statistics: Array) -> Array:
    """One update as a row of [applied, skipped, *statistics], to be summed over an iteration."""
    row = tf.stack([tf.cast(value, tf.float64) for value in (1, 0, *statistics)])
    return tf.where(ok, row, np.eye(len(statistics) + 2)[1])
