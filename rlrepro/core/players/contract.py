"""What every player takes and gives."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from threading import Event
from typing import Literal, NamedTuple

import numpy as np

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.errors import RunError


class Episode(NamedTuple):
    seed: int  # of the environment and of any sampled actions
    cutoff: int | None = None  # in steps; it replaces the cap, but a time limit always applies
    sample: bool = False  # draw from the head's distribution, or add its action noise
    observe: bool = False  # sum up the observations acted on, for their statistics


class Trace(NamedTuple):
    """Enough to show an episode again, a row for each step."""

    actions: np.ndarray
    rewards: np.ndarray
    # [length + 1, width] from in-graph environments, whose last bits differ from Gymnasium's.
    states: np.ndarray | None = None


class Outcome(NamedTuple):
    score: float  # the sum of raw rewards
    sign_score: float  # the sum of their signs
    length: int
    behaviour: np.ndarray  # [width], or [length, width] under `Recording.trajectory`
    cut: bool = False  # the cutoff or the cap ended it, not the environment
    observation_sums: np.ndarray | None = None  # [2, *shape]: the sum, and the sum of squares
    trace: Trace | None = None


@dataclass(frozen=True)
class Recording:
    behaviour: Literal["final", "trajectory"] = "final"
    trace: bool = False


# Positions in a list of episodes with their outcomes, a few at a time, as they end.
Finished = Iterator[tuple[Sequence[int], Sequence[Outcome]]]


def in_order(finished: Finished, count: int) -> list[Outcome]:
    found: dict[int, Outcome] = {}
    for positions, outcomes in finished:
        found.update(zip(positions, outcomes, strict=True))
    return [found[position] for position in range(count)]


class Player:
    """Plays one spec on one core. An outcome depends on its weights and episode alone.

    A subclass writes `_play_policy`, or `play_each` if it plays many policies at once.
    """

    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        # May be replaced between plays by one with another normaliser or reference batch.
        self.spec = spec
        self.recording = recording
        self.cancelled = Event()

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        return True

    @staticmethod
    def releases_gil(spec: PolicySpec) -> bool:
        """Whether several players can work in threads. Otherwise they need processes."""
        return False

    @staticmethod
    def width(spec: PolicySpec) -> int:
        """How many episodes it plays side by side, for the cost of one."""
        return 1

    @staticmethod
    def start(episode: Episode) -> Hashable | None:
        """Which of a few starts it has, if the episodes of one policy share their work."""
        return None

    def play(self, theta: np.ndarray, episodes: Sequence[Episode]) -> list[Outcome]:
        return in_order(self.play_each([theta] * len(episodes), episodes), len(episodes))

    def play_each(self, thetas: Sequence[np.ndarray], episodes: Sequence[Episode]) -> Finished:
        """`thetas[k]` plays `episodes[k]`. Neighbours that are the same object are one policy."""
        thetas = list(thetas)  # the rows of an array would come and go, and share an id
        for _, run in groupby(range(len(episodes)), lambda position: id(thetas[position])):
            first, *others = run
            own = episodes[first : first + 1 + len(others)]
            for positions, outcomes in self._play_policy(thetas[first], own):
                yield [first + position for position in positions], outcomes

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        raise NotImplementedError

    def cancel(self) -> None:
        """From any thread: the running play, and any later one, soon raises RunError."""
        self.cancelled.set()

    def check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise RunError("the episode was cancelled")

    def close(self) -> None:
        pass
