"""The keys of a config's [env] table that say how an Atari game is played and seen."""

from typing import Literal

from rlrepro.schema import Settings

AtariPreprocessing = Literal["bilinear", "antialiased", "area"]


class AtariSettings(Settings):
    # bilinear: Uber's GPU program. antialiased: its CPU program. area: the DQN wrappers.
    preprocessing: AtariPreprocessing = "bilinear"
