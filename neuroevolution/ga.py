"""The deep GA, random search and GA-NS (Such et al. 2017, arXiv 1712.06567v3, algorithms 1, 2)."""

import logging
from time import perf_counter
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
from rlrepro.neuroevolution.search.columns import Ledger, squared_length, summary
from rlrepro.neuroevolution.search.episodes import Arena, Brood, Scores
from rlrepro.neuroevolution.search.novelty import Distance, mean_behaviour, population_novelty
from rlrepro.neuroevolution.search.observations import restored_statistics, statistics_state
from rlrepro.neuroevolution.search.settings import PopulationSettings, Positive
from rlrepro.neuroevolution.search.warm_start import loaded_statistics
from rlrepro.schema import Count, Fraction, Whole

_log = logging.getLogger(__name__)


class GASettings(PopulationSettings):
    parents: Whole  # T
    # Survivors that compete again with their old scores, as in upstream's CPU program.
    elites: Whole = 0
    episodes_per_offspring: Count = 1
    # V. At 0, the elite is whoever has the best training score.
    validation_candidates: Whole = 10
    validation_episodes: Count = 30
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
        super().check(env, info, steps)

    def input_files(self) -> dict[str, str]:
        return {"load_population": self.load_population} if self.load_population else {}


class RandomSearchSettings(GASettings):
    parents: Whole = 0
    mutation_power: Positive = 0.002  # unused, but a config shared with the GA may have it

    @field_validator("parents")
    @classmethod
    def _has_none(cls, parents: int) -> int:
        if parents:
            raise ValueError("random search has no parents; set this to 0, or use the algorithm ga")
        return parents


class NoveltyGASettings(GASettings):
    parents: Count
    elites: Whole = 1  # the most novel, whose novelty is measured anew
    validation_candidates: Whole = 0
    neighbours: Count = 25  # k
    archive_probability: Fraction = 0.01
    distance: Distance = "squared"


class Individual(NamedTuple):
    candidate: Candidate
    fitness: float
    behaviour: np.ndarray


class GeneticAlgorithm:
    settings_type: ClassVar[type[AlgorithmSettings]] = GASettings

    def __init__(self, settings: GASettings, context: Context) -> None:
        if settings.validation_candidates == 1:
            _log.warning("With one validation candidate, the first elite is never replaced.")
        self._settings, self._seed = settings, context.seed
        self._arena = Arena(settings, context, parents=settings.parents)
        self._num_params = self._arena.model.architecture.num_params
        self._ledger = Ledger(settings.count_test_steps)
        self._statistics = self._arena.fresh_statistics
        self._survivors: list[Individual] = []  # the best first
        self._elite: Individual | None = None
        self._elite_test = Scores()
        self._best: dict[str, float | None] = {}  # the elite that validated best so far (B17)
        self._validation_steps = 0
        self._brood: Brood | None = None

    @property
    def steps(self) -> int:
        return self._ledger.steps

    def step(self) -> Metrics:
        settings, arena, started = self._settings, self._arena, perf_counter()
        generation = self._ledger.generations
        power = settings.power_at(generation, self.steps)
        rng = generator(self._seed, "offspring", generation)
        brood = arena.play_offspring(
            generation,
            rng,
            self._broadcast(),
            lambda count: self._breed(rng, count, power),
            least_groups=settings.population,
            group_size=settings.episodes_per_offspring,
        )
        self._statistics = brood.added_to(self._statistics)

        carried = self._survivors[: settings.elites] if self._elite else []
        pool = carried + self._individuals(brood)
        ranked = sorted(pool, key=lambda individual: -individual.fitness)  # ties keep their order
        elite, validation = self._choose_elite(ranked)
        survivors, selection = self._select(pool, ranked, elite, newcomers_from=len(carried))
        self._survivors = [_settled(survivor) for survivor in survivors]
        self._elite = _settled(elite)
        training_seconds = perf_counter() - started

        test = Scores.of(arena.play_test((generation,), self._broadcast(), self._elite.candidate))
        validation_steps = validation["ValidationTimestepsThisIter"]
        metrics = self._ledger.close_generation(
            brood,
            power,
            self._elite_test,
            training_seconds,
            perf_counter() - started,
            validation_steps,
        )
        if settings.parents:
            metrics |= summary("EpRew", np.array([i.fitness for i in pool]), "Max", "Mean", "Std")
        self._elite_test, self._brood = test, brood
        self._validation_steps += validation_steps
        arena.adapt_cutoff(brood)
        return metrics | validation | selection | self._describe_elite(validation)

    def _breed(self, rng: np.random.Generator, count: int, power: float) -> list[Candidate]:
        parents = [
            parent.candidate.genome() for parent in self._survivors[: self._settings.parents]
        ]
        indices = fresh_indices(rng, count, self._num_params)
        if parents:
            chosen = rng.integers(len(parents), size=count).tolist()
            offspring = [
                Candidate(parents[parent], (index, power))
                for parent, index in zip(chosen, indices, strict=True)
            ]
        else:
            offspring = [Candidate(Genome(index)) for index in indices]
        return [child for child in offspring for _ in range(self._settings.episodes_per_offspring)]

    def _individuals(self, brood: Brood) -> list[Individual]:
        size = self._settings.episodes_per_offspring
        fitness = brood.scores.returns.reshape(-1, size).mean(axis=1).tolist()
        behaviours = [outcome.behaviour for outcome in brood.outcomes]
        return [
            Individual(brood.jobs[k].candidate, score, mean_behaviour(behaviours[k : k + size]))
            for k, score in zip(range(0, len(behaviours), size), fitness, strict=True)
        ]

    def _choose_elite(self, ranked: list[Individual]) -> tuple[Individual, Metrics]:
        settings, old = self._settings, self._elite
        if not settings.validation_candidates:
            keeps_its_place = old and settings.elites and old.fitness >= ranked[0].fitness
            return old if old and keeps_its_place else ranked[0], {"ValidationTimestepsThisIter": 0}
        contenders = _led_by(old, ranked)[: settings.validation_candidates]
        played = self._arena.play_trials(
            "validation",
            (self._ledger.generations,),
            self._broadcast(),
            [contender.candidate for contender in contenders],
            settings.validation_episodes,
            self._arena.cutoff,
        )
        scores = [Scores.of(outcomes) for outcomes in played]
        means = np.array([score.mean for score in scores])
        winner = int(means.argmax())
        return contenders[winner], {
            "TruncatedPopulationRewMean": float(np.mean([c.fitness for c in contenders])),
            "TruncatedPopulationValidationRewMean": float(means.mean()),
            "TruncatedPopulationEliteValidationRewMean": float(means[winner]),
            "TruncatedPopulationEliteIndex": winner,
            "ValidationTimestepsThisIter": sum(score.steps for score in scores),
        }

    def _select(
        self,
        pool: list[Individual],
        ranked: list[Individual],
        elite: Individual,
        newcomers_from: int,
    ) -> tuple[list[Individual], Metrics]:
        """Truncation selection, in which the elite always survives."""
        top = ranked[: max(self._settings.parents, self._settings.elites)]
        is_among_them = any(individual.candidate == elite.candidate for individual in top)
        return top if is_among_them else [elite, *top][: len(top)], {}

    def _describe_elite(self, validation: Metrics) -> Metrics:
        assert self._elite
        test = self._elite_test
        # The score chooses best.h5. Where there is validation, test episodes choose nothing.
        score = validation.get("TruncatedPopulationEliteValidationRewMean")
        if score is None:
            score = self._elite.fitness if test.mean is None else test.mean
        elif not self._best or score >= self._best["BestValidationRewMean"]:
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
        return Broadcast(self._arena.spec(self._statistics))

    def policy(self) -> Policy:
        """The elite; before the first generation, the first parent or a random genome."""
        if leader := self._elite or next(iter(self._survivors), None):
            candidate = leader.candidate
        else:
            candidate = self._breed(generator(self._seed, "offspring", 0), 1, 0.0)[0]
        theta = self._arena.evaluator.decoder.weights(candidate)
        return Policy(self._arena.spec(self._statistics), theta)

    def cloud(self) -> Cloud:
        assert self._brood, "a cloud exists only after a step"
        assert self._elite
        elite = self._elite
        return make_cloud(self._arena.model, self._brood, elite.fitness, elite.behaviour)

    def start_from(self, key: str, start: Start) -> None:
        """The file's best T become the parents, and there is no elite yet (B16)."""
        if not start.population:
            raise InputError(
                f"{key}: {start.path} holds no genomes; name a GA's run folder, its snapshot.pkl "
                "or a genome file"
            )
        if start.policy and start.policy.spec.architecture != self._arena.model.architecture:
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
            "cutoff": self._arena.cutoff,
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
        self._arena.cutoff = state["cutoff"]
        self._statistics = restored_statistics(state["observations"])

    def close(self) -> None:
        self._arena.evaluator.close()


