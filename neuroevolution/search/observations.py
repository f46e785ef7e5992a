"""Running statistics of observations, as upstream keeps them."""

from dataclasses import dataclass

import numpy as np

from rlrepro.core.algorithm import State
from rlrepro.core.network.policy_spec import Normaliser

CLIP = 5.0
_PRIOR_COUNT = 0.01  # of an observation with mean 0 and deviation 1
_LEAST_VARIANCE = 0.01


@dataclass(frozen=True, eq=False)
class ObservationStatistics:
    sums: np.ndarray  # float64 [2, *shape]: of the observations, and of their squares
    count: float

    @classmethod
    def fresh(cls, shape: tuple[int, ...]) -> "ObservationStatistics":
        return cls.from_moments(np.zeros(shape), np.ones(shape), _PRIOR_COUNT)

    @classmethod
    def from_moments(
        cls, mean: np.ndarray, std: np.ndarray, count: float
    ) -> "ObservationStatistics":
        moments = [mean, np.square(mean, dtype=np.float64) + np.square(std, dtype=np.float64)]
        return cls(np.array(moments, np.float64) * count, count)

    def plus(self, sums: np.ndarray, count: int) -> "ObservationStatistics":
        return ObservationStatistics(self.sums + sums, self.count + count)

    def normaliser(self) -> Normaliser:
        mean, mean_square = self.sums / self.count
        std = np.sqrt(np.maximum(mean_square - mean**2, _LEAST_VARIANCE))
        return Normaliser(mean.astype(np.float32), std.astype(np.float32), CLIP)


def statistics_state(statistics: ObservationStatistics | None) -> State | None:
    return {"sums": statistics.sums, "count": statistics.count} if statistics else None


def restored_statistics(state: State | None) -> ObservationStatistics | None:
    return ObservationStatistics(**state) if state else None
