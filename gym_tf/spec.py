"""What names an environment and what describes it. No TensorFlow here."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from rlrepro.gym_tf.atari_settings import AtariSettings
from rlrepro.schema import Count, Settings

MAX_WRAPPERS = 32

# Flat, or one entry that holds for every element. None is unbounded.
Side = tuple[float | None, ...]
Bounds = tuple[Side, Side]


class Wrapper(Settings):
    """`entry_point(env, **kwargs)`. In a config, the entry point alone will do."""

    entry_point: str
    """The wrapper's class or function, as `module:callable`."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Its arguments, after the environment."""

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
    """`ids.resolve` turns whatever the user typed as `id` into its one spelling."""

    id: str
    """A Gymnasium id, an Atari game, or your own class or function as `module:callable`."""
    max_episode_steps: Count | None = None
    """Replaces the environment's own time limit."""
    episode_cap: Count | None = 10_000
    """Cuts an episode where there is no time limit. A `cutoff` or `--max-steps` replaces it."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for making the environment."""
    wrappers: tuple[Wrapper, ...] = Field((), max_length=MAX_WRAPPERS)
    """Wrappers to put on it, innermost first."""
    rescale: bool | None = None
    """Whether networks see observations and actions in about [-1, 1], and images in [0, 1] with
    their channels last. By default they do, except on the papers' tasks."""
    observation_bounds: Bounds | None = None
    """The `[low, high]` to rescale observations by, each a number or a flat list. By default they
    are the space's own, and are measured before the run where those are missing or loose."""

    @field_validator("observation_bounds", mode="before")
    @classmethod
    def _one_number_for_all(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        return [side if isinstance(side, list | tuple) else [side] for side in given]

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
    """As a network sees it. A Box has `shape`, `low` and `high`, and the others have `choices`."""

    kind: Literal["box", "discrete", "multi_discrete"]
    shape: tuple[int, ...] = ()
    low: Side = ()
    high: Side = ()
    choices: tuple[int, ...] = ()
    start: tuple[int, ...] = ()  # the environment's own number for choice 0, if that is not 0
    own: "Space | None" = None  # of a rescaled Box: the environment's, with the bounds scaled by
    axes: tuple[int, ...] = ()  # of a rescaled image: the order in which `own`'s axes are taken


@dataclass(frozen=True)
class EnvInfo:
    kind: Literal["atari", "in_graph", "gymnasium"]
    observation: Space
    action: Space
    max_episode_steps: int | None  # its time limit, or else the config's cap
    steps_per_second: float  # of real time, for video
