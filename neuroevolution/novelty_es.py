"""NS-ES, NSR-ES and NSRA-ES.

Conti et al. 2018, "Improving Exploration in Evolution Strategies for Deep Reinforcement Learning
via a Population of Novelty-Seeking Agents", algorithms 1 to 3: https://arxiv.org/abs/1712.06560
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, State
from rlrepro.core.players.contract import Recording
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.neuroevolution.es import CENTRE, EvolutionStrategy, MirroredSettings
from rlrepro.neuroevolution.search.columns import summary
from rlrepro.neuroevolution.search.gradient import centered_ranks
from rlrepro.neuroevolution.search.novelty import Archive, Distance, mean_behaviour
from rlrepro.schema import Batch, Copies, Count, Fraction, Repeats


class NoveltyESSettings(MirroredSettings):
    agents: Copies = 3  # M: the centres that take turns
    neighbours: Batch = 10  # k: novelty is the mean distance to this many nearest behaviours
    selection: Literal["by_novelty", "in_turn"] = "by_novelty"  # of the next centre to train
    behaviour: Literal["final", "trajectory"] = "final"  # the last state, or one for each step
    behaviour_episodes: Repeats = 1  # averaged into a centre's behaviour
    distance: Distance = "euclidean"  # between two behaviours
    novelty_mode: Literal["centered_rank", "raw"] = "centered_rank"  # novelty as a utility

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        # Each centre's weights, and their copy in a checkpoint that is being written.
        centres = 2 * self.agents * self.least_bytes(info)
        return super().memory_bytes(env, info, workers, steps) | {"agents × model": centres}


class NoveltyRewardESSettings(NoveltyESSettings):
    reward_weight: Fraction = 0.5  # w; novelty gets the rest

    @field_validator("reward_weight")
    @classmethod
    def _leaves_room_for_novelty(cls, weight: float) -> float:
        if weight == 1:
            raise ValueError("this ignores novelty; lower it, or use the algorithm es")
        return weight


class AdaptiveNoveltyESSettings(NoveltyESSettings):
    reward_weight: Fraction = 1.0  # w at the start
    weight_step: Fraction = 0.05  # δ: by which w rises at a record score, and falls without one
    patience: Count = 50  # t_w: generations without a record, after which w falls


class NoveltyES(EvolutionStrategy):
    """Several centres take turns to follow the gradient of novelty against one shared archive."""

    settings_type: ClassVar[type[AlgorithmSettings]] = NoveltyESSettings
    _settings: NoveltyESSettings

    def __init__(self, settings: NoveltyESSettings, context: Context) -> None:
        super().__init__(settings, context, settings.agents, Recording(settings.behaviour))
        self._reward_weight: float = getattr(settings, "reward_weight", 0.0)
        self._archive = Archive(settings.neighbours, settings.distance)

    def step(self) -> Metrics:
        if self._totals.generations:
            self._current = self._choose_centre()
        else:
            for number in range(len(self._centres)):
                self._archive.add(self._behaviour(number, "first"))

        generation = self._begin()
        while count := generation.missing():
            offspring = self._ask(generation, count)
            self._problem.evaluate(generation, offspring, self._archive)

        novelty, weight = generation.novelty, self._reward_weight
        if self._settings.novelty_mode == "centered_rank":
            novelty = centered_ranks(novelty)
        utilities = weight * centered_ranks(generation.scores.returns) + (1 - weight) * novelty
        update = self._tell(generation, utilities)
        columns = self._finish(generation) | update
        self._archive.add(self._behaviour(self._current, "archive"))
        return columns | {
            "ParentId": self._current,
            **summary("Novelty", generation.novelty, "Max", "Mean"),
            "ArchiveSize": len(self._archive.entries),
            "RewardWeight": weight,
        }

    def _choose_centre(self) -> int:
        count = len(self._centres)
        if self._settings.selection == "in_turn" or count == 1:
            return (self._current + 1) % count
        behaviours = (self._behaviour(number, "selection") for number in range(count))
        novelty = np.array([self._archive.novelty(behaviour) for behaviour in behaviours])
        chances = novelty / novelty.sum() if novelty.any() else None  # None is uniform
        return int(
            generator(self._seed, "agent", self._totals.generations).choice(count, p=chances)
        )

    def _behaviour(self, number: int, purpose: str) -> np.ndarray:
        """Of a centre, under its own observation statistics and the largest cutoff."""
        settings = self._settings
        [outcomes] = self._problem.trials(
            "behaviour",
            (purpose, self._totals.generations, number),
            self._broadcast(self._centres[number]),
            [CENTRE],
            settings.behaviour_episodes,
            settings.cutoff_growth.limit if settings.cutoff_growth else settings.cutoff,
            whole_behaviours=True,
        )
        return mean_behaviour([outcome.behaviour for outcome in outcomes])

    def state(self) -> State:
        return super().state() | {
            "archive": self._archive.state(),
            "reward_weight": self._reward_weight,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._archive = Archive(self._settings.neighbours, self._settings.distance)
        self._archive.restore(state["archive"])
        self._reward_weight = state["reward_weight"]


class NoveltyRewardES(NoveltyES):
    """Follows the mean of the ranks by reward and by novelty."""

    settings_type = NoveltyRewardESSettings


class AdaptiveNoveltyES(NoveltyES):
    """Follows reward while the best score rises, and shifts towards novelty while it does not."""

    settings_type = AdaptiveNoveltyESSettings
    _settings: AdaptiveNoveltyESSettings

    def __init__(self, settings: AdaptiveNoveltyESSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._record: float | None = None
        self._stalled = 0  # generations since the record, or since w last fell

    def step(self) -> Metrics:
        metrics, settings = super().step(), self._settings
        score = self._score()
        self._stalled += 1
        if self._record is None or score > self._record:
            self._record, self._stalled = score, 0
            self._reward_weight = min(self._reward_weight + settings.weight_step, 1.0)
        elif self._stalled >= settings.patience:
            self._stalled = 0
            self._reward_weight = max(self._reward_weight - settings.weight_step, 0.0)
        return metrics

    def state(self) -> State:
        return super().state() | {"record": self._record, "stalled": self._stalled}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._record, self._stalled = state["record"], state["stalled"]
