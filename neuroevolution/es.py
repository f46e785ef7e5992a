"""Evolution strategies with mirrored sampling.

Salimans et al. 2017, "Evolution Strategies as a Scalable Alternative to Reinforcement Learning",
algorithm 2: https://arxiv.org/abs/1703.03864v2
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.players.contract import Recording
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import RunError
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.neuroevolution.genomes.noise import fresh_indices
from rlrepro.neuroevolution.search.clouds import make_cloud
from rlrepro.neuroevolution.search.columns import shared_columns, squared_length, summary
from rlrepro.neuroevolution.search.generation import Generation, Scores, Totals
from rlrepro.neuroevolution.search.gradient import centered_ranks, mirrored_gradient
from rlrepro.neuroevolution.search.observations import (
    ObservationStatistics,
    restored_statistics,
    statistics_state,
)
from rlrepro.neuroevolution.search.optimisers import OptimizerSettings
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.neuroevolution.search.settings import PopulationSettings
from rlrepro.neuroevolution.search.warm_start import loaded_statistics, loaded_weights

CENTRE = Candidate(None)  # θ itself
_MUJOCO_OUTPUT_SCALE = 0.01


class MirroredSettings(PopulationSettings):
    """Of every algorithm that follows ES's gradient."""

    # Of the last kernel's start values. MujocoPolicy's default is 0.01 here.
    output_scale: Annotated[float, Field(ge=0)] | None = Field(None, validate_default=True)
    weight_decay: Annotated[float, Field(ge=0)] = 0.005  # times θ, against the gradient
    optimizer: OptimizerSettings = OptimizerSettings()  # how θ follows the gradient
    init_from: str | None = None  # a snapshot or genome file to start from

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
    # The ranks of the returns, the sums of the rewards' signs, or the ranks of those sums.
    return_mode: Literal["centered_rank", "sign", "centered_sign_rank"] = "centered_rank"

    def utilities(self, generation: Generation) -> np.ndarray:
        """How much each offspring pulls θ its way."""
        if self.return_mode == "centered_rank":
            return centered_ranks(generation.scores.returns)
        signs = np.array([outcome.sign_score for outcome in generation.outcomes])
        return signs if self.return_mode == "sign" else centered_ranks(signs)


@dataclass(frozen=True, eq=False)
class Centre:
    """The weights that offspring are sampled around, with everything that is their own."""

    theta: np.ndarray
    moments: np.ndarray  # the optimiser's
    updates: int
    statistics: ObservationStatistics | None
    test: Scores | None = None  # of this θ, once it has been played
    test_behaviour: np.ndarray | None = None  # of the first of those episodes

    def state(self) -> State:
        test = None if self.test is None else self.test._asdict()
        return vars(self) | {"statistics": statistics_state(self.statistics), "test": test}

    @classmethod
    def restored(cls, state: State) -> Self:
        parts: dict[str, Any] = {
            "statistics": restored_statistics(state["statistics"]),
            "test": state["test"] and Scores(**state["test"]),
        }
        return cls(**state | parts)


