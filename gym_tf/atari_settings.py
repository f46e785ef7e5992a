"""The keys of a config's [env] table that say how an Atari game is played and seen.

They are part of a policy's preprocessing: they are saved with it, and hold wherever it plays.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from rlrepro.schema import Settings

ATARI_STARTS = 30
FRAMES_PER_STEP = 4  # in the papers

_Frames = Annotated[int, Field(ge=1, le=60, strict=True)]
AtariPreprocessing = Literal["bilinear", "antialiased", "area", "opencv_linear"]


class AtariSettings(Settings):
    preprocessing: AtariPreprocessing = "bilinear"
    """How a screen becomes an image. `bilinear` is as in Uber's GPU program, `antialiased` its CPU
    program, `area` the wrappers of OpenAI's baselines, and `opencv_linear` muupan/async-rl, whose
    grey has the weights of green and blue swapped."""
    stack_padding: Literal["zeros", "repeat"] | None = None
    """What comes before the first image of a new frame stack. None is `zeros` for `bilinear` and
    `opencv_linear`, and `repeat` for the others."""
    fire_at_start: bool = True
    """If the game has FIRE, play a step each of actions 1 and 2 before the policy takes over."""
    restart_after_lost_life: bool = False
    """After a lost life, play one no-op step, fire as at the start, and begin a new frame stack.
    All of it belongs to the step that lost the life, rewards included."""
    repeat_action_probability: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Sticky actions (Machado et al. 2018): the chance, at each frame, that the joystick stays as
    it was. None is what the id says: 0.25 for v0 and v5, and otherwise 0."""
    frames_per_step: tuple[_Frames, _Frames] | None = None
    """A number, or the least and the most of a uniform draw. None is what the id says: 2 to 4 for
    Pong-v4, 3 for SpaceInvadersDeterministic-v4, and otherwise 4."""
    roms: str | None = None
    """A folder with the game's ROM, such as pong.bin, to play in place of ale-py's."""

    @field_validator("frames_per_step", mode="before")
    @classmethod
    def _one_number_is_both(cls, given: Any) -> Any:
        return (given, given) if isinstance(given, int) else given

    @field_validator("frames_per_step")
    @classmethod
    def _least_first(cls, frames: tuple[int, int] | None) -> tuple[int, int] | None:
        if frames and frames[0] > frames[1]:
            raise ValueError("give the least first, as in [2, 4]")
        return frames

    @property
    def frame_range(self) -> tuple[int, int]:
        return self.frames_per_step or (FRAMES_PER_STEP, FRAMES_PER_STEP)

    @property
    def is_random(self) -> bool:
        """Whether an episode draws random numbers once it has started."""
        return bool(self.repeat_action_probability) or len(set(self.frame_range)) > 1

    def start_of(self, episode_seed: int) -> int:
        """The least seed that plays the same episode. Often all that it decides is the no-ops."""
        return episode_seed if self.is_random else episode_seed % ATARI_STARTS

    def unlike_the_papers(self) -> str | None:
        """Why its scores cannot be compared with those of the papers' protocol, or None."""
        if self.repeat_action_probability:
            return f"it has sticky actions ({self.repeat_action_probability:g})"
        if set(self.frame_range) != {FRAMES_PER_STEP}:
            frames = " to ".join(map(str, dict.fromkeys(self.frame_range)))
            return f"a step lasts {frames} frames, not {FRAMES_PER_STEP}"
        return None

    @property
    def repeats_first_image(self) -> bool:
        if self.stack_padding is None:
            return self.preprocessing in ("antialiased", "area")
        return self.stack_padding == "repeat"
