"""NS-ES, NSR-ES and NSRA-ES (Conti et al. 2018, arXiv 1712.06560, algorithms 1 to 3)."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, State
from rlrepro.core.players.contract import Recording
from rlrepro.core.seeds import generator
from rlrepro.neuroevolution.es import CENTRE, EvolutionStrategy, MirroredSettings
from rlrepro.neuroevolution.search.columns import summary
from rlrepro.neuroevolution.search.episodes import Brood
from rlrepro.neuroevolution.search.gradient import centered_ranks
from rlrepro.neuroevolution.search.novelty import Archive, Distance, mean_behaviour
from rlrepro.schema import Count, Fraction


class NoveltyESSettings(MirroredSettings):
    agents: Count = 3  # M
    neighbours: Count = 10  # k
    selection: Literal["by_novelty", "in_turn"] = "by_novelty"
    behaviour: Literal["final", "trajectory"] = "final"
    behaviour_episodes: Count = 1  # averaged into an agent's behaviour
    distance: Distance = "euclidean"
    novelty_mode: Literal["centered_rank", "raw"] = "centered_rank"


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
    weight_step: Fraction = 0.05  # δ
    patience: Count = 50  # t_w, in generations


class NoveltyES(EvolutionStrategy):
    """Several agents take turns to follow the gradient of novelty against one shared archive."""

    settings_type: ClassVar[type[AlgorithmSettings]] = NoveltyESSettings

    def __init__(self, settings: Any, context: Context) -> None:
        recording = Recording(behaviour=settings.behaviour)
        super().__init__(settings, context, agents=settings.agents, recording=recording)
        self._reward_weight: float = getattr(settings, "reward_weight", 0.0)
        self._archive = Archive(settings.neighbours, settings.distance)

    def step(self) -> Metrics:
        if self._ledger.generations:
            self._current = self._next_agent()
        elif not self._archive.entries:
            for behaviour in [self._behaviour(number, "first") for number in self._numbers()]:
                self._archive.add(behaviour)
        metrics = self._train(self._archive.novelty)
        self._archive.add(self._behaviour(self._current, "archive"))
        assert self._last
        novelty = self._last[1].novelty
        assert novelty is not None
        return metrics | {
            "ParentId": self._current,
            **summary("Novelty", novelty, "Max", "Mean"),
            "ArchiveSize": len(self._archive.entries),
            "RewardWeight": self._reward_weight,
        }

    def _weights(self, brood: Brood) -> np.ndarray:
        novelty, weight = brood.novelty, self._reward_weight
        assert novelty is not None
        if self._settings.novelty_mode == "centered_rank":
            novelty = centered_ranks(novelty)
        return weight * centered_ranks(brood.scores.returns) + (1 - weight) * novelty

    def _next_agent(self) -> int:
        count = len(self._agents)
        if self._settings.selection == "in_turn" or count == 1:
            return (self._current + 1) % count
        behaviours = (self._behaviour(number, "selection") for number in self._numbers())
        novelty = np.array([self._archive.novelty(behaviour) for behaviour in behaviours])
        chances = novelty / novelty.sum() if novelty.any() else None  # None is uniform (B8)
        rng = generator(self._seed, "agent", self._ledger.generations)
        return int(rng.choice(count, p=chances))

    def _numbers(self) -> range:
        return range(len(self._agents))

    def _behaviour(self, number: int, purpose: str) -> np.ndarray:
        """Of an agent, under its own observation statistics (B8) and the largest cutoff."""
        settings = self._settings
        cutoff = settings.cutoff_growth.limit if settings.cutoff_growth else settings.cutoff
        [outcomes] = self._arena.play_trials(
            "behaviour",
            (purpose, self._ledger.generations, number),
            self._broadcast(self._agents[number]),
            [CENTRE],
            settings.behaviour_episodes,
            cutoff,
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

    def __init__(self, settings: AdaptiveNoveltyESSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._record: float | None = None
        self._stalled = 0  # generations since the record, or since w last fell

    def step(self) -> Metrics:
        metrics, settings = super().step(), self._settings
        self._stalled += 1
        if self._record is None or metrics["score"] > self._record:
            self._record, self._stalled = metrics["score"], 0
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
