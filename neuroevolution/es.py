"""Evolution strategies with mirrored sampling.

Salimans et al. 2017, "Evolution Strategies as a Scalable Alternative to Reinforcement Learning",
algorithm 2: https://arxiv.org/abs/1703.03864v2
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import ClassVar, Literal, NamedTuple, Self, cast

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import RunError
from rlrepro.neuroevolution.evaluators.jobs import Broadcast
from rlrepro.neuroevolution.genomes.genome import Candidate
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.neuroevolution.genomes.noise import fresh_indices
from rlrepro.neuroevolution.search.clouds import make_cloud
from rlrepro.neuroevolution.search.generation import Generation, Scores
from rlrepro.neuroevolution.search.gradient import (
    OptimizerSettings,
    centered_ranks,
    mirrored_gradient,
)
from rlrepro.neuroevolution.search.ledger import Ledger, squared_length, summary
from rlrepro.neuroevolution.search.observations import (
    ObservationStatistics,
    restored_statistics,
    statistics_state,
)
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.neuroevolution.search.settings import MutationSettings
from rlrepro.neuroevolution.search.warm_start import loaded_statistics, loaded_weights
from rlrepro.schema import NonNegative

CENTRE = Candidate(None)  # θ itself
_MUJOCO_OUTPUT_SCALE = 0.01


class MirroredSettings(MutationSettings):
    """Of every algorithm that follows ES's gradient."""

    output_scale: NonNegative | None = Field(None, validate_default=True)
    """Multiplies the last layer's start values. Here `MujocoPolicy`'s own factor is 0.01."""
    weight_decay: NonNegative = 0.005
    """This times θ is subtracted from the gradient."""
    optimizer: OptimizerSettings = OptimizerSettings()
    """How θ follows the gradient."""
    init_from: str | None = None
    """A run folder, snapshot or genome file to start from. A smaller network fills the leading
    corner of each variable."""

    @field_validator("population")
    @classmethod
    def _is_even(cls, population: int) -> int:
        if population % 2:
            raise ValueError(f"offspring come in mirrored pairs; use {population + 1}")
        return population

    @field_validator("output_scale")
    @classmethod
    def _starts_small(cls, scale: float | None, info: ValidationInfo) -> float | None:
        if scale is None and info.data.get("model") == "MujocoPolicy":
            return _MUJOCO_OUTPUT_SCALE
        return scale

    def input_files(self) -> dict[str, str]:
        return {"init_from": self.init_from} if self.init_from else {}


