"""A policy without its weights: what a whole population has in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.inputs import encode
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.system.arrays import NUMPY, Array


@dataclass(frozen=True, eq=False)
class Normaliser:
    """clip((observation - mean) / std, ±clip), in the arrays' own precision; gives float32."""

    mean: Array
    std: Array
    clip: float

    def __call__(self, observations: Array, xp: Any = NUMPY) -> Array:
        scaled = (observations - self.mean) / self.std
        return xp.cast(xp.clip(scaled, -self.clip, self.clip), np.float32)


@dataclass(frozen=True, eq=False)
class PolicySpec:
    """Observations are encoded as their space says, then stacked, and then normalised."""

    architecture: Architecture
    env: EnvConfig
    observation_space: Space
    action_space: Space
    normaliser: Normaliser | None = None
    reference_batch: np.ndarray | None = None  # raw float32 observations, for virtual batch norm
    # Above 1, the input is the last observations, oldest first, on a new leading axis.
    # An episode starts with its first observation repeated.
    stacked_frames: int = 1
    # Instead, each frame is normalised before it is stacked, and an episode starts with zeros.
    blank_history: bool = False
    # Whether its published score was played with sampled actions, where an old file shows that.
    sampled: bool | None = None
    stand_ins: tuple[str, ...] = ()  # sentences: what an old file lacked, and what is used instead

    @property
    def is_rescaled(self) -> bool:
        return bool(self.observation_space.own or self.action_space.own)

    def normalised(self, x: np.ndarray) -> np.ndarray:
        return self.normaliser(x) if self.normaliser else np.asarray(x, np.float32)

    @property
    def reference_inputs(self) -> np.ndarray:
        """The reference batch as the first layer sees it."""
        if self.reference_batch is None:
            raise ValueError("virtual batch norm needs a reference batch")
        return self.normalised(encode(self.observation_space, self.reference_batch))
