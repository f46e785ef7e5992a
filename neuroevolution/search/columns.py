"""The totals of a run, and the log columns that all of upstream's algorithms share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlrepro.core.algorithm import Metrics, State
from rlrepro.neuroevolution.search.episodes import Brood, Scores

_TOTALS = ("generations", "steps", "episodes", "offspring_steps")


@dataclass
class Ledger:
    count_test_steps: bool
    generations: int = 0
    steps: int = 0  # against the budget
    episodes: int = 0
    offspring_steps: int = 0
    training_seconds: float = 0.0
    total_seconds: float = 0.0  # with the test episodes

    def close_generation(
        self,
        brood: Brood,
        power: float,
        parent_test: Scores,
        training_seconds: float,
        total_seconds: float,
        validation_steps: int = 0,
    ) -> Metrics:
        """`parent_test` is of the policy that the generation began with: upstream's `Eval…`."""
        offspring = brood.scores
        steps = offspring.steps + validation_steps
        self.generations += 1
        self.steps += steps + (parent_test.steps if self.count_test_steps else 0)
        self.episodes += len(offspring.returns) + len(parent_test.returns)
        self.offspring_steps += offspring.steps
        self.training_seconds += training_seconds
        self.total_seconds += total_seconds
        beaten = np.searchsorted(np.sort(offspring.returns), parent_test.returns)
        return {
            "Iteration": self.generations,
            "MutationPower": power,
            "TimestepLimitPerEpisode": brood.jobs[0].episode.cutoff,
            **summary("PopulationEpRew", offspring.returns, "Max", "Mean", "Median"),
            "PopulationEpCount": len(offspring.returns),
            "PopulationTimesteps": offspring.steps,
            **summary("EpRew", offspring.returns, "Max", "Mean", "Std"),
            **summary("EpLen", offspring.lengths, "Mean"),
            **summary("EvalEpRew", parent_test.returns, "Mean", "Median", "Std"),
            **summary("EvalEpLen", parent_test.lengths, "Mean"),
            "EvalPopRank": float(beaten.mean()) / len(offspring.returns) if len(beaten) else None,
            "EvalEpCount": len(parent_test.returns),
            "ObCount": brood.observed_steps,
            "EpisodesThisIter": len(offspring.returns),
            "EpisodesSoFar": self.episodes,
            "TimestepsThisIter": steps,
            "TimestepsComputed": self.offspring_steps,
            "TimestepsSoFar": self.steps,
            "TimestepsPerSecondThisIter": steps / training_seconds,
            "TimeElapsedThisIter": training_seconds,
            "TimeElapsedThisIterTotal": total_seconds,
            "TimeElapsed": self.training_seconds,
            "TimeElapsedTotal": self.total_seconds,
        }

    def state(self) -> State:
        totals = {name: getattr(self, name) for name in _TOTALS}
        return {"totals": totals, "clock": [self.training_seconds, self.total_seconds]}

    def restore(self, state: State) -> None:
        for name in _TOTALS:
            setattr(self, name, state["totals"][name])
        self.training_seconds, self.total_seconds = state["clock"]


_STATISTICS: dict[str, Callable[[np.ndarray], np.floating]] = {
    "Max": np.max,
    "Mean": np.mean,
    "Median": np.median,
    "Std": np.std,
}


def summary(prefix: str, values: np.ndarray, *statistics: str) -> Metrics:
    """Columns such as `EpRewMean`. With no values they are None, where upstream logs NaN."""
    return {
        prefix + name: float(_STATISTICS[name](values)) if len(values) else None
        for name in statistics
    }


def squared_length(vector: np.ndarray) -> float:
    # Not a BLAS dot product, whose order of summation changes with its threads.
    return float(np.square(vector).sum(dtype=np.float64))
