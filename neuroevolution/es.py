"""Evolution strategies (Salimans et al. 2017, arXiv 1703.03864v2, algorithm 2)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt
from time import perf_counter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.players.contract import Outcome, Recording
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import RunError
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.neuroevolution.genomes.noise import fresh_indices
from rlrepro.neuroevolution.search.clouds import make_cloud
from rlrepro.neuroevolution.search.columns import Ledger, squared_length, summary
from rlrepro.neuroevolution.search.episodes import Arena, Brood, Scores
from rlrepro.neuroevolution.search.gradient import centered_ranks, mirrored_gradient
from rlrepro.neuroevolution.search.observations import (
    ObservationStatistics,
    restored_statistics,
    statistics_state,
)
from rlrepro.neuroevolution.search.optimisers import OptimizerSettings
from rlrepro.neuroevolution.search.settings import PopulationSettings
from rlrepro.neuroevolution.search.warm_start import loaded_statistics, loaded_weights

CENTRE = Candidate(None)  # θ itself
_MUJOCO_OUTPUT_SCALE = 0.01


class MirroredSettings(PopulationSettings):
    """Of every algorithm that follows ES's gradient."""

    output_scale: Annotated[float, Field(ge=0)] | None = Field(None, validate_default=True)
    weight_decay: Annotated[float, Field(ge=0)] = 0.005
    optimizer: OptimizerSettings = OptimizerSettings()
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


@dataclass(frozen=True, eq=False)
class Agent:
    """A centre of the search, with everything that is its own."""

    theta: np.ndarray
    moments: np.ndarray  # the optimiser's
    updates: int
    statistics: ObservationStatistics | None
    test: Scores | None = None  # of this θ, once it has been played
    test_behaviour: np.ndarray | None = None  # of the first of those episodes

    def tested(self, outcomes: list[Outcome]) -> "Agent":
        behaviour = outcomes[0].behaviour if outcomes else None
        return replace(self, test=Scores.of(outcomes), test_behaviour=behaviour)

    def state(self) -> State:
        test = None if self.test is None else self.test._asdict()
        return vars(self) | {"statistics": statistics_state(self.statistics), "test": test}

    @classmethod
    def restored(cls, state: State) -> "Agent":
        parts: dict[str, Any] = {
            "statistics": restored_statistics(state["statistics"]),
            "test": state["test"] and Scores(**state["test"]),
        }
        return cls(**state | parts)


