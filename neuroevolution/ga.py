"""The deep GA, random search and GA-NS.

Such et al. 2017, "Deep Neuroevolution", algorithms 1 and 2: https://arxiv.org/abs/1712.06567v3
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.neuroevolution.evaluators.jobs import Broadcast
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, pack, unpack
from rlrepro.neuroevolution.genomes.models import PRESETS
from rlrepro.neuroevolution.genomes.noise import fresh_indices
from rlrepro.neuroevolution.search.clouds import make_cloud
from rlrepro.neuroevolution.search.generation import Generation, Scores
from rlrepro.neuroevolution.search.ledger import Ledger, squared_length, summary
from rlrepro.neuroevolution.search.novelty import Distance, PointArchive
from rlrepro.neuroevolution.search.observations import restored_statistics, statistics_state
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.neuroevolution.search.settings import (
    MutationSettings,
    PopulationSettings,
)
from rlrepro.neuroevolution.search.warm_start import loaded_statistics
from rlrepro.schema import Batch, BatchOrZero, Fraction, Repeats

Member = TypeVar("Member")


class SelectionSettings(PopulationSettings):
    """Of the GA and of random search."""

    parents: BatchOrZero
    """T: how many of a generation's best the next one mutates."""
    elites: BatchOrZero = 0
    """Parents that compete again with their old scores, as in Uber's CPU program."""
    episodes_per_offspring: Repeats = 1
    """Their mean return is the offspring's fitness."""
    validation_candidates: BatchOrZero = 10
    """The old elite and the best offspring, which play for the elite's place: 2 or more. At 0, the
    best training score takes it."""
    validation_episodes: Repeats = 30
    """For each of those candidates."""
    load_population: str | None = None
    """A GA's run folder, Uber's `snapshot.pkl` or a genome file, whose best become the first
    parents."""

    @field_validator("parents")
    @classmethod
    def _fits_the_population(cls, parents: int, info: ValidationInfo) -> int:
        if parents > (population := info.data.get("population", parents)):
            raise ValueError(
                f"the population of {population} is smaller than its {parents} parents; "
                "lower this, or raise the population"
            )
        return parents

    @field_validator("elites")
    @classmethod
    def _fits_the_parents(cls, elites: int, info: ValidationInfo) -> int:
        if elites > max(info.data.get("parents", elites), 1):
            raise ValueError("there cannot be more elites than parents; lower this")
        return elites

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        if PRESETS[self.model].init == "glorot_uniform":
            raise InputError(f"model: {self.model} has no genome; use GAAtariPolicy or Model")
        if self.validation_candidates == 1:
            raise InputError(
                "validation_candidates: is 1, but the old elite is always one of them, so it would "
                "never be replaced; use 2 or more, or 0 to let the best training score decide"
            )
        if self.load_population and not self.parents:
            raise InputError("load_population: there are no parents to load; remove it")
        super().check(env, info, steps)

    def episodes(self) -> dict[str, int]:
        candidates = min(self.validation_candidates, self.population)
        return {
            "population × episodes_per_offspring": self.population * self.episodes_per_offspring,
            "validation_candidates × validation_episodes": candidates * self.validation_episodes,
        }

    def input_files(self) -> dict[str, str]:
        return {"load_population": self.load_population} if self.load_population else {}


class GASettings(SelectionSettings, MutationSettings):
    """Selection, and a σ to mutate the selected by."""


class RandomSearchSettings(SelectionSettings):
    parents: BatchOrZero = 0
    """Always 0: every offspring is a fresh network."""

    @field_validator("parents")
    @classmethod
    def _has_none(cls, parents: int) -> int:
        if parents:
            raise ValueError("random search has no parents; set this to 0, or use the algorithm ga")
        return parents


