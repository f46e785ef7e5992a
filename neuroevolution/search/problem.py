"""What a search is run on: a network, an environment, and the evaluator that plays them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from math import isfinite, nan

from rlrepro.core.algorithm import Context
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.core.seeds import episode_seeds
from rlrepro.errors import RunError
from rlrepro.gym_tf import registry
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.journal import EpisodeJournal
from rlrepro.neuroevolution.evaluators.select import make_evaluator
from rlrepro.neuroevolution.genomes.models import build_model
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.neuroevolution.search.generation import Generation
from rlrepro.neuroevolution.search.novelty import Archive
from rlrepro.neuroevolution.search.observations import ObservationStatistics
from rlrepro.neuroevolution.search.reference import reference_batch
from rlrepro.neuroevolution.search.settings import EvaluatorSettings


class Problem:
    """`parents` is how many genomes a generation mutates, whose weights are worth keeping."""

    def __init__(
        self,
        settings: EvaluatorSettings,
        context: Context,
        recording: Recording = Recording(),
        parents: int = 0,
        normalised: bool = False,
    ) -> None:
        env, info = context.env, registry.describe(context.env)
        settings.check(env, info, None)
        noise_table()  # drawn, or found wanting, before any worker needs it
        self._context, self._recording = context, recording
        self.genome_spec = build_model(settings, info.observation, info.action)
        architecture = self.genome_spec.architecture
        self.num_params = architecture.num_params
        shape = info.observation.shape
        self.fresh_statistics = ObservationStatistics.fresh(shape) if normalised else None
        self._statistics: ObservationStatistics | None = None
        batch = reference_batch(env, context.seed) if architecture.needs_reference_batch else None
        self._policy_spec = PolicySpec(
            architecture, env, info.observation, info.action, reference_batch=batch
        )
        first = self.policy_spec(self.fresh_statistics)
        spec = EvaluatorSpec(self.genome_spec, first, recording, parents)
        self._journal = EpisodeJournal(context.journal)
        self.clock = self._journal.clock
        workers = min(context.workers, settings.population)
        self.evaluator = make_evaluator(replace(context, workers=workers), spec)

    def policy_spec(self, statistics: ObservationStatistics | None = None) -> PolicySpec:
        """The same object for as long as the statistics are, so that workers keep their copy."""
        if statistics and statistics is not self._statistics:
            self._statistics = statistics
            self._policy_spec = replace(self._policy_spec, normaliser=statistics.normaliser())
        return self._policy_spec

    def evaluate(
        self, generation: Generation, offspring: Sequence[Candidate], archive: Archive | None = None
    ) -> None:
        """Plays the offspring's training episodes, and adds them to their generation."""
        jobs, earlier = generation.jobs_for(offspring), generation.outcomes
        generation.add(jobs, *self.play("offspring", jobs, generation.broadcast, archive, earlier))

    def trials(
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
        outcomes, _ = self.play(phase, jobs, broadcast, whole_behaviours=whole_behaviours)
        return [outcomes[k * episodes : (k + 1) * episodes] for k in range(len(candidates))]

    def play(
        self,
        phase: str,
        jobs: Sequence[Job],
        broadcast: Broadcast,
        archive: Archive | None = None,
        earlier: Sequence[Outcome] = (),
        *,
        whole_behaviours: bool = False,
    ) -> tuple[list[Outcome], list[float]]:
        """Each job's outcome and novelty. The progress shown counts the `earlier` episodes too."""
        if not jobs:
            return [], []
        results = self._journal.begin(phase, jobs, broadcast)
        left = [position for position in range(len(jobs)) if position not in results]
        total, steps = len(earlier) + len(jobs), sum(outcome.length for outcome in earlier)
        steps += sum(outcome.length for outcome, _ in results.values())
        self._context.progress(phase, len(earlier) + len(results), total, steps)
        with closing(self.evaluator.arrivals([jobs[k] for k in left], broadcast)) as arrivals:
            try:
                for positions, outcomes in arrivals if left else ():
                    fresh = {
                        left[k]: self._measured(phase, outcome, archive, whole_behaviours)
                        for k, outcome in zip(positions, outcomes, strict=True)
                    }
                    self._journal.add(fresh)
                    results |= fresh
                    steps += sum(outcome.length for outcome in outcomes)
                    self._context.progress(phase, len(earlier) + len(results), total, steps)
            except BaseException:
                self._journal.write()
                raise
        self._journal.end()
        ordered = [results[position] for position in range(len(jobs))]
        return [outcome for outcome, _ in ordered], [novelty for _, novelty in ordered]

    def _measured(
        self, phase: str, outcome: Outcome, archive: Archive | None, whole_behaviour: bool
    ) -> tuple[Outcome, float]:
        """As soon as it arrives, so that a population's trajectories are never all held."""
        if not isfinite(outcome.score):
            raise RunError(
                f"{self._context.env.id}: one of the {phase} episodes has the return "
                f"{outcome.score}, so the weights were left as they were; check the "
                "environment's rewards, or lower the mutation power"
            )
        novelty = archive.novelty(outcome.behaviour) if archive else nan
        if self._recording.behaviour == "trajectory" and not whole_behaviour:
            outcome = outcome._replace(behaviour=outcome.behaviour[-1].copy())
        return outcome, novelty
