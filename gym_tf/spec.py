"""What names an environment and what describes it. No TensorFlow here."""

from dataclasses import dataclass
from typing import Literal

from rlrepro.gym_tf.atari.settings import AtariSettings
from rlrepro.schema import Count, Settings

ATARI_STARTS = 30
FRAMES_PER_STEP = 4


class EnvConfig(AtariSettings):
    """`registry.resolve` turns whatever the user typed as `id` into its one spelling."""

    id: str
    max_episode_steps: Count | None = None  # replaces the environment's own limit


class Space(Settings):
    """A Box has `shape`, `low` and `high`; Discrete and MultiDiscrete have `choices`."""

    kind: Literal["box", "discrete", "multi_discrete"]
    shape: tuple[int, ...] = ()
    # Flat, or one entry that holds for every element. None is unbounded.
    low: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    choices: tuple[int, ...] = ()


@dataclass(frozen=True)
class EnvInfo:
    kind: Literal["atari", "in_graph", "gymnasium"]
    observation: Space
    action: Space
    max_episode_steps: int | None
    steps_per_second: float  # of real time, for video


def noop_count(episode_seed: int) -> int:
    """All that a seed decides in an Atari episode. Seeds 0 to 29 are the 30 starts in order."""
    return 1 + episode_seed % ATARI_STARTS