class NoveltyGASettings(GASettings):
    parents: Batch
    """T: how many of a generation's most novel the next one mutates."""
    elites: BatchOrZero = 1
    """The most novel parents, which compete again. Their novelty is measured anew."""
    validation_candidates: BatchOrZero = 0
    """As in the GA, but the elite is only reported."""
    neighbours: Batch = 25
    """k: novelty is the mean distance to this many nearest behaviours."""
    archive_probability: Fraction = 0.01
    """p: the chance that an offspring's behaviour enters the archive."""
    distance: Distance = "squared"
    """Between two behaviours: `euclidean`, or its square as in the paper."""

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        distances = 16 * self.population * min(self.neighbours, self.population)
        return super().memory_bytes(env, info, workers, steps) | {
            "population × neighbours": distances
        }


@dataclass(frozen=True)
class Individual:
    candidate: Candidate
    fitness: float = field(compare=False)
    behaviour: np.ndarray = field(compare=False)

    def settled(self) -> "Individual":
        """With its whole chain in one genome, which its own offspring will share."""
        return replace(self, candidate=Candidate(self.candidate.genome()))


class Validation(NamedTuple):
    contenders: list[Individual]  # none if the settings ask for no validation
    means: np.ndarray
    steps: int


class Contest(NamedTuple):
    pool: list[Individual]  # any parents that compete again, and then the offspring
    ranked: list[Individual]  # the pool, by fitness
    validation: Validation
    elite: Individual


def best_first(members: Sequence[Member], values: np.ndarray) -> list[Member]:
    """Ties keep their order."""
    return [members[k] for k in np.argsort(-values, kind="stable")]


def contenders(ranked: Sequence[Member], elite: Member | None, count: int) -> list[Member]:
    """For the elite's place: the old elite, if there is one, and then the fittest."""
    if elite is not None:
        ranked = [elite, *(member for member in ranked if member != elite)]
    return list(ranked[:count])


def contest(
    settings: SelectionSettings,
    survivors: list[Individual],
    elite: Individual | None,
    offspring: list[Individual],
    validate: Callable[[list[Individual]], Validation],
) -> Contest:
    """Ranks a generation, and chooses its elite."""
    pool = [*(survivors[: settings.elites] if elite else []), *offspring]
    ranked = best_first(pool, np.array([individual.fitness for individual in pool]))
    validation = validate(contenders(ranked, elite, settings.validation_candidates))
    if validation.contenders:
        elite = validation.contenders[validation.means.argmax()]
    elif not (elite and settings.elites and elite.fitness >= ranked[0].fitness):
        elite = ranked[0]
    return Contest(pool, ranked, validation, elite)


def truncated(ranked: Sequence[Member], elite: Member, count: int) -> list[Member]:
    """The fittest. An elite that is not among them comes first, and pushes out the last."""
    fittest = list(ranked[:count])
    return fittest if elite in fittest else [elite, *fittest][: len(fittest)]


