"""Where a population plays: the model, the environment, the cutoff and the evaluator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np

from rlrepro.core.algorithm import Context
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.core.seeds import episode_seeds
from rlrepro.errors import RunError
from rlrepro.gym_tf import registry
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.select import make_evaluator
from rlrepro.neuroevolution.genomes.models import build_model
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.neuroevolution.search.observations import ObservationStatistics
from rlrepro.neuroevolution.search.reference import reference_batch
from rlrepro.neuroevolution.search.settings import PopulationSettings


class Scores(NamedTuple):
    """Of some episodes."""

    returns: np.ndarray = np.zeros(0)
    lengths: np.ndarray = np.zeros(0, np.int64)

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Scores":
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


@dataclass(frozen=True, eq=False)
class Brood:
    """A generation's training episodes, in the order of their making."""

    broadcast: Broadcast
    jobs: list[Job]
    outcomes: list[Outcome]  # with final behaviours only
    scores: Scores
    novelty: np.ndarray | None = None

    @property
    def observed_steps(self) -> int:
        return sum(o.length for o in self.outcomes if o.observation_sums is not None)

    def added_to(self, statistics: ObservationStatistics | None) -> ObservationStatistics | None:
        for outcome in self.outcomes:
            if statistics and outcome.observation_sums is not None:
                statistics = statistics.plus(outcome.observation_sums, outcome.length)
        return statistics