class EvolutionStrategy:
    """Novelty search has several `centres`, and puts the same parts together in its own `step`."""

    settings_type: ClassVar[type[AlgorithmSettings]] = ESSettings

    def __init__(
        self,
        settings: MirroredSettings,
        context: Context,
        centres: int = 1,
        recording: Recording = Recording(),
    ) -> None:
        self._settings, self._seed = settings, context.seed
        self._problem = Problem(
            settings, context, recording, normalised=settings.observation_share > 0
        )
        self._totals, self._cutoff = Totals(), settings.cutoff
        self._centres = [self._fresh_centre(number) for number in range(centres)]
        self._current = 0  # the centre that is being trained, or was last
        self._initial: Metrics = {}  # the columns of the very first test

    @property
    def steps(self) -> int:
        return self._totals.steps

    def step(self) -> Metrics:
        generation = self._begin()
        while count := generation.missing():
            offspring = self._ask(generation, count)
            self._problem.evaluate(generation, offspring)
        update = self._tell(generation, cast(ESSettings, self._settings).utilities(generation))
        return self._finish(generation) | update

    def _begin(self) -> Generation:
        """An empty generation around the current centre."""
        self._began = self._problem.clock()
        centre = self._centres[self._current]
        test = centre.test or self._test()
        self._initial = self._initial or summary(
            "InitialRew", test.returns, "Max", "Mean", "Median"
        )
        self._parent, self._started = self._centres[self._current], self._problem.clock()
        broadcast = self._broadcast(centre)
        self._generation = Generation(
            self._settings, self._seed, self._totals, self._cutoff, broadcast, test, mirrored=True
        )
        return self._generation

    def _ask(self, generation: Generation, count: int) -> list[Candidate]:
        """θ + σ · ε and θ − σ · ε, for `count` / 2 draws of ε."""
        indices = fresh_indices(generation.rng, count // 2, self._problem.num_params)
        scales = generation.power, -generation.power
        return [Candidate(None, (index, scale)) for index in indices for scale in scales]

    def _tell(self, generation: Generation, utilities: np.ndarray) -> Metrics:
        """Moves θ towards the offspring of high utility."""
        settings, centre = self._settings, self._centres[self._current]
        theta, updates = centre.theta, centre.updates + 1
        indices = [child.mutation[0] for child in generation.offspring[::2] if child.mutation]
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = mirrored_gradient(indices, utilities.reshape(-1, 2), len(theta))
            change, moments = settings.optimizer.descend(
                settings.weight_decay * theta - gradient, centre.moments, updates
            )
            moved = theta + change
            norm, length_before = squared_length(moved), sqrt(squared_length(theta))
        if not np.isfinite(norm):
            raise RunError(
                f"generation {generation.number + 1} would overflow the weights, so they "
                "were left as they were; lower optimizer.learning_rate"
            )
        statistics = generation.added_to(centre.statistics)
        self._centres[self._current] = Centre(moved, moments, updates, statistics)
        return {
            "Norm": norm,
            "GradNorm": squared_length(gradient),
            "UpdateRatio": sqrt(squared_length(change)) / length_before if length_before else None,
        }

    def _finish(self, generation: Generation) -> Metrics:
        """Tests the new θ, and counts the generation."""
        generation.training_seconds = self._problem.clock() - self._started
        self._cutoff = generation.next_cutoff()
        test = self._test()
        generation.total_seconds = self._problem.clock() - self._began
        self._totals.add(generation)
        return shared_columns(generation, self._totals) | {
            "score": self._score(),
            **summary("TestRew", test.returns, "Mean", "Median"),
            "TestEpCount": len(test.returns),
            "TestEpLenSum": test.steps,
            **self._initial,
        }

    def _test(self) -> Scores:
        settings, centre = self._settings, self._centres[self._current]
        episodes, cutoff = settings.test_episodes, settings.test_cutoff(self._cutoff)
        [outcomes] = self._problem.trials(
            "test",
            (self._current, centre.updates),
            self._broadcast(centre),
            [CENTRE],
            episodes,
            cutoff,
        )
        test, behaviour = Scores.of(outcomes), outcomes[0].behaviour if outcomes else None
        self._centres[self._current] = replace(centre, test=test, test_behaviour=behaviour)
        return test

    def _score(self) -> float:
        """The current centre's mean test return or, with no test episodes, its offspring's."""
        test = self._centres[self._current].test
        scores = test if test and len(test.returns) else self._generation.scores
        return float(scores.returns.mean())

    def _fresh_centre(self, number: int) -> Centre:
        theta = initial_weights(self._problem.genome_spec, generator(self._seed, "weights", number))
        moments = self._settings.optimizer.fresh_moments(len(theta))
        return Centre(theta, moments, 0, self._problem.fresh_statistics)

    def _broadcast(self, centre: Centre) -> Broadcast:
        return Broadcast(self._problem.policy_spec(centre.statistics), centre.theta)

    def policy(self) -> Policy:
        centre = self._centres[self._current]
        return Policy(self._problem.policy_spec(centre.statistics), centre.theta)

    def cloud(self) -> Cloud:
        generation, behaviour = self._generation, self._parent.test_behaviour
        fitness = generation.parent_test.mean
        return make_cloud(self._problem.genome_spec, generation, fitness, behaviour)

    def start_from(self, key: str, start: Start) -> None:
        """Every centre starts there."""
        self._centres = [
            replace(
                centre,
                theta=loaded_weights(key, start, self._problem.genome_spec, centre.theta),
                statistics=loaded_statistics(key, start, self._problem.fresh_statistics),
            )
            for centre in self._centres
        ]

    def state(self) -> State:
        return self._totals.state() | {
            "agents": [centre.state() for centre in self._centres],
            "current": self._current,
            "initial": self._initial,
            "cutoff": self._cutoff,
        }

    def restore(self, state: State) -> None:
        self._totals, self._cutoff = Totals.restored(state), state["cutoff"]
        self._centres = [Centre.restored(centre) for centre in state["agents"]]
        self._current, self._initial = state["current"], state["initial"]

    def close(self) -> None:
        self._problem.evaluator.close()
