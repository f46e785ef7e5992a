"""ES's estimate of the gradient, from noise indices and returns, and the step along it."""

from collections.abc import Sequence
from math import sqrt
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.schema import Decay, Positive, Settings

_TILE_ROWS, _TILE_COLUMNS = 32, 4096  # half a megabyte of noise at a time


def centered_ranks(values: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5, over all elements. Ties share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    mean_ranks = np.cumsum(counts) - (counts + 1) / 2
    return mean_ranks[inverse].reshape(values.shape) / (values.size - 1) - 0.5


def mirrored_gradient(indices: Sequence[int], weights: np.ndarray, size: int) -> np.ndarray:
    """Σ (w⁺ − w⁻) ε(i) / 2n for `weights` [n, 2]. Like upstream's, it is not divided by σ."""
    factors = ((weights[:, 0] - weights[:, 1]) / weights.size).astype(np.float32)
    rows, factors = np.asarray(indices)[factors != 0], factors[factors != 0]
    gradient = np.zeros(size, np.float32)
    for start in range(0, size, _TILE_COLUMNS):
        part = gradient[start : start + _TILE_COLUMNS]
        windows = sliding_window_view(noise_table()[start:], len(part))
        for first in range(0, len(rows), _TILE_ROWS):
            tile = slice(first, first + _TILE_ROWS)
            # Not a BLAS product, whose order of summation changes with its threads.
            part += np.einsum("i,ij->j", factors[tile], windows[rows[tile]])
    return gradient


class OptimizerSettings(Settings):
    """Upstream's optimisers, each with its own formula. Their moments start at 0."""

    kind: Literal["adam", "sgd", "damped_sgd"] = "adam"
    """`sgd` is v ← μv + u, as in Uber's GPU program; `damped_sgd` is v ← μv + (1 − μ)u, as in
    its CPU program."""
    learning_rate: Positive = 0.01
    """α, the size of a step."""
    momentum: Decay = 0.9
    """μ, of the two kinds of SGD."""
    beta1: Decay = 0.9
    """Adam's decay of the gradient's mean."""
    beta2: Decay = 0.999
    """Adam's decay of its mean square."""
    epsilon: Positive = 1e-8
    """Added to Adam's root mean square."""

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
