"""Each source's starting weights. Biases start at 0 and gains at 1, unless stated."""

from collections.abc import Mapping, Sequence
from math import prod, sqrt

import numpy as np

from rlrepro.agents.backend import one_blas_thread
from rlrepro.agents.settings import AgentSettings, Init
from rlrepro.core.architecture import Architecture
from rlrepro.core.custom_network import initial_weights

_TRUNCATED_DEVIATION = 0.87962566  # of a standard normal cut at ±2


def initial_theta(
    architectures: Sequence[Architecture],
    settings: AgentSettings,
    rng: np.random.Generator,
    output_scales: Mapping[str, float] | None = None,
) -> np.ndarray:
    """`output_scales` gives output layers their column lengths, where `init` sets those."""
    arrays, fan_in = [], 1
    custom = {}  # the user's network has its own initialisers
    for a in architectures:
        if a.layers[0].custom:
            custom = initial_weights(a.layers[0], a.input_shape, int(rng.integers(2**31)))
    for name, shape, _ in (variable for a in architectures for variable in a.variables()):
        layer, _, part = name.partition("/")
        if name in custom:
            arrays.append(custom[name])
        elif part.startswith("w"):
            scale = (output_scales or {}).get(layer, None if part == "w" else 1.0)
            arrays.append(_kernel(settings.init, shape, scale, rng))
            fan_in = prod(shape[:-1])
        elif part == "b" and settings.uniform_biases:
            arrays.append(rng.uniform(-1, 1, shape) / sqrt(fan_in))
        elif part == "b" and settings.init == "normal":
            arrays.append(rng.standard_normal(shape))
        else:
            arrays.append(np.full(shape, float(part.startswith("g"))))
    return np.concatenate(arrays, axis=None, dtype=np.float32)


def _kernel(
    init: Init, shape: tuple[int, ...], scale: float | None, rng: np.random.Generator
) -> np.ndarray:
    matrix = fan_in, fan_out = prod(shape[:-1]), shape[-1]
    if init == "orthogonal":
        with one_blas_thread():
            u, _, v = np.linalg.svd(rng.standard_normal(matrix), full_matrices=False)
        return (scale or sqrt(2)) * (u if u.shape == matrix else v)
    if init == "column_norm" or (init == "fan_in" and scale):
        kernel = rng.standard_normal(matrix)
        return (scale or 1.0) * kernel / np.linalg.norm(kernel, axis=0)
    if init == "fan_in":
        return sqrt(2.6 / fan_in) * _truncated_normal(matrix, rng)
    if init == "normal":
        return rng.standard_normal(matrix)
    if init == "glorot" and len(shape) == 4:
        return sqrt(2 / fan_in) / _TRUNCATED_DEVIATION * _truncated_normal(matrix, rng)
    limit = sqrt(6 / (fan_in + fan_out)) if init == "glorot" else 1 / sqrt(fan_in)
    return rng.uniform(-limit, limit, matrix)


def _truncated_normal(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    values = rng.standard_normal(shape)
    while (outside := np.abs(values) > 2).any():
        values[outside] = rng.standard_normal(outside.sum())
    return values
