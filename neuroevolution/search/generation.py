"""A generation's training episodes: which are wanted, and how they went."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Job
from rlrepro.neuroevolution.evaluators.recall import Result
from rlrepro.neuroevolution.genomes.genome import Candidate
from rlrepro.neuroevolution.search.novelty import mean_behaviour
from rlrepro.neuroevolution.search.observations import ObservationStatistics
from rlrepro.neuroevolution.search.settings import MOST_EPISODES, PopulationSettings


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


class Generation:
    """Offspring are added until there are `population` of them and they have played `min_steps`.

    `mirrored` offspring come in pairs. Each plays `episodes_each` episodes in a row.
    """

    def __init__(
        self,
        settings: PopulationSettings,
        seed: int,
        broadcast: Broadcast,
        *,
        number: int,
        power: float,
        cutoff: int | None,
        episodes_each: int,
        mirrored: bool,
    ) -> None:
        self.settings, self.cutoff, self.broadcast = settings, cutoff, broadcast
        self.number = number  # from 0
        self.power = power  # σ
        self.rng = generator(seed, "offspring", number)
        self.episodes_each = episodes_each
        self._group = 2 if mirrored else 1  # offspring that are added or left out together
        # An entry for each episode, in the order of their making.
        self.jobs: list[Job] = []
        self.outcomes: list[Outcome] = []  # with final behaviours only
        self.novelty = np.zeros(0)
        self.scores = Scores()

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

    def add(self, jobs: list[Job], results: Sequence[Result]) -> None:
        """Leaves out the last offspring if the earlier ones already meet both minimums."""
        settings, outcomes = self.settings, self.outcomes + [each.outcome for each in results]
        returns, lengths = Scores.of(outcomes)
        size = self._group * self.episodes_each
        so_far = lengths.reshape(-1, size).sum(axis=1).cumsum()
        enough = int(np.searchsorted(so_far, settings.min_steps)) + 1
        kept = slice(max(settings.population // self._group, enough) * size)
        self.jobs, self.outcomes = (self.jobs + jobs)[kept], outcomes[kept]
        self.novelty = np.append(self.novelty, [each.novelty for each in results])[kept]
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
