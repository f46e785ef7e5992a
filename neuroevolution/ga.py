"""The deep GA, random search and GA-NS.

Such et al. 2017, "Deep Neuroevolution", algorithms 1 and 2: https://arxiv.org/abs/1712.06567v3
"""

import logging
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate
from rlrepro.neuroevolution.genomes.genome import Genome, pack, unpack
from rlrepro.neuroevolution.genomes.models import PRESETS
from rlrepro.neuroevolution.genomes.noise import fresh_indices
from rlrepro.neuroevolution.search.clouds import make_cloud
from rlrepro.neuroevolution.search.columns import shared_columns, squared_length, summary
from rlrepro.neuroevolution.search.generation import Generation, Scores, Totals
from rlrepro.neuroevolution.search.novelty import Distance, PointArchive
from rlrepro.neuroevolution.search.observations import restored_statistics, statistics_state
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.neuroevolution.search.settings import (
    EPISODE_BYTES,
    MOST_EPISODES,
    PopulationSettings,
    Positive,
)
from rlrepro.neuroevolution.search.warm_start import loaded_statistics
from rlrepro.schema import Batch, BatchOrZero, Fraction, Repeats

_log = logging.getLogger(__name__)


class GASettings(PopulationSettings):
    parents: BatchOrZero  # T: the best of a generation, which the next one mutates
    # Survivors that compete again with their old scores, as in upstream's CPU program.
    elites: BatchOrZero = 0
    episodes_per_offspring: Repeats = 1  # their mean return is its fitness
    # The old elite and the best offspring play for the elite's place. At 0, the fittest takes it.
    validation_candidates: BatchOrZero = 10
    validation_episodes: Repeats = 30  # for each of those candidates
    load_population: str | None = None  # a file whose genomes are the first parents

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
        if self.load_population and not self.parents:
            raise InputError("load_population: there are no parents to load; remove it")
        for keys, episodes in self._episodes().items():
            if episodes > MOST_EPISODES:
                raise InputError(
                    f"{keys}: is {episodes:,} episodes in a generation; "
                    f"lower either, to at most {MOST_EPISODES:,}"
                )
        super().check(env, info, steps)

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        shared = super().memory_bytes(env, info, workers, steps) | {"population": 0}
        return shared | {keys: count * EPISODE_BYTES for keys, count in self._episodes().items()}

    def _episodes(self) -> dict[str, int]:
        candidates = min(self.validation_candidates, self.population)
        return {
            "population × episodes_per_offspring": self.population * self.episodes_per_offspring,
            "validation_candidates × validation_episodes": candidates * self.validation_episodes,
        }

    def input_files(self) -> dict[str, str]:
        return {"load_population": self.load_population} if self.load_population else {}


class RandomSearchSettings(GASettings):
    parents: BatchOrZero = 0
    mutation_power: Positive = 0.002  # unused, but a config shared with the GA may have it

    @field_validator("parents")
    @classmethod
    def _has_none(cls, parents: int) -> int:
        if parents:
            raise ValueError("random search has no parents; set this to 0, or use the algorithm ga")
        return parents


class NoveltyGASettings(GASettings):
    parents: Batch
    elites: BatchOrZero = 1  # the most novel, whose novelty is measured anew
    validation_candidates: BatchOrZero = 0
    neighbours: Batch = 25  # k: novelty is the mean distance to this many nearest behaviours
    archive_probability: Fraction = 0.01  # p: that an offspring's behaviour enters the archive
    distance: Distance = "squared"  # between two behaviours

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        distances = 16 * self.population * min(self.neighbours, self.population)
        return super().memory_bytes(env, info, workers, steps) | {
            "population × neighbours": distances
        }


class Individual(NamedTuple):
    candidate: Candidate
    fitness: float
    behaviour: np.ndarray


class Validation(NamedTuple):
    contenders: list[Individual]  # none if the settings ask for no validation
    means: np.ndarray
    steps: int


