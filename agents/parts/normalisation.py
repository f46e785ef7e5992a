"""Running normalisation of observations and rewards: stable-baselines' VecNormalize."""

from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.settings import NormalisationSettings
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.system.arrays import NUMPY, Array, rows

EPSILON = 1e-8


class Moments(NamedTuple):
    """In float64."""

    mean: Array
    variance: Array
    count: Array

    @staticmethod
    def initial(shape: tuple[int, ...]) -> "Moments":
        return Moments(np.zeros(shape), np.ones(shape), np.array(1e-4))

    @staticmethod
    def of(normaliser: Normaliser, count: Array) -> "Moments":
        mean, deviation, count = (
            np.array(x, float) for x in (normaliser.mean, normaliser.std, count)
        )
        return Moments(mean, np.maximum(deviation * deviation - EPSILON, 0), count)

    def merged(self, xp: Any, batch: Array) -> "Moments":
        """Chan's update, with a batch [n, ...]."""
        batch, size = xp.cast(batch, np.float64), batch.shape[0]
        mean = xp.sum(batch, 0) / size if size > 1 else batch[0]
        shift, total = mean - self.mean, self.count + size
        kept, added = self.count / total, size / total
        variance = (self.variance + shift * shift * added) * kept
        if size > 1:
            variance += xp.sum((batch - mean) ** 2, 0) / total
        return Moments(self.mean + shift * added, variance, total)

    def merged_where(self, xp: Any, batch: Array, counts: Array) -> "Moments":
        """Likewise, with only the rows for which `counts` [n] is true, as some must be."""
        batch, weights = xp.cast(batch, np.float64), rows(xp.cast(counts, np.float64), batch)
        size = xp.sum(weights, None)
        mean = xp.sum(weights * batch, 0) / size
        shift, total = mean - self.mean, self.count + size
        squares = self.variance * self.count + xp.sum(weights * (batch - mean) ** 2, 0)
        variance = (squares + shift * shift * self.count * size / total) / total
        return Moments(self.mean + shift * size / total, variance, total)

    def deviation(self, xp: Any) -> Array:
        return xp.sqrt(self.variance + EPSILON)

    def normaliser(self, xp: Any, clip: float) -> Normaliser:
        return Normaliser(self.mean, self.deviation(xp), clip)


class RewardScale(NamedTuple):
    """Rewards are divided by the spread of a running discounted sum, and are not centred."""

    moments: Moments
    running: Array  # [n]

    @staticmethod
    def initial(size: int, settings: NormalisationSettings) -> "RewardScale":
        zeros, moments = np.zeros(size), Moments.initial(())
        if settings.norm_reward_restart == "after_episode":
            moments = moments.merged(NUMPY, zeros)
        return RewardScale(moments, zeros)

    def merged(
        self,
        xp: Any,
        reward: Array,
        ended: Array,
        terminated: Array,
        settings: NormalisationSettings,
    ) -> "RewardScale":
        gamma = settings.gamma if settings.norm_reward_gamma is None else settings.norm_reward_gamma
        if settings.norm_reward_restart == "at_termination":
            running = xp.where(~terminated, self.running, 0) * gamma + reward
            return RewardScale(self.moments.merged(xp, running), running)
        running = self.running * gamma + reward
        return RewardScale(self.moments.merged(xp, running), xp.where(~ended, running, 0))

    def scale(self, xp: Any, reward: Array, clip: float) -> Array:
        return xp.cast(xp.clip(reward / self.moments.deviation(xp), -clip, clip), np.float32)
