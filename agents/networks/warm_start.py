"""Starting from the weights of the file that `init_from` names.

Variables are matched in their order, since each source has its own names for layers.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from rlrepro.core.algorithm import Start
from rlrepro.core.architecture import Architecture
from rlrepro.errors import InputError

_BEHAVIOUR = ("kind", "activation", "stride", "padding", "norm", "per_frame")
_REMEDY = "give this config the file's network and environment"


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
