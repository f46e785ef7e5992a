"""NS-ES, NSR-ES and NSRA-ES.

Conti et al. 2018, "Improving Exploration in Evolution Strategies for Deep Reinforcement Learning
via a Population of Novelty-Seeking Agents", algorithms 1 to 3: https://arxiv.org/abs/1712.06560
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import field_validator

from rlrepro.core.algorithm import AlgorithmSettings, Context, Metrics, Start, State
from rlrepro.core.players.contract import Recording
from rlrepro.core.seeds import generator
from rlrepro.neuroevolution.es import CENTRE, Centre, EvolutionStrategy, MirroredSettings
from rlrepro.neuroevolution.search.generation import Generation
from rlrepro.neuroevolution.search.gradient import centered_ranks
from rlrepro.neuroevolution.search.ledger import summary
from rlrepro.neuroevolution.search.novelty import Archive, Distance, mean_behaviour
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.schema import Batch, Copies, Count, Fraction, Repeats


class NoveltyESSettings(MirroredSettings):
    agents: Copies = 3
    """M: the centres that take turns, which the paper calls agents."""
    neighbours: Batch = 10
    """k: novelty is the mean distance to this many nearest behaviours in the archive."""
    selection: Literal["by_novelty", "in_turn"] = "by_novelty"
    """The next centre to train is drawn in proportion to its novelty, or they go in turn."""
    behaviour: Literal["final", "trajectory"] = "final"
    """Where an episode ended, or a row for each of its steps, such as Atari's RAM."""
    behaviour_episodes: Repeats = 1
    """Averaged into a centre's behaviour."""
    distance: Distance = "euclidean"
    """Between two behaviours: one norm over all elements, as in Uber's code; or, as in the paper,
    its square, or the sum of each step's norm."""
    novelty_mode: Literal["centered_rank", "raw"] = "centered_rank"
    """The gradient follows the ranks of the novelties, or their values."""

    def networks(self, workers: int) -> dict[str, int]:
        return super().networks(workers) | {"agents × model": self.agents}


class NoveltyRewardESSettings(NoveltyESSettings):
    reward_weight: Fraction = 0.5
    """w, the weight of the ranks by reward. Novelty gets the rest."""

    @field_validator("reward_weight")
    @classmethod
    def _leaves_room_for_novelty(cls, weight: float) -> float:
        if weight == 1:
            raise ValueError("this ignores novelty; lower it, or use the algorithm es")
        return weight


class AdaptiveNoveltyESSettings(NoveltyESSettings):
    reward_weight: Fraction = 1.0
    """w at the start, the weight of the ranks by reward. Novelty gets the rest."""
    weight_step: Fraction = 0.05
    """δ: w rises by this at each record score, and falls by it without one."""
    patience: Count = 50
    """t_w: generations without a record, after which w falls."""


class NoveltyES(EvolutionStrategy):
    """Several centres take turns to follow the gradient of novelty against one shared archive."""

    settings_type: ClassVar[type[AlgorithmSettings]] = NoveltyESSettings
    _settings: NoveltyESSettings

    def __init__(self, settings: NoveltyESSettings, context: Context) -> None:
        self._archive = archive = Archive(settings.neighbours, settings.distance)
        recording = Recording(settings.behaviour)
        problem = Problem(settings, context, recording=recording, novelty=archive.novelty)
        super().__init__(settings, context, problem)
        self._centres = [self._centre, *map(self._fresh_centre, range(1, settings.agents))]
        self._reward_weight: float = getattr(settings, "reward_weight", 0.0)

    def step(self) -> Metrics:
        if self._ledger.generations:
            self._centre = self._centres[self._choose_centre()]
        else:
            for centre in self._centres:
                self._archive.add(self._behaviour(centre, "first"))
        columns = super().step()
        self._centres[self._centre.number] = self._centre
        self._archive.add(self._behaviour(self._centre, "archive"))
        return columns | {
            "ParentId": self._centre.number,
            **summary("Novelty", self._generation.novelty, "Max", "Mean"),
            "ArchiveSize": len(self._archive.entries),
            "RewardWeight": self._reward_weight,
        }

    def _choose_centre(self) -> int:
        count = len(self._centres)
        if self._settings.selection == "in_turn" or count == 1:
            return (self._centre.number + 1) % count
        behaviours = (self._behaviour(centre, "selection") for centre in self._centres)
        novelty = np.array([self._archive.novelty(behaviour) for behaviour in behaviours])
        chances = novelty / novelty.sum() if novelty.any() else None  # None is uniform
        rng = generator(self._seed, "agent", self._ledger.generations)
        return int(rng.choice(count, p=chances))

    def _utilities(self, generation: Generation) -> np.ndarray:
        novelty, weight = generation.novelty, self._reward_weight
        if self._settings.novelty_mode == "centered_rank":
            novelty = centered_ranks(novelty)
        return weight * centered_ranks(generation.scores.returns) + (1 - weight) * novelty

    def _behaviour(self, centre: Centre, purpose: str) -> np.ndarray:
        """Under its own observation statistics and the largest cutoff."""
        settings = self._settings
        [outcomes] = self._problem.trials(
            "behaviour",
            (purpose, self._ledger.generations, centre.number),
            self._broadcast(centre),
            [CENTRE],
            settings.behaviour_episodes,
            settings.cutoff_growth.limit if settings.cutoff_growth else settings.cutoff,
        )
        return mean_behaviour([outcome.behaviour for outcome in outcomes])

    def start_from(self, key: str, start: Start) -> None:
        """Every centre starts there."""
        self._centres = [self._loaded(centre, key, start) for centre in self._centres]
        self._centre = self._centres[0]

    def state(self) -> State:
        return super().state() | {
            "agents": [centre.state() for centre in self._centres],
            "current": self._centre.number,
            "archive": self._archive.state(),
            "reward_weight": self._reward_weight,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._centres = [Centre.restored(*each) for each in enumerate(state["agents"])]
        self._centre = self._centres[state["current"]]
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
        score = metrics["score"]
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
