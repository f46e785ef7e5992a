"""A policy without its weights: what a whole population has in common."""

from dataclasses import dataclass

import numpy as np

from rlrepro.core.architecture import Architecture
from rlrepro.gym_tf.spec import EnvConfig, Space


@dataclass(frozen=True, eq=False)
class Normaliser:
    """clip((observation - mean) / std, ±clip), in the arrays' own precision."""

    mean: np.ndarray
    std: np.ndarray
    clip: float

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scaled = (observations - self.mean) / self.std
        return np.clip(scaled, -self.clip, self.clip).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PolicySpec:
    """Discrete observations become one-hot, and are then stacked and normalised, in that order."""

    architecture: Architecture
    env: EnvConfig
    observation_space: Space
    action_space: Space
    normaliser: Normaliser | None = None
    reference_batch: np.ndarray | None = None  # float32 observations, for virtual batch norm
    # Above 1, the input is the last observations, oldest first, on a new leading axis.
    # An episode starts with its first observation repeated.
    stacked_frames: int = 1
