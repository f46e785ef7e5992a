"""ES's estimate of the gradient, from noise indices and returns."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlrepro.neuroevolution.genomes.noise import noise_table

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
