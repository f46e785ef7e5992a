"""Discounted sums over arrays of [T, B]. `ended` marks the last step of an episode."""

from rlrepro.system.arrays import Array, scan
from rlrepro.system.runtime import tf


def discounted_returns(rewards: Array, ended: Array, last_values: Array, gamma: float) -> Array:
    """Rₜ = rₜ + γ(1 − dₜ)·Rₜ₊₁, from the value after the last step."""

    def earlier(following: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        total = row[0] + tf.where(row[1], 0.0, gamma * following)
        return total, total

    return scan(earlier, last_values, (rewards, ended), reverse=True)[1]


def generalised_advantages(
    rewards: Array, values: Array, ended: Array, last_values: Array, gamma: float, lam: float
) -> Array:
    """Schulman et al. 2016, equation 16."""
    following = tf.concat([values[1:], last_values[None]], 0)
    errors = rewards + tf.where(ended, 0.0, gamma * following) - values
    return discounted_returns(errors, ended, tf.zeros_like(last_values), gamma * lam)