class GeneticAlgorithm:
    """Truncation selection by fitness or, given an archive, by novelty."""

    settings_type: ClassVar[type[AlgorithmSettings]] = GASettings

    def __init__(
        self, settings: GASettings, context: Context, archive: PointArchive | None = None
    ) -> None:
        if settings.validation_candidates == 1:
            _log.warning("With one validation candidate, the first elite is never replaced.")
        self._settings, self._seed, self._archive = settings, context.seed, archive
        self._problem = Problem(
            settings, context, parents=settings.parents, normalised=settings.observation_share > 0
        )
        self._totals, self._cutoff = Totals(), settings.cutoff
        self._statistics = self._problem.fresh_statistics
        self._survivors: list[Individual] = []  # the best first
        self._elite: Individual | None = None
        self._elite_test = Scores()
        self._best: dict[str, float | None] = {}  # the scores of the elite that validated best
        self._validation_steps = 0

    @property
    def steps(self) -> int:
        return self._totals.steps

    def step(self) -> Metrics:
        settings, started = self._settings, self._problem.clock()
        self._generation = generation = Generation(
            settings,
            self._seed,
            self._totals,
            self._cutoff,
            self._broadcast(),
            self._elite_test,
            episodes_each=settings.episodes_per_offspring,
        )
        while count := generation.missing():
            offspring = self._ask(generation.rng, count, generation.power)
            self._problem.evaluate(generation, offspring)
        validation, selection_columns = self._tell(generation)
        generation.training_seconds = self._problem.clock() - started

        self._elite_test = self._test()
        generation.total_seconds = self._problem.clock() - started
        generation.validation_steps = validation.steps
        self._validation_steps += validation.steps
        self._totals.add(generation)
        self._cutoff = generation.next_cutoff()
        columns = shared_columns(generation, self._totals) | _validation_columns(validation)
        return columns | selection_columns | self._report_elite(validation)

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
        settings, elite = self._settings, self._elite
        self._statistics = generation.added_to(self._statistics)
        carried = self._survivors[: settings.elites] if elite else []
        newcomers = generation.offspring, generation.fitness.tolist(), generation.behaviours
        pool = [*carried, *map(Individual, *newcomers)]
        ranked = sorted(pool, key=lambda individual: -individual.fitness)  # ties keep their order
        fitness = np.array([individual.fitness for individual in pool])
        columns = summary("EpRew", fitness, "Max", "Mean", "Std") if settings.parents else {}

        contenders = ranked
        if elite:
            contenders = [elite, *(each for each in ranked if each.candidate != elite.candidate)]
        validation = self._validate(contenders[: settings.validation_candidates])
        if validation.contenders:
            elite = validation.contenders[validation.means.argmax()]
        elif not (elite and settings.elites and elite.fitness >= ranked[0].fitness):
            elite = ranked[0]

        if archive := self._archive:
            points = np.array([individual.behaviour.ravel() for individual in pool])
            novelty = archive.novelty(points)
            lottery = generator(self._seed, "archive", generation.number)
            archive.admit(points[len(carried) :], lottery)
            survivors = [pool[k] for k in np.argsort(-novelty, kind="stable")[: settings.parents]]
            columns |= summary("Novelty", novelty, "Max", "Mean")
            columns["ArchiveSize"] = len(archive.points)
        else:
            survivors = ranked[: max(settings.parents, settings.elites)]
            if all(survivor.candidate != elite.candidate for survivor in survivors):
                survivors = [elite, *survivors][: len(survivors)]
        self._elite, *self._survivors = map(_settled, [elite, *survivors])
        return validation, columns

    def _validate(self, contenders: list[Individual]) -> Validation:
        played = self._problem.trials(
            "validation",
            (self._totals.generations,),
            self._broadcast(),
            [contender.candidate for contender in contenders],
            self._settings.validation_episodes,
            self._cutoff,
        )
        scores = [Scores.of(outcomes) for outcomes in played]
        means = np.array([score.mean for score in scores])
        return Validation(contenders, means, sum(score.steps for score in scores))

    def _test(self) -> Scores:
        assert self._elite
        settings, work = self._settings, (self._totals.generations,)
        episodes, cutoff = settings.test_episodes, settings.test_cutoff(self._cutoff)
        [outcomes] = self._problem.trials(
            "test", work, self._broadcast(), [self._elite.candidate], episodes, cutoff
        )
        return Scores.of(outcomes)

    def _report_elite(self, validation: Validation) -> Metrics:
        assert self._elite
        test = self._elite_test
        # The score chooses best.h5. Where there is validation, test episodes choose nothing.
        score = self._elite.fitness if test.mean is None else test.mean
        if validation.contenders:
            score = float(validation.means.max())
            if (record := self._best.get("BestValidationRewMean")) is None or score >= record:
                self._best = {"BestValidationRewMean": score, "BestTestRewMean": test.mean}
        return {
            "score": score,
            "NumSelectedIndividuals": self._settings.parents,
            "TruncatedPopulationEliteSeeds": self._elite.candidate.genome().seeds(),
            "TruncatedPopulationEliteTestRewMean": test.mean,
            "TruncatedPopulationEliteTestEpCount": len(test.returns),
            "TruncatedPopulationEliteTestEpLenSum": test.steps,
            "ValidationTimestepsSoFar": self._validation_steps,
            "Norm": squared_length(self.policy().theta),
            **self._best,
        }

    def _broadcast(self) -> Broadcast:
        return Broadcast(self._problem.policy_spec(self._statistics))

    def policy(self) -> Policy:
        """The elite; before the first generation, the first parent or a random genome."""
        if leader := self._elite or next(iter(self._survivors), None):
            candidate = leader.candidate
        else:
            [candidate] = self._ask(generator(self._seed, "offspring", 0), 1, 0.0)
        theta = self._problem.evaluator.decoder.weights(candidate)
        return Policy(self._problem.policy_spec(self._statistics), theta)

    def cloud(self) -> Cloud:
        assert self._elite, "a cloud exists only after a step"
        _, fitness, behaviour = self._elite
        return make_cloud(self._problem.genome_spec, self._generation, fitness, behaviour)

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
        return self._totals.state() | {
            "genomes": pack([individual.candidate.genome() for individual in everyone]),
            "fitness": np.array([individual.fitness for individual in everyone], np.float64),
            "behaviours": np.array([individual.behaviour for individual in everyone]),
            "elite_test": self._elite_test._asdict(),
            "best": dict(self._best),
            "validation_steps": self._validation_steps,
            "cutoff": self._cutoff,
            "observations": statistics_state(self._statistics),
            **({"archive": self._archive.points} if self._archive else {}),
        }

    def restore(self, state: State) -> None:
        self._totals, self._cutoff = Totals.restored(state), state["cutoff"]
        candidates = map(Candidate, unpack(state["genomes"]))
        self._survivors = list(
            map(Individual, candidates, state["fitness"].tolist(), state["behaviours"])
        )
        self._elite = self._survivors.pop() if self._totals.generations else None
        self._elite_test = Scores(**state["elite_test"])
        self._best = dict(state["best"])
        self._validation_steps = state["validation_steps"]
        self._statistics = restored_statistics(state["observations"])
        if self._archive:
            self._archive.points = state["archive"]

    def close(self) -> None:
        self._problem.evaluator.close()