class GeneticAlgorithm:
    """Algorithm 1: mutation, truncation selection, and an elite that is chosen by validation."""

    settings_type: ClassVar[type[AlgorithmSettings]] = GASettings

    def __init__(self, settings: SelectionSettings, context: Context) -> None:
        self._settings, self._seed = settings, context.seed
        self._problem = Problem(settings, context, parents=settings.parents)
        self._ledger = Ledger(settings, context.seed, self._problem.clock)
        self._statistics = self._problem.fresh_statistics
        self._survivors: list[Individual] = []  # the best first
        self._elite: Individual | None = None
        self._elite_test = Scores()
        self._best: dict[str, float | None] = {}  # the scores of the elite that validated best
        self._validation_steps = 0

    def step(self) -> Metrics:
        each, old_test = self._settings.episodes_per_offspring, self._elite_test
        generation = self._generation = self._ledger.open(self._broadcast(), episodes_each=each)
        while count := generation.missing():
            offspring = self._ask(generation.rng, count, generation.power)
            jobs = generation.jobs_for(offspring)
            results = self._problem.evaluate(jobs, generation.broadcast, generation.outcomes)
            generation.add(jobs, results)
        validation, selection_columns = self._tell(generation)
        self._elite_test = self._test(generation)
        columns = self._ledger.close(generation, old_test, validation.steps)
        return columns | selection_columns | self._elite_columns(validation)

    def _ask(self, rng: np.random.Generator, count: int, power: float) -> list[Candidate]:
        """Each a uniformly chosen parent plus σ · ε or, while there are none, a fresh network."""
        parents = [each.candidate.genome() for each in self._survivors[: self._settings.parents]]
        indices = fresh_indices(rng, count, self._problem.num_params)
        if not parents:
            return [Candidate(Genome(index)) for index in indices]
        chosen = rng.integers(len(parents), size=count).tolist()
        return [
            Candidate(parents[number], (index, power))
            for number, index in zip(chosen, indices, strict=True)
        ]

    def _tell(self, generation: Generation) -> tuple[Validation, Metrics]:
        """Chooses the elite, and then the next generation's parents."""
        self._statistics = generation.added_to(self._statistics)
        played = generation.offspring, generation.fitness.tolist(), generation.behaviours
        offspring, validate = list(map(Individual, *played)), partial(self._validate, generation)
        result = contest(self._settings, self._survivors, self._elite, offspring, validate)
        survivors, columns = self._select(result, generation)
        self._elite, *self._survivors = map(Individual.settled, [result.elite, *survivors])
        if self._settings.parents:
            fitness = np.array([individual.fitness for individual in result.pool])
            columns |= summary("EpRew", fitness, "Max", "Mean", "Std")
        return result.validation, columns

    def _validate(self, generation: Generation, candidates: list[Individual]) -> Validation:
        played = self._problem.trials(
            "validation",
            (generation.number,),
            self._broadcast(),
            [individual.candidate for individual in candidates],
            self._settings.validation_episodes,
            generation.cutoff,
        )
        scores = [Scores.of(outcomes) for outcomes in played]
        means = np.array([score.mean for score in scores])
        return Validation(candidates, means, sum(score.steps for score in scores))

    def _select(self, result: Contest, generation: Generation) -> tuple[list[Individual], Metrics]:
        """The survivors, and any columns that their choice adds to the log."""
        count = max(self._settings.parents, self._settings.elites)
        return truncated(result.ranked, result.elite, count), {}

    def _test(self, generation: Generation) -> Scores:
        assert self._elite
        settings, work = self._settings, (generation.number,)
        episodes, cutoff = settings.test_episodes, settings.test_cutoff(generation.cutoff)
        [outcomes] = self._problem.trials(
            "test", work, self._broadcast(), [self._elite.candidate], episodes, cutoff
        )
        return Scores.of(outcomes)

    def _broadcast(self) -> Broadcast:
        return Broadcast(self._problem.policy_spec(self._statistics))

    def _elite_columns(self, validation: Validation) -> Metrics:
        assert self._elite
        (candidates, means, steps), test = validation, self._elite_test
        self._validation_steps += steps
        # The score chooses best.h5. Where there is validation, test episodes choose nothing.
        score, columns = self._elite.fitness if test.mean is None else test.mean, {}
        if candidates:
            score = float(means.max())
            if (record := self._best.get("BestValidationRewMean")) is None or score >= record:
                self._best = {"BestValidationRewMean": score, "BestTestRewMean": test.mean}
            columns = {
                "TruncatedPopulationRewMean": float(np.mean([each.fitness for each in candidates])),
                "TruncatedPopulationValidationRewMean": float(means.mean()),
                "TruncatedPopulationEliteValidationRewMean": score,
                "TruncatedPopulationEliteIndex": int(means.argmax()),
            }
        return columns | {
            "score": score,
            "NumSelectedIndividuals": self._settings.parents,
            "TruncatedPopulationEliteSeeds": self._elite.candidate.genome().seeds(),
            "TruncatedPopulationEliteTestRewMean": test.mean,
            "TruncatedPopulationEliteTestEpCount": len(test.returns),
            "TruncatedPopulationEliteTestEpLenSum": test.steps,
            "ValidationTimestepsThisIter": steps,
            "ValidationTimestepsSoFar": self._validation_steps,
            "Norm": squared_length(self.policy().theta),
            **self._best,
        }

    @property
    def steps(self) -> int:
        return self._ledger.steps

    def policy(self) -> Policy:
        """The elite; before the first generation, the first parent or a random genome."""
        if leader := self._elite or next(iter(self._survivors), None):
            candidate = leader.candidate
        else:
            [candidate] = self._ask(generator(self._seed, "offspring", 0), 1, 0.0)
        return Policy(self._problem.policy_spec(self._statistics), self._problem.weights(candidate))

    def cloud(self) -> Cloud:
        elite = self._elite
        assert elite, "a cloud exists only after a step"
        spec, genome = self._problem.genome_spec, elite.candidate.genome()
        return make_cloud(spec, self._generation, elite.fitness, elite.behaviour, genome)

    def start_from(self, key: str, start: Start) -> None:
        """The file's best T become the parents, and there is no elite yet."""
        if not start.population:
            raise InputError(
                f"{key}: {start.path} holds no genomes; name a GA's run folder, its snapshot.pkl "
                "or a genome file"
            )
        architecture = self._problem.genome_spec.architecture
        if start.policy and start.policy.spec.architecture != architecture:
            raise InputError(f"{key}: {start.path} evolved another network; give the same model")
        self._statistics = loaded_statistics(key, start, self._statistics)
        self._survivors = [
            Individual(Candidate(genome), -np.inf, np.zeros(0))
            for genome in start.population[: self._settings.parents]
        ]

    def state(self) -> State:
        everyone = self._survivors + ([self._elite] if self._elite else [])
        return self._ledger.state() | {
            "genomes": pack([individual.candidate.genome() for individual in everyone]),
            "fitness": np.array([individual.fitness for individual in everyone], np.float64),
            "behaviours": np.array([individual.behaviour for individual in everyone]),
            "elite_test": self._elite_test._asdict(),
            "best": dict(self._best),
            "validation_steps": self._validation_steps,
            "observations": statistics_state(self._statistics),
        }

    def restore(self, state: State) -> None:
        self._ledger.restore(state)
        candidates = map(Candidate, unpack(state["genomes"]))
        self._survivors = list(
            map(Individual, candidates, state["fitness"].tolist(), state["behaviours"])
        )
        self._elite = self._survivors.pop() if self._ledger.generations else None
        self._elite_test = Scores(**state["elite_test"])
        self._best = dict(state["best"])
        self._validation_steps = state["validation_steps"]
        self._statistics = restored_statistics(state["observations"])

    def close(self) -> None:
        self._problem.close()


