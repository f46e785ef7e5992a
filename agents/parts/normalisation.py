"""Running normalisation of observations and rewards: stable-baselines' VecNormalize."""

from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.loop.settings import AgentSettings, Positive
from rlrepro.system.arrays import HOST, Array

EPSILON = 1e-8


class NormalisationSettings(AgentSettings):
    norm_obs: bool = False
    norm_reward: bool = False
    clip_obs: Positive = 10.0
    clip_reward: Positive = 10.0


class Moments(NamedTuple):
    """In float64."""

    mean: Array
    variance: Array
    count: Array

    @staticmethod
    def initial(shape: tuple[int, ...]) -> "Moments":
        return Moments(np.zeros(shape), np.ones(shape), np.array(1e-4))

    def merged(self, xp: Any, batch: Array) -> "Moments":
        """Chan's update, with a float64 batch [n, ...]."""
        size = batch.shape[0]
        mean = xp.sum(batch, 0) / size if size > 1 else batch[0]
        shift, total = mean - self.mean, self.count + size
        kept, added = self.count / total, size / total
        variance = (self.variance + shift * shift * added) * kept
        if size > 1:
            variance += xp.sum((batch - mean) ** 2, 0) / total
        return Moments(self.mean + shift * added, variance, total)

    def deviation(self, xp: Any) -> Array:
        return xp.sqrt(self.variance + EPSILON)

    def standardise(self, xp: Any, values: Array, clip: float) -> Array:
        return _clipped(xp, (values - self.mean) / self.deviation(xp), clip)


class RewardScale(NamedTuple):
    """Rewards are divided by the spread of a running discounted sum, and are not centred."""

    moments: Moments
    running: Array  # [n]

    @staticmethod
    def initial(size: int) -> "RewardScale":
        zeros = np.zeros(size)
        return RewardScale(Moments.initial(()).merged(HOST, zeros), zeros)

    def merged(self, xp: Any, reward: Array, ended: Array, gamma: float) -> "RewardScale":
        running = self.running * gamma + reward
        return RewardScale(self.moments.merged(xp, running), xp.where(~ended, running, 0))

    def scale(self, xp: Any, reward: Array, clip: float) -> Array:
        return _clipped(xp, reward / self.moments.deviation(xp), clip)


def _clipped(xp: Any, values: Array, clip: float) -> Array:
    return xp.cast(xp.minimum(xp.maximum(values, -clip), clip), np.float32)
