"""What a search is run on: a network, an environment, and the evaluator that plays them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from math import isfinite, nan

import numpy as np

from rlrepro.core.algorithm import Context
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.core.seeds import episode_seeds
from rlrepro.errors import RunError
from rlrepro.gym_tf import registry
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.recall import Recall, Result
from rlrepro.neuroevolution.evaluators.select import make_evaluator
from rlrepro.neuroevolution.genomes.genome import Candidate
from rlrepro.neuroevolution.genomes.models import build_model
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.neuroevolution.search.observations import ObservationStatistics
from rlrepro.neuroevolution.search.reference import reference_batch
from rlrepro.neuroevolution.search.settings import EvaluatorSettings


class Problem:
    """Jobs in, their results out in the same order, wherever and whenever they were played.

    `parents` is how many genomes a generation mutates, whose weights are worth keeping.
    `novelty` measures each offspring's behaviour as it arrives, so that a population's
    trajectories are never all held.
    """

    def __init__(
        self,
        settings: EvaluatorSettings,
        context: Context,
        *,
        parents: int = 0,
        recording: Recording = Recording(),
        novelty: Callable[[np.ndarray], float] = lambda behaviour: nan,
    ) -> None:
        env, info = context.env, registry.describe(context.env)
        noise_table()  # drawn, or found wanting, before any worker needs it
        self._context, self._recording, self._novelty = context, recording, novelty
        self.genome_spec = build_model(settings, info.observation, info.action)
        architecture = self.genome_spec.architecture
        self.num_params = architecture.num_params
        shape = info.observation.shape
        self.fresh_statistics = ObservationStatistics.fresh(shape) if settings.normalises else None
        self._statistics: ObservationStatistics | None = None
        batch = reference_batch(env, context.seed) if architecture.needs_reference_batch else None
        self._policy_spec = PolicySpec(
            architecture, env, info.observation, info.action, reference_batch=batch
        )
        first = self.policy_spec(self.fresh_statistics)
        spec = EvaluatorSpec(self.genome_spec, first, recording, parents)
        self._recall = Recall(context.journal)
        self._test_seconds = 0.0
        workers = min(context.workers, settings.population)
        self.evaluator = make_evaluator(replace(context, workers=workers), spec)

    def policy_spec(self, statistics: ObservationStatistics | None = None) -> PolicySpec:
        """The same object for as long as the statistics are, so that workers keep their copy."""
        if statistics and statistics is not self._statistics:
            self._statistics = statistics
            self._policy_spec = replace(self._policy_spec, normaliser=statistics.normaliser())
        return self._policy_spec

    def weights(self, candidate: Candidate) -> np.ndarray:
        return self.evaluator.decoder.weights(candidate)

    def clock(self) -> np.ndarray:
        """Seconds, without and with those that test episodes took."""
        return self._recall.clock() - np.array([self._test_seconds, 0])

    def close(self) -> None:
        self.evaluator.close()

    def evaluate(
        self, jobs: Sequence[Job], broadcast: Broadcast, earlier: Sequence[Outcome] = ()
    ) -> list[Result]:
        """Offspring's training episodes. The progress shown counts the `earlier` ones too."""
        return self._play("offspring", jobs, broadcast, earlier)

    def trials(
        self,
        phase: str,
        work: tuple[int | str, ...],
        broadcast: Broadcast,
        candidates: Sequence[Candidate],
        episodes: int,
        cutoff: int | None,
    ) -> list[list[Outcome]]:
        """Noise-free episodes for each candidate. `phase` and `work` decide their seeds."""
        seeds = iter(episode_seeds(len(candidates) * episodes, self._context.seed, phase, *work))
        jobs = [
            Job(candidate, Episode(next(seeds), cutoff))
            for candidate in candidates
            for _ in range(episodes)
        ]
        began = self._recall.clock()
        outcomes = [result.outcome for result in self._play(phase, jobs, broadcast)]
        if phase == "test":
            self._test_seconds += self._recall.clock() - began
        return [outcomes[k * episodes : (k + 1) * episodes] for k in range(len(candidates))]

    def _play(
        self, phase: str, jobs: Sequence[Job], broadcast: Broadcast, earlier: Sequence[Outcome] = ()
    ) -> list[Result]:
        if not jobs:
            return []
        results = self._recall.begin(phase, jobs, broadcast)
        left = [position for position in range(len(jobs)) if position not in results]
        total, steps = len(earlier) + len(jobs), sum(outcome.length for outcome in earlier)
        steps += sum(outcome.length for outcome, _ in results.values())
        self._context.progress(phase, len(earlier) + len(results), total, steps)
        with closing(self.evaluator.arrivals([jobs[k] for k in left], broadcast)) as arrivals:
            try:
                for positions, outcomes in arrivals if left else ():
                    fresh = {
                        left[k]: self._measured(phase, outcome)
                        for k, outcome in zip(positions, outcomes, strict=True)
                    }
                    self._recall.add(fresh)
                    results |= fresh
                    steps += sum(outcome.length for outcome in outcomes)
                    self._context.progress(phase, len(earlier) + len(results), total, steps)
            except BaseException:
                self._recall.write()
                raise
        self._recall.end()
        return [results[position] for position in range(len(jobs))]

    def _measured(self, phase: str, outcome: Outcome) -> Result:
        if not isfinite(outcome.score):
            raise RunError(
                f"{self._context.env.id}: one of the {phase} episodes has the return "
                f"{outcome.score}, so the weights were left as they were; check the "
                "environment's rewards, or lower the mutation power"
            )
        novelty = self._novelty(outcome.behaviour) if phase == "offspring" else nan
        # Only the episodes that are played for their behaviour keep a whole trajectory.
        if self._recording.behaviour == "trajectory" and phase != "behaviour":
            outcome = outcome._replace(behaviour=outcome.behaviour[-1].copy())
        return Result(outcome, novelty)
