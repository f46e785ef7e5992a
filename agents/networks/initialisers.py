"""Starting weights: drawn as each source draws them, or from the file that `init_from` names.

Biases start at 0 and gains at 1, unless stated. A file's variables are matched in their order,
since each source has its own names for layers.
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import prod, sqrt

import numpy as np

from rlrepro.agents.settings import AgentSettings, Init
from rlrepro.core.algorithm import Start
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.custom_network import initial_weights
from rlrepro.errors import InputError

_TRUNCATED_DEVIATION = 0.87962566  # of a standard normal cut at ±2
_BEHAVIOUR = ("kind", "activation", "stride", "padding", "norm", "per_frame")
_REMEDY = "give this config the file's network and environment"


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
        rows = _orthonormal(rng.standard_normal(sorted(matrix)))
        return (scale or sqrt(2)) * (rows if fan_in < fan_out else rows.T)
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


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Gram-Schmidt, in place. From normal rows it gives every rotation alike, as an SVD does.

    LAPACK's last bits depend on the processor, and those of `einsum` do not.
    """
    for number, row in enumerate(rows):
        earlier = rows[:number]
        row -= np.einsum("i,ij->j", np.einsum("ij,j->i", earlier, row), earlier)
        row /= sqrt(np.einsum("j,j", row, row))
    return rows


def _truncated_normal(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    values = rng.standard_normal(shape)
    while (outside := np.abs(values) > 2).any():
        values[outside] = rng.standard_normal(outside.sum())
    return values


def with_policy(theta: np.ndarray, architecture: Architecture, start: Start | None) -> np.ndarray:
    """θ, which begins with `architecture`'s variables, with the file's in their place."""
    if not start or not start.policy:
        return theta
    theirs = start.policy.spec.architecture
    theta = _replaced(theta, [architecture], theirs.unflatten(start.policy.theta), start.path)
    for layer, stored in zip_longest(architecture.layers, theirs.layers):
        for key in _BEHAVIOUR:
            if (ours := getattr(layer, key, None)) != (found := getattr(stored, key, None)):
                raise InputError(
                    f"init_from {start.path}: layer {(stored or layer).name} has the {key} "
                    f"{found!r} in the file, but {ours!r} here; {_REMEDY}"
                )
    return theta


def with_critic(
    theta: np.ndarray, parts: Sequence[Architecture], start: Start | None
) -> np.ndarray:
    """Likewise for a critic. Only other programs' files have one: a snapshot is just the policy."""
    if not start:
        return theta
    arrays = {name: array for name, array in start.critic.items() if "_rms/" not in name}
    return _replaced(theta, parts, arrays, start.path) if arrays else theta


def _replaced(
    theta: np.ndarray, parts: Sequence[Architecture], arrays: dict[str, np.ndarray], path: str
) -> np.ndarray:
    ours = [(v.name, v.shape) for part in parts for v in part.variables()]
    theirs = [(name, array.shape) for name, array in arrays.items()]
    for (name, shape), (stored, found) in zip_longest(ours, theirs, fillvalue=("", ())):
        if shape != found:
            there = f"{stored} has the shape {list(found)}" if stored else "nothing is left"
            here = f"{name} has {list(shape)}" if name else "the network has ended"
            raise InputError(f"init_from {path}: in the file {there}, but here {here}; {_REMEDY}")
    loaded = np.concatenate(list(arrays.values()), axis=None, dtype=np.float32)
    return np.concatenate([loaded, theta[len(loaded) :]])