class RandomSearch(GeneticAlgorithm):
    """The GA with no parents: every offspring is a fresh network."""

    settings_type = RandomSearchSettings


class NoveltyGA(GeneticAlgorithm):
    """Parents are chosen by novelty alone. The elite, by reward, is only reported."""

    settings_type = NoveltyGASettings

    def __init__(self, settings: NoveltyGASettings, context: Context) -> None:
        archive = PointArchive(settings.neighbours, settings.distance, settings.archive_probability)
        super().__init__(settings, context, archive)


def population_of(state: State) -> tuple[Genome, ...]:
    """The parents in a checkpoint, best first. Other algorithms' checkpoints have none."""
    return tuple(dict.fromkeys(unpack(state["genomes"]))) if "genomes" in state else ()


def _validation_columns(validation: Validation) -> Metrics:
    contenders, means, steps = validation
    if not contenders:
        return {"ValidationTimestepsThisIter": 0}
    return {
        "TruncatedPopulationRewMean": float(np.mean([each.fitness for each in contenders])),
        "TruncatedPopulationValidationRewMean": float(means.mean()),
        "TruncatedPopulationEliteValidationRewMean": float(means.max()),
        "TruncatedPopulationEliteIndex": int(means.argmax()),
        "ValidationTimestepsThisIter": steps,
    }


def _settled(individual: Individual) -> Individual:
    """With its whole chain in one genome, which its own offspring will share."""
    return individual._replace(candidate=Candidate(individual.candidate.genome()))