class RandomSearch(GeneticAlgorithm):
    """The GA with no parents: every offspring is a fresh network."""

    settings_type = RandomSearchSettings


class NoveltyGA(GeneticAlgorithm):
    """Algorithm 2: parents are chosen by novelty alone. The elite, by reward, is only reported."""

    settings_type = NoveltyGASettings

    def __init__(self, settings: NoveltyGASettings, context: Context) -> None:
        super().__init__(settings, context)
        self._archive = PointArchive(
            settings.neighbours, settings.distance, settings.archive_probability
        )

    def _select(self, result: Contest, generation: Generation) -> tuple[list[Individual], Metrics]:
        points = np.array([individual.behaviour.ravel() for individual in result.pool])
        novelty = self._archive.novelty(points)
        lottery = generator(self._seed, "archive", generation.number)
        self._archive.admit(points[-len(generation.offspring) :], lottery)
        columns = summary("Novelty", novelty, "Max", "Mean")
        columns["ArchiveSize"] = len(self._archive.points)
        return best_first(result.pool, novelty)[: self._settings.parents], columns

    def state(self) -> State:
        return super().state() | {"archive": self._archive.points}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._archive.points = state["archive"]


def population_of(state: State) -> tuple[Genome, ...]:
    """The parents in a checkpoint, best first. Other algorithms' checkpoints have none."""
    return tuple(dict.fromkeys(unpack(state["genomes"]))) if "genomes" in state else ()
