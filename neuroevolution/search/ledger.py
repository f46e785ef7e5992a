"""The totals of a search so far, and the log's columns that upstream's algorithms share."""

from collections.abc import Callable

import numpy as np

from rlrepro.core.algorithm import Metrics, State
from rlrepro.neuroevolution.evaluators.jobs import Broadcast
from rlrepro.neuroevolution.search.generation import Generation, Scores
from rlrepro.neuroevolution.search.settings import PopulationSettings

_COUNTS = ("generations", "steps", "episodes", "offspring_steps")


class Ledger:
    """Opens and closes each generation. `clock` gives seconds, without and with test episodes."""

    def __init__(
        self, settings: PopulationSettings, seed: int, clock: Callable[[], np.ndarray]
    ) -> None:
        self._settings, self._seed, self._clock = settings, seed, clock
        self.generations = self.episodes = self.offspring_steps = 0
        self.steps = 0  # against the budget
        self._seconds = np.zeros(2)
        self._cutoff = settings.cutoff

    def open(
        self, broadcast: Broadcast, *, episodes_each: int = 1, mirrored: bool = False
    ) -> Generation:
        self._opened = self._clock()
        return Generation(
            self._settings,
            self._seed,
            broadcast,
            number=self.generations,
            power=self._settings.power_at(self.generations, self.steps),
            cutoff=self._cutoff,
            episodes_each=episodes_each,
            mirrored=mirrored,
        )

    def close(self, generation: Generation, test: Scores, validation_steps: int = 0) -> Metrics:
        """`test` is of the elite or the centre that the generation began with."""
        offspring, seconds = generation.scores, self._clock() - self._opened
        steps = offspring.steps + validation_steps
        self.generations += 1
        self.steps += steps + (test.steps if self._settings.count_test_steps else 0)
        self.episodes += len(offspring.returns) + len(test.returns)
        self.offspring_steps += offspring.steps
        self._seconds = self._seconds + seconds
        self._cutoff = generation.next_cutoff()

        beaten = np.searchsorted(np.sort(offspring.returns), test.returns)
        return {
            "Iteration": self.generations,
            "MutationPower": generation.power,
            "TimestepLimitPerEpisode": generation.cutoff,
            **summary("PopulationEpRew", offspring.returns, "Max", "Mean", "Median"),
            "PopulationEpCount": len(offspring.returns),
            "PopulationTimesteps": offspring.steps,
            **summary("EpRew", offspring.returns, "Max", "Mean", "Std"),
            **summary("EpLen", offspring.lengths, "Mean"),
            **summary("EvalEpRew", test.returns, "Mean", "Median", "Std"),
            **summary("EvalEpLen", test.lengths, "Mean"),
            "EvalPopRank": float(beaten.mean()) / len(offspring.returns) if len(beaten) else None,
            "EvalEpCount": len(test.returns),
            "ObCount": generation.observed_steps,
            "EpisodesThisIter": len(offspring.returns),
            "EpisodesSoFar": self.episodes,
            "TimestepsThisIter": steps,
            "TimestepsComputed": self.offspring_steps,
            "TimestepsSoFar": self.steps,
            "TimestepsPerSecondThisIter": steps / float(seconds[0]),
            "TimeElapsedThisIter": float(seconds[0]),
            "TimeElapsedThisIterTotal": float(seconds[1]),
            "TimeElapsed": float(self._seconds[0]),
            "TimeElapsedTotal": float(self._seconds[1]),
        }

    def state(self) -> State:
        counts = {name: getattr(self, name) for name in _COUNTS}
        return {"totals": counts, "clock": self._seconds.tolist(), "cutoff": self._cutoff}

    def restore(self, state: State) -> None:
        for name in _COUNTS:
            setattr(self, name, state["totals"][name])
        self._seconds, self._cutoff = np.array(state["clock"], np.float64), state["cutoff"]


def summary(prefix: str, values: np.ndarray, *statistics: str) -> Metrics:
    """Columns such as `EpRewMean`. With no values they are None, where upstream logs NaN."""
    return {
        prefix + name: float(getattr(np, name.lower())(values)) if len(values) else None
        for name in statistics
    }


def squared_length(vector: np.ndarray) -> float:
    # Not a BLAS dot product, whose order of summation changes with its threads.
    return float(np.square(vector).sum(dtype=np.float64))
