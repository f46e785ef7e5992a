"""The keys of a config's [env] table that say how an Atari game is played and seen.

They are part of a policy's preprocessing: they are saved with it, and hold wherever it plays.
"""

from typing import Literal

from rlrepro.schema import Settings

AtariPreprocessing = Literal["bilinear", "antialiased", "area", "opencv_linear"]


class AtariSettings(Settings):
    # bilinear: Uber's GPU program. antialiased: its CPU program. area: the DQN wrappers.
    # opencv_linear: muupan/async-rl, whose grey has the weights of green and blue swapped.
    preprocessing: AtariPreprocessing = "bilinear"
    # What comes before the first image of a new frame stack. None is the preprocessing's own:
    # zeros for bilinear and opencv_linear, and repeat for the others.
    stack_padding: Literal["zeros", "repeat"] | None = None
    # If the game has FIRE, play a step each of actions 1 and 2 before the policy takes over.
    fire_at_start: bool = True
    # After a lost life, play one no-op step, fire as at the start, and begin a new frame stack.
    # All of it belongs to the step that lost the life, rewards included.
    restart_after_lost_life: bool = False

    @property
    def repeats_first_image(self) -> bool:
        if self.stack_padding is None:
            return self.preprocessing in ("antialiased", "area")
        return self.stack_padding == "repeat"
