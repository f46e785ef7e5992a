"""A generation's training episodes, and the totals of all generations so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from rlrepro.core.algorithm import State
from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate, Job
from rlrepro.neuroevolution.search.novelty import mean_behaviour
from rlrepro.neuroevolution.search.observations import ObservationStatistics
from rlrepro.neuroevolution.search.settings import MOST_EPISODES, PopulationSettings

_COUNTS = ("generations", "steps", "episodes", "offspring_steps")


class Scores(NamedTuple):
    """Of some episodes."""

    returns: np.ndarray = np.zeros(0)
    lengths: np.ndarray = np.zeros(0, np.int64)

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        return cls(
            np.array([outcome.score for outcome in outcomes], np.float64),
            np.array([outcome.length for outcome in outcomes], np.int64),
        )

    @property
    def mean(self) -> float | None:
        return float(self.returns.mean()) if len(self.returns) else None

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())


@dataclass
class Totals:
    generations: int = 0
    steps: int = 0  # against the budget
    episodes: int = 0
    offspring_steps: int = 0
    training_seconds: float = 0.0
    total_seconds: float = 0.0  # with the test episodes

    def add(self, generation: "Generation") -> None:
        offspring, test = generation.scores, generation.parent_test
        self.generations += 1
        self.steps += generation.steps + (test.steps if generation.settings.count_test_steps else 0)
        self.episodes += len(offspring.returns) + len(test.returns)
        self.offspring_steps += offspring.steps
        self.training_seconds += generation.training_seconds
        self.total_seconds += generation.total_seconds

    def state(self) -> State:
        counts = {name: getattr(self, name) for name in _COUNTS}
        return {"totals": counts, "clock": [self.training_seconds, self.total_seconds]}

    @classmethod
    def restored(cls, state: State) -> Self:
        training, total = state["clock"]
        return cls(**state["totals"], training_seconds=training, total_seconds=total)


class Generation:
    """Offspring are added until there are `population` of them and they have played `min_steps`.

    `mirrored` offspring come in pairs. Each plays `episodes_each` episodes in a row.
    """

    def __init__(
        self,
        settings: PopulationSettings,
        seed: int,
        totals: Totals,
        cutoff: int | None,
        broadcast: Broadcast,
        parent_test: Scores,
        *,
        episodes_each: int = 1,
        mirrored: bool = False,
    ) -> None:
        self.settings, self.cutoff, self.broadcast = settings, cutoff, broadcast
        self.number = totals.generations  # from 0
        self.power = settings.power_at(self.number, totals.steps)  # σ
        self.rng = generator(seed, "offspring", self.number)
        self.parent_test = parent_test  # of the elite or centre that the generation began with
        self.episodes_each = episodes_each
        self._group = 2 if mirrored else 1  # offspring that are added or left out together
        # An entry for each episode, in the order of their making.
        self.jobs: list[Job] = []
        self.outcomes: list[Outcome] = []  # with final behaviours only
        self.novelty = np.zeros(0)  # NaN where there is no archive to measure it against
        self.scores = Scores()
        self.validation_steps = 0
        self.training_seconds = self.total_seconds = 0.0  # without and with the test episodes

    def missing(self) -> int:
        """How many more offspring to ask for, going by the lengths of the episodes so far."""
        if not self.jobs:
            return self.settings.population
        wanted, steps = self.settings.min_steps, self.scores.steps
        episodes = (wanted - steps) / steps * len(self.jobs)
        if len(self.jobs) + episodes > MOST_EPISODES:
            raise InputError(
                f"min_steps: is {wanted:,}, which takes more than {MOST_EPISODES:,} episodes of "
                f"{steps / len(self.jobs):.0f} steps in one generation; lower it"
            )
        return max(ceil(episodes / (self._group * self.episodes_each)), 0) * self._group

    def jobs_for(self, offspring: Sequence[Candidate]) -> list[Job]:
        settings = self.settings
        candidates = [child for child in offspring for _ in range(self.episodes_each)]
        frozen = self.number >= (settings.observation_generations or self.number + 1)
        seeds = self.rng.integers(2**31, size=len(candidates)).tolist()
        observed = self.rng.random(len(candidates)) < (0 if frozen else settings.observation_share)
        noisy = settings.action_noise > 0
        return [
            Job(candidate, Episode(seed, self.cutoff, noisy, observe))
            for candidate, seed, observe in zip(candidates, seeds, observed.tolist(), strict=True)
        ]

    def add(self, jobs: list[Job], outcomes: Sequence[Outcome], novelty: Sequence[float]) -> None:
        """Leaves out the last offspring if the earlier ones already meet both minimums."""
        settings, outcomes = self.settings, [*self.outcomes, *outcomes]
        returns, lengths = Scores.of(outcomes)
        size = self._group * self.episodes_each
        so_far = lengths.reshape(-1, size).sum(axis=1).cumsum()
        enough = int(np.searchsorted(so_far, settings.min_steps)) + 1
        kept = slice(max(settings.population // self._group, enough) * size)
        self.jobs, self.outcomes = (self.jobs + jobs)[kept], outcomes[kept]
        self.novelty = np.append(self.novelty, novelty)[kept]
        self.scores = Scores(returns[kept], lengths[kept])

    @property
    def offspring(self) -> list[Candidate]:
        return [job.candidate for job in self.jobs[:: self.episodes_each]]

    @property
    def fitness(self) -> np.ndarray:
        """Of each offspring: the mean return of its episodes."""
        return self.scores.returns.reshape(-1, self.episodes_each).mean(axis=1)

    @property
    def behaviours(self) -> list[np.ndarray]:
        """Of each offspring: the mean over its episodes."""
        finals, each = [outcome.behaviour for outcome in self.outcomes], self.episodes_each
        return [mean_behaviour(finals[k : k + each]) for k in range(0, len(finals), each)]

    @property
    def steps(self) -> int:
        return self.scores.steps + self.validation_steps

    @property
    def observed_steps(self) -> int:
        return sum(o.length for o in self.outcomes if o.observation_sums is not None)

    def added_to(self, statistics: ObservationStatistics | None) -> ObservationStatistics | None:
        for outcome in self.outcomes:
            if statistics and outcome.observation_sums is not None:
                statistics = statistics.plus(outcome.observation_sums, outcome.length)
        return statistics

    def next_cutoff(self) -> int | None:
        if self.cutoff and (growth := self.settings.cutoff_growth):
            return growth.next_cutoff(self.cutoff, self.scores.lengths)
        return self.cutoff