class Arena:
    def __init__(
        self,
        settings: PopulationSettings,
        context: Context,
        recording: Recording = Recording(),
        parents: int = 0,
    ) -> None:
        info = registry.describe(context.env)
        settings.check(context.env, info, None)
        noise_table()  # drawn, or found wanting, before any worker needs it
        self._settings, self._context, self._recording = settings, context, recording
        self.model = build_model(settings, info.observation, info.action)
        self.cutoff = settings.cutoff
        self.fresh_statistics = None
        if settings.observation_share:
            self.fresh_statistics = ObservationStatistics.fresh(info.observation.shape)
        architecture = self.model.architecture
        self._statistics = self.fresh_statistics
        self._spec = PolicySpec(
            architecture,
            context.env,
            info.observation,
            info.action,
            normaliser=self._statistics.normaliser() if self._statistics else None,
            reference_batch=(
                reference_batch(context.env, context.seed)
                if architecture.needs_reference_batch
                else None
            ),
        )
        task = EvaluatorSpec(self.model, self._spec, recording, parents)
        self.evaluator = make_evaluator(context, task)

    def spec(self, statistics: ObservationStatistics | None) -> PolicySpec:
        """The same object for as long as the statistics are, so that workers keep their copy."""
        if statistics and statistics is not self._statistics:
            self._statistics = statistics
            self._spec = replace(self._spec, normaliser=statistics.normaliser())
        return self._spec

    def play_offspring(
        self,
        generation: int,
        rng: np.random.Generator,
        broadcast: Broadcast,
        breed: Callable[[int], list[Candidate]],
        *,
        least_groups: int,
        group_size: int,
        novelty: Callable[[np.ndarray], float] | None = None,
    ) -> Brood:
        """The shortest run of groups that meets both `least_groups` and the setting `min_steps`.

        A group is a mirrored pair, or an offspring's episodes. `breed(n)` gives a candidate for
        each episode of n groups. `novelty` measures a behaviour as soon as it arrives.
        """

        def digest(outcome: Outcome) -> tuple[Outcome, float]:
            assert novelty
            return self._with_final_behaviour(outcome), novelty(outcome.behaviour)

        jobs: list[Job] = []
        outcomes: list[Outcome] = []
        novelties: list[float] = []
        groups, steps = least_groups, 0
        while groups > 0:
            candidates = breed(groups)
            episodes = self._training_episodes(generation, rng, len(candidates))
            batch = list(map(Job, candidates, episodes))
            played = self._evaluate(
                "offspring", batch, broadcast, digest if novelty else None, (len(jobs), steps)
            )
            jobs += batch
            outcomes += [outcome for outcome, _ in played] if novelty else played
            novelties += [value for _, value in played] if novelty else []
            steps = sum(outcome.length for outcome in outcomes)
            groups = ceil((self._settings.min_steps - steps) / steps * len(jobs) / group_size)

        scores = Scores.of(outcomes)
        so_far = scores.lengths.reshape(-1, group_size).sum(axis=1).cumsum()
        enough = int(np.searchsorted(so_far, self._settings.min_steps)) + 1
        kept = slice(max(least_groups, enough) * group_size)
        return Brood(
            broadcast,
            jobs[kept],
            outcomes[kept],
            Scores(scores.returns[kept], scores.lengths[kept]),
            np.array(novelties[kept]) if novelty else None,
        )

    def play_trials(
        self,
        phase: str,
        work: tuple[int | str, ...],
        broadcast: Broadcast,
        candidates: Sequence[Candidate],
        episodes: int,
        cutoff: int | None,
        *,
        whole_behaviours: bool = False,
    ) -> list[list[Outcome]]:
        """Noise-free episodes for each candidate. `phase` and `work` decide their seeds."""
        seeds = iter(episode_seeds(len(candidates) * episodes, self._context.seed, phase, *work))
        jobs = [
            Job(candidate, Episode(next(seeds), cutoff))
            for candidate in candidates
            for _ in range(episodes)
        ]
        digest = None if whole_behaviours else self._with_final_behaviour
        outcomes = self._evaluate(phase, jobs, broadcast, digest) if jobs else []
        return [outcomes[k * episodes : (k + 1) * episodes] for k in range(len(candidates))]

    def play_test(
        self, work: tuple[int, ...], broadcast: Broadcast, candidate: Candidate
    ) -> list[Outcome]:
        cutoff = self.cutoff if self._settings.cut_test_episodes else None
        episodes = self._settings.test_episodes
        return self.play_trials("test", work, broadcast, [candidate], episodes, cutoff)[0]

    def adapt_cutoff(self, brood: Brood) -> None:
        if self.cutoff and (growth := self._settings.cutoff_growth):
            self.cutoff = growth.next_cutoff(self.cutoff, brood.scores.lengths)

    def _training_episodes(
        self, generation: int, rng: np.random.Generator, count: int
    ) -> list[Episode]:
        settings = self._settings
        frozen = generation >= (settings.observation_generations or generation + 1)
        seeds = rng.integers(2**31, size=count).tolist()
        observed = (rng.random(count) < (0 if frozen else settings.observation_share)).tolist()
        cutoff, noisy = self.cutoff, settings.action_noise > 0
        return [
            Episode(seed, cutoff, noisy, observe)
            for seed, observe in zip(seeds, observed, strict=True)
        ]

    def _evaluate(
        self,
        phase: str,
        jobs: list[Job],
        broadcast: Broadcast,
        digest: Callable[[Outcome], Any] | None,
        earlier: tuple[int, int] = (0, 0),
    ) -> list[Any]:
        def progress(episodes: int, steps: int) -> None:
            total = earlier[0] + len(jobs)
            self._context.progress(phase, earlier[0] + episodes, total, earlier[1] + steps)

        def checked(outcome: Outcome) -> Any:
            if not isfinite(outcome.score):
                raise RunError(
                    f"{self._context.env.id}: one of the {phase} episodes has the return "
                    f"{outcome.score}, so the weights were left as they were; check the "
                    "environment's rewards, or lower mutation_power"
                )
            return digest(outcome) if digest else outcome

        progress(0, 0)
        return self.evaluator.evaluate(jobs, broadcast, progress=progress, digest=checked)

    def _with_final_behaviour(self, outcome: Outcome) -> Outcome:
        if self._recording.behaviour == "final":
            return outcome
        return outcome._replace(behaviour=outcome.behaviour[-1].copy())