class EvolutionStrategy:
    settings_type: ClassVar[type[AlgorithmSettings]] = ESSettings

    def __init__(
        self,
        settings: Any,
        context: Context,
        *,
        agents: int = 1,
        recording: Recording = Recording(),
    ) -> None:
        self._settings, self._seed = settings, context.seed
        self._arena = Arena(settings, context, recording)
        self._ledger = Ledger(settings.count_test_steps)
        self._agents = [self._fresh_agent(number) for number in range(agents)]
        self._current = 0  # the agent that the last step trained
        self._initial: Metrics = {}
        self._last: tuple[Agent, Brood] | None = None  # for the cloud

    @property
    def steps(self) -> int:
        return self._ledger.steps

    def step(self) -> Metrics:
        return self._train()

    def _train(self, novelty: Callable[[np.ndarray], float] | None = None) -> Metrics:
        """One generation around the current agent."""
        settings, arena, generation = self._settings, self._arena, self._ledger.generations
        began = perf_counter()
        before = self._agents[self._current]
        if before.test is None:
            before = self._tested(before)
        assert before.test is not None
        if not self._initial:
            self._initial = summary("InitialRew", before.test.returns, "Max", "Mean", "Median")

        started = perf_counter()
        power = settings.power_at(generation, self.steps)
        rng = generator(self._seed, "offspring", generation)
        brood = arena.play_offspring(
            generation,
            rng,
            self._broadcast(before),
            lambda pairs: [
                Candidate(None, (index, scale))
                for index in fresh_indices(rng, pairs, len(before.theta))
                for scale in (power, -power)
            ],
            least_groups=settings.population // 2,
            group_size=2,
            novelty=novelty,
        )
        after, update = self._updated(before, brood)
        training_seconds = perf_counter() - started

        arena.adapt_cutoff(brood)
        self._agents[self._current] = after = self._tested(after)
        self._last = before, brood
        test = after.test
        assert test is not None
        metrics = self._ledger.close_generation(
            brood, power, before.test, training_seconds, perf_counter() - began
        )
        return metrics | {
            "score": brood.scores.mean if test.mean is None else test.mean,
            **summary("TestRew", test.returns, "Mean", "Median"),
            "TestEpCount": len(test.returns),
            "TestEpLenSum": test.steps,
            **self._initial,
            **update,
        }

    def _weights(self, brood: Brood) -> np.ndarray:
        """How much each episode pulls θ its way."""
        mode = self._settings.return_mode
        if mode == "centered_rank":
            return centered_ranks(brood.scores.returns)
        signs = np.array([outcome.sign_score for outcome in brood.outcomes])
        return signs if mode == "sign" else centered_ranks(signs)

    def _updated(self, agent: Agent, brood: Brood) -> tuple[Agent, Metrics]:
        settings, theta = self._settings, agent.theta
        indices = [job.candidate.mutation[0] for job in brood.jobs[::2] if job.candidate.mutation]
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = mirrored_gradient(indices, self._weights(brood).reshape(-1, 2), len(theta))
            change, moments = settings.optimizer.descend(
                settings.weight_decay * theta - gradient, agent.moments, agent.updates + 1
            )
            moved = theta + change
            norm, length_before = squared_length(moved), sqrt(squared_length(theta))
        if not np.isfinite(norm):
            raise RunError(
                f"generation {self._ledger.generations + 1} would overflow the weights, so they "
                "were left as they were; lower optimizer.learning_rate"
            )
        return Agent(moved, moments, agent.updates + 1, brood.added_to(agent.statistics)), {
            "Norm": norm,
            "GradNorm": squared_length(gradient),
            "UpdateRatio": sqrt(squared_length(change)) / length_before if length_before else None,
        }

    def _fresh_agent(self, number: int) -> Agent:
        theta = initial_weights(self._arena.model, generator(self._seed, "weights", number))
        moments = self._settings.optimizer.fresh_moments(len(theta))
        return Agent(theta, moments, 0, self._arena.fresh_statistics)

    def _tested(self, agent: Agent) -> Agent:
        work = (self._current, agent.updates)
        return agent.tested(self._arena.play_test(work, self._broadcast(agent), CENTRE))

    def _broadcast(self, agent: Agent) -> Broadcast:
        return Broadcast(self._arena.spec(agent.statistics), agent.theta)

    def policy(self) -> Policy:
        agent = self._agents[self._current]
        return Policy(self._arena.spec(agent.statistics), agent.theta)

    def cloud(self) -> Cloud:
        assert self._last, "a cloud exists only after a step"
        centre, brood = self._last
        fitness = None if centre.test is None else centre.test.mean
        return make_cloud(self._arena.model, brood, fitness, centre.test_behaviour)

    def start_from(self, key: str, start: Start) -> None:
        """Every agent starts there. The optimiser holds no copy of θ to undo it with (B7)."""
        self._agents = [
            replace(
                agent,
                theta=loaded_weights(key, start, self._arena.model, agent.theta),
                statistics=loaded_statistics(key, start, self._arena.fresh_statistics),
            )
            for agent in self._agents
        ]

    def state(self) -> State:
        return self._ledger.state() | {
            "agents": [agent.state() for agent in self._agents],
            "current": self._current,
            "initial": self._initial,
            "cutoff": self._arena.cutoff,
        }

    def restore(self, state: State) -> None:
        self._ledger.restore(state)
        self._agents = [Agent.restored(agent) for agent in state["agents"]]
        self._current, self._initial = state["current"], state["initial"]
        self._arena.cutoff = state["cutoff"]

    def close(self) -> None:
        self._arena.evaluator.close()
