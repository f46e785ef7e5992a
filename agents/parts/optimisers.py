"""TensorFlow 1's and Keras 2's optimisers on a flat vector, guarded against overflow."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlrepro.gym_tf.native import exact
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.system.arrays import Array, Tree, tree_map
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


class Learner(NamedTuple):
    """A network under training."""

    theta: Array
    slots: Slots
    target: Array = None  # a copy that lags behind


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
    initial_mean_square: float | None = None  # None is as `kind` says
    variable_sizes: tuple[int, ...] = ()  # if given, each variable is clipped on its own
    # `Backend.optimiser` chooses these two.
    fused: bool = False  # a step is one XLA kernel, for programs that are not XLA's
    threads: int = 0  # if any, a step is the native op, on so many

    def learner(self, theta: np.ndarray, *, with_target: bool = False) -> Learner:
        return Learner(theta, self.initial(len(theta)), theta.copy() if with_target else None)

    def initial(self, size: int) -> Slots:
        keeps_mean = self.kind in ("adam", "rmsprop_centred") or self.momentum
        start = self.initial_mean_square
        if start is None:
            start = self.kind in ("rmsprop", "rmsprop_centred")
        mean_square = np.full(size, start, np.float32)
        return Slots(np.zeros(size, np.float32) if keeps_mean else None, mean_square, np.array(0))

    def minimise(
        self, learner: Tree, loss: Array, rate: Array, only_if: Array = None
    ) -> tuple[Tree, Array, Array]:
        """One step down `loss`, and then `Applied.ok` and `Applied.norm`.

        `learner` is a `Learner`, or another named tuple with `theta` and `slots`.
        """
        gradient = gradient_of(loss, learner.theta)
        if only_if is not None:
            loss = tf.where(only_if, loss, np.nan)
        theta, slots, ok, norm = self.apply(learner.theta, learner.slots, loss, gradient, rate)
        return learner._replace(theta=theta, slots=slots), ok, norm

    def apply(
        self, theta: Array, slots: Slots, loss: Array, gradient: Array, rate: Array
    ) -> Applied:
        if self.threads:
            return self._apply_natively(theta, slots, loss, gradient, rate)
        run = exact.jit(self._apply) if self.fused else self._apply
        return run(theta, slots, loss, gradient, rate)

    def _apply(
        self, theta: Array, slots: Slots, loss: Array, gradient: Array, rate: Array
    ) -> Applied:
        wide = tf.cast(gradient, tf.float64)
        norm = clipped_norm = _norm(wide)
        if (limit := self.max_grad_norm) and self.variable_sizes:
            parts = tf.split(wide, self.variable_sizes)
            wide = tf.concat([x * (limit / tf.maximum(_norm(x), limit)) for x in parts], 0)
            gradient, clipped_norm = tf.cast(wide, tf.float32), _norm(wide)
        elif limit:
            shrink = limit / tf.maximum(norm, limit)
            gradient, clipped_norm = tf.cast(wide * shrink, tf.float32), norm * shrink
        ok = tf.math.is_finite(loss) & (clipped_norm < _LARGEST_NORM)

        formula = self._adam if self.kind == "adam" else self._rmsprop
        step, stepped = formula(slots, gradient, rate)
        theta, slots = tree_map(
            lambda new, old: tf.where(ok, new, old), (theta - step, stepped), (theta, slots)
        )
        return Applied(theta, slots, ok, norm)

    def _apply_natively(
        self, theta: Array, slots: Slots, loss: Array, gradient: Array, rate: Array
    ) -> Applied:
        """`_apply` in two passes over memory: one for the norm, and one for the step."""
        ops, adam, limit = compiled_ops(), self.kind == "adam", self.max_grad_norm
        layout = {"sizes": self.variable_sizes or tuple(theta.shape), "threads": self.threads}
        norms = tf.sqrt(ops.rlrepro_squared_norms(gradient, **layout))
        shrink = limit / tf.maximum(norms, limit) if limit else tf.ones_like(norms)
        ok = tf.math.is_finite(loss) & (_norm(norms * shrink) < _LARGEST_NORM)
        keeps_mean = slots.velocity is not None
        theta, velocity, mean_square = ops.rlrepro_optimiser_step(
            *(theta, slots.velocity if keeps_mean else [], slots.mean_square, gradient, shrink),
            _unbiased(rate, slots) if adam else rate,
            *((_BETA2, _BETA1) if adam else (self.alpha, self.momentum)),
            ok,
            kind=self.kind,
            epsilon=self.epsilon,
            **layout,
        )
        updates = slots.updates + tf.cast(ok, tf.int64)
        stepped = Slots(velocity if keeps_mean else None, mean_square, updates)
        return Applied(theta, stepped, ok, _norm(norms))

    def _adam(self, slots: Slots, gradient: Array, rate: Array) -> tuple[Array, Slots]:
        velocity = _BETA1 * slots.velocity + (1 - _BETA1) * gradient
        mean_square = _BETA2 * slots.mean_square + (1 - _BETA2) * gradient * gradient
        # ε joins the root of the uncorrected mean square.
        step = _unbiased(rate, slots) * velocity / (tf.sqrt(mean_square) + self.epsilon)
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


def _unbiased(rate: Array, slots: Slots) -> Array:
    """Adam's rate, corrected for moments that started at 0."""
    t = tf.cast(slots.updates + 1, tf.float64)
    return rate * tf.cast(tf.sqrt(1 - _BETA2**t) / (1 - _BETA1**t), tf.float32)


def _norm(vector: Array) -> Array:
    return tf.sqrt(tf.reduce_sum(vector * vector))


def gradient_of(loss: Array, theta: Array) -> Array:
    return tf.gradients(loss, theta, unconnected_gradients="zero")[0]


def soft_update(learner: Learner, tau: float, only_if: Array = None) -> Learner:
    """θ' ← τ·θ + (1 − τ)·θ'."""
    new, old = tau, 1 - tau
    if only_if is not None:  # choosing between the vectors would cost another pass
        new, old = tf.where(only_if, float(new), 0.0), tf.where(only_if, float(old), 1.0)
    return learner._replace(target=new * learner.theta + old * learner.target)


def share_left(steps: Array, horizon: int) -> Array:
    """Of the budget, for linear schedules."""
    return tf.cast(tf.maximum(1 - tf.cast(steps, tf.float64) / horizon, 0), tf.float32)


def tally(ok: Array, *statistics: Array) -> Array:
    """One update as a row of [applied, skipped, *statistics], to be summed over an iteration."""
    row = tf.stack([tf.cast(value, tf.float64) for value in (1, 0, *statistics)])
    return tf.where(ok, row, np.eye(len(statistics) + 2)[1])