class ESSettings(MirroredSettings):
    return_mode: Literal["centered_rank", "sign", "centered_sign_rank"] = "centered_rank"
    """What weighs an offspring: its return's rank, the sum of its rewards' signs, or that sum's
    rank. Ties share their mean rank."""

    def utilities(self, returns: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """How much each offspring pulls θ its way (fitness shaping, section 2.1)."""
        if self.return_mode == "sign":
            return signs
        return centered_ranks(returns if self.return_mode == "centered_rank" else signs)


class Update(NamedTuple):
    gradient: np.ndarray  # of the utility, before weight decay
    change: np.ndarray  # to θ
    moments: np.ndarray  # the optimiser's


def update(
    settings: MirroredSettings,
    theta: np.ndarray,
    moments: np.ndarray,
    number: int,
    indices: Sequence[int],
    utilities: np.ndarray,
) -> Update:
    """`utilities` [2n] are of θ + σ · ε and θ − σ · ε for each of the n noise `indices` in turn.

    `number` counts the updates from 1.
    """
    gradient = mirrored_gradient(indices, utilities.reshape(-1, 2), len(theta))
    descent = settings.weight_decay * theta - gradient
    return Update(gradient, *settings.optimizer.descend(descent, moments, number))


@dataclass(frozen=True, eq=False)
class Centre:
    """The weights that offspring are sampled around, with everything that is their own."""

    number: int  # novelty search has several
    theta: np.ndarray
    moments: np.ndarray  # the optimiser's
    updates: int
    statistics: ObservationStatistics | None
    test: Scores | None = None  # of this θ, once it has been played
    test_behaviour: np.ndarray | None = None  # of the first of those episodes

    def state(self) -> State:
        return {
            "theta": self.theta,
            "moments": self.moments,
            "updates": self.updates,
            "statistics": statistics_state(self.statistics),
            "test": self.test and self.test._asdict(),
            "test_behaviour": self.test_behaviour,
        }

    @classmethod
    def restored(cls, number: int, state: State) -> Self:
        parts: State = {
            "statistics": restored_statistics(state["statistics"]),
            "test": state["test"] and Scores(**state["test"]),
        }
        return cls(number, **state | parts)


class EvolutionStrategy:
    """Algorithm 2: play perturbations of θ, and move θ towards those that did well."""

    settings_type: ClassVar[type[AlgorithmSettings]] = ESSettings

    def __init__(
        self, settings: MirroredSettings, context: Context, problem: Problem | None = None
    ) -> None:
        self._settings, self._seed = settings, context.seed
        self._problem = problem or Problem(settings, context)
        self._ledger = Ledger(settings, context.seed, self._problem.clock)
        self._centre = self._fresh_centre(0)
        self._initial: Metrics = {}  # the columns of the very first test

    def step(self) -> Metrics:
        generation = self._ledger.open(self._broadcast(self._centre), mirrored=True)
        parent = self._tested(self._centre, generation.cutoff)
        while count := generation.missing():
            offspring = self._ask(generation, count)
            jobs = generation.jobs_for(offspring)
            results = self._problem.evaluate(jobs, generation.broadcast, generation.outcomes)
            generation.add(jobs, results)
        moved, update_columns = self._tell(parent, generation)
        self._centre = self._tested(moved, generation.next_cutoff())
        self._parent, self._generation = parent, generation
        return self._columns(parent, generation) | update_columns

    def _ask(self, generation: Generation, count: int) -> list[Candidate]:
        """θ + σ · ε and θ − σ · ε, for `count` / 2 draws of ε."""
        indices = fresh_indices(generation.rng, count // 2, self._problem.num_params)
        scales = generation.power, -generation.power
        return [Candidate(None, (index, scale)) for index in indices for scale in scales]

    def _utilities(self, generation: Generation) -> np.ndarray:
        signs = np.array([outcome.sign_score for outcome in generation.outcomes])
        return cast(ESSettings, self._settings).utilities(generation.scores.returns, signs)

    def _tell(self, parent: Centre, generation: Generation) -> tuple[Centre, Metrics]:
        """The centre, moved towards the offspring of high utility."""
        theta, updates, utilities = parent.theta, parent.updates + 1, self._utilities(generation)
        indices = [child.mutation[0] for child in generation.offspring[::2] if child.mutation]
        with np.errstate(over="ignore", invalid="ignore"):
            gradient, change, moments = update(
                self._settings, theta, parent.moments, updates, indices, utilities
            )
            moved = theta + change
            norm, length_before = squared_length(moved), sqrt(squared_length(theta))
        if not np.isfinite(norm):
            raise RunError(
                f"generation {generation.number + 1} would overflow the weights, so they "
                "were left as they were; lower optimizer.learning_rate"
            )
        statistics = generation.added_to(parent.statistics)
        return Centre(parent.number, moved, moments, updates, statistics), {
            "Norm": norm,
            "GradNorm": squared_length(gradient),
            "UpdateRatio": sqrt(squared_length(change)) / length_before if length_before else None,
        }

    def _tested(self, centre: Centre, cutoff: int | None) -> Centre:
        """With its test episodes, which each θ plays once."""
        if centre.test:
            return centre
        [outcomes] = self._problem.trials(
            "test",
            (centre.number, centre.updates),
            self._broadcast(centre),
            [CENTRE],
            self._settings.test_episodes,
            self._settings.test_cutoff(cutoff),
        )
        behaviour = outcomes[0].behaviour if outcomes else None
        return replace(centre, test=Scores.of(outcomes), test_behaviour=behaviour)

    def _broadcast(self, centre: Centre) -> Broadcast:
        return Broadcast(self._problem.policy_spec(centre.statistics), centre.theta)

    def _columns(self, parent: Centre, generation: Generation) -> Metrics:
        before, after = parent.test or Scores(), self._centre.test or Scores()
        if not self._initial:
            self._initial = summary("InitialRew", before.returns, "Max", "Mean", "Median")
        return self._ledger.close(generation, before) | {
            "score": generation.scores.mean if after.mean is None else after.mean,
            **summary("TestRew", after.returns, "Mean", "Median"),
            "TestEpCount": len(after.returns),
            "TestEpLenSum": after.steps,
            **self._initial,
        }

    def _fresh_centre(self, number: int) -> Centre:
        theta = initial_weights(self._problem.genome_spec, generator(self._seed, "weights", number))
        moments = self._settings.optimizer.fresh_moments(len(theta))
        return Centre(number, theta, moments, 0, self._problem.fresh_statistics)

    def _loaded(self, centre: Centre, key: str, start: Start) -> Centre:
        theta = loaded_weights(key, start, self._problem.genome_spec, centre.theta)
        statistics = loaded_statistics(key, start, self._problem.fresh_statistics)
        return replace(centre, theta=theta, statistics=statistics)

    @property
    def steps(self) -> int:
        return self._ledger.steps

    def policy(self) -> Policy:
        return Policy(self._problem.policy_spec(self._centre.statistics), self._centre.theta)

    def cloud(self) -> Cloud:
        test, behaviour = self._parent.test or Scores(), self._parent.test_behaviour
        return make_cloud(self._problem.genome_spec, self._generation, test.mean, behaviour)

    def start_from(self, key: str, start: Start) -> None:
        self._centre = self._loaded(self._centre, key, start)

    def state(self) -> State:
        return self._ledger.state() | {"agents": [self._centre.state()], "initial": self._initial}

    def restore(self, state: State) -> None:
        self._ledger.restore(state)
        self._centre, self._initial = Centre.restored(0, state["agents"][0]), state["initial"]

    def close(self) -> None:
        self._problem.close()
