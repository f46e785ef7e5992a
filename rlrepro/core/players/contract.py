"""What every player takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np


class Episode(NamedTuple):
    seed: int  # of the environment and of any sampled actions
    cutoff: int | None = None  # in steps; the environment's own limit always applies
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
    cut: bool = False  # the cutoff ended it, not the environment
    observation_sums: np.ndarray | None = None  # [2, *shape]: the sum, and the sum of squares
    trace: Trace | None = None


@dataclass(frozen=True)
class Recording:
    behaviour: Literal["final", "trajectory"] = "final"
    trace: bool = False


class Player(Protocol):
    """Plays one spec on one core. An outcome depends on its weights and episode alone."""

    def play(self, theta: np.ndarray, episodes: Sequence[Episode]) -> list[Outcome]: ...

    def close(self) -> None: ...
