"""What names an environment and what describes it. No TensorFlow here."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from rlrepro.gym_tf.atari.settings import AtariSettings
from rlrepro.schema import Count, Settings

ATARI_STARTS = 30
FRAMES_PER_STEP = 4
MAX_WRAPPERS = 32


class Wrapper(Settings):
    """`entry_point(env, **kwargs)`. In a config, the entry point alone will do."""

    entry_point: str  # module:callable
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"entry_point": given} if isinstance(given, str) else given

    @field_validator("entry_point")
    @classmethod
    def _names_a_module(cls, name: str) -> str:
        if ":" not in name:
            raise ValueError("write module:callable, such as gymnasium.wrappers:ClipAction")
        return name


class EnvConfig(AtariSettings):
    """`registry.resolve` turns whatever the user typed as `id` into its one spelling."""

    id: str
    max_episode_steps: Count | None = None  # replaces the environment's own limit
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)  # for making the environment
    wrappers: tuple[Wrapper, ...] = Field((), max_length=MAX_WRAPPERS)  # innermost first

    @field_validator("wrappers", mode="before")
    @classmethod
    def _one_needs_no_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    def __hash__(self) -> int:
        return hash(self.id)  # pydantic's own would stop at the dictionaries

    @property
    def is_plain(self) -> bool:
        """Whether it is made from its id alone."""
        return not (self.kwargs or self.wrappers)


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