class RandomSearch(GeneticAlgorithm):
    """The GA with no parents: every offspring is a fresh network."""

    settings_type = RandomSearchSettings


class NoveltyGA(GeneticAlgorithm):
    """Parents are chosen by novelty alone. The elite, by reward, is only reported."""

    settings_type = NoveltyGASettings
    _settings: NoveltyGASettings

    def __init__(self, settings: NoveltyGASettings, context: Context) -> None:
        super().__init__(settings, context)
        self._archive = np.zeros(0, np.uint8)  # [n, width] once a behaviour's width is known

    def _select(
        self,
        pool: list[Individual],
        ranked: list[Individual],
        elite: Individual,
        newcomers_from: int,
    ) -> tuple[list[Individual], Metrics]:
        settings = self._settings
        points = np.array([individual.behaviour.ravel() for individual in pool])
        archive = self._archive.reshape(-1, points.shape[1])
        novelty = population_novelty(points, archive, settings.neighbours, settings.distance)
        newcomers = points[newcomers_from:]
        lottery = generator(self._seed, "archive", self._ledger.generations).random(len(newcomers))
        self._archive = np.concatenate([archive, newcomers[lottery < settings.archive_probability]])
        most_novel = np.argsort(-novelty, kind="stable")[: settings.parents]
        columns = summary("Novelty", novelty, "Max", "Mean") | {"ArchiveSize": len(self._archive)}
        return [pool[number] for number in most_novel], columns

    def state(self) -> State:
        return super().state() | {"archive": self._archive}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._archive = state["archive"]


def population_of(state: State) -> tuple[Genome, ...]:
    """The parents in a checkpoint, best first. Other algorithms' checkpoints have none."""
    return tuple(dict.fromkeys(unpack(state["genomes"]))) if "genomes" in state else ()


def _settled(individual: Individual) -> Individual:
    """With its whole chain in one genome, which its own offspring will share."""
    return individual._replace(candidate=Candidate(individual.candidate.genome()))


def _led_by(leader: Individual | None, others: list[Individual]) -> list[Individual]:
    if leader is None:
        return others
    return [leader, *(other for other in others if other.candidate != leader.candidate)]
