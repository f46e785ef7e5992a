"""The optimisers of upstream's ES, each with its own formula. Their state starts at 0."""

from math import sqrt
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rlrepro.schema import Settings

Decay = Annotated[float, Field(ge=0, lt=1)]


class OptimizerSettings(Settings):
    # sgd: v ← μv + u. damped_sgd: v ← μv + (1 − μ)u.
    kind: Literal["adam", "sgd", "damped_sgd"] = "adam"
    learning_rate: Annotated[float, Field(gt=0)] = 0.01  # α
    momentum: Decay = 0.9  # μ of the two SGDs
    beta1: Decay = 0.9  # Adam's decay of the mean
    beta2: Decay = 0.999  # and of the mean square
    epsilon: Annotated[float, Field(gt=0)] = 1e-8  # added to Adam's root mean square

    def fresh_moments(self, size: int) -> np.ndarray:
        return np.zeros((2 if self.kind == "adam" else 1, size), np.float32)

    def descend(
        self, gradient: np.ndarray, moments: np.ndarray, update: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The change to θ, and the new moments. `update` counts from 1."""
        if self.kind != "adam":
            share = 1 - self.momentum if self.kind == "damped_sgd" else 1
            velocity = self.momentum * moments + share * gradient
            return -self.learning_rate * velocity[0], velocity
        first = self.beta1 * moments[0] + (1 - self.beta1) * gradient
        second = self.beta2 * moments[1] + (1 - self.beta2) * np.square(gradient)
        rate = self.learning_rate * sqrt(1 - self.beta2**update) / (1 - self.beta1**update)
        return -rate * first / (np.sqrt(second) + self.epsilon), np.stack([first, second])
