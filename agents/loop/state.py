"""All that an agent knows, as a tree of arrays, and as a checkpoint's arrays by name."""

import re
from typing import NamedTuple

import numpy as np
import optree

from rlrepro.agents.parts.replay_buffer import Buffer
from rlrepro.system.arrays import Array, Tree, tree_map


class TrainState(NamedTuple):
    learner: Tree  # weights, and their optimisers' state
    collector: Tree  # the episodes under way, and any replay


class Clock(NamedTuple):
    cycles: Array
    steps: Array


# A name is the path of fields that leads to an array. These bring release 0.1.0's up to date.
_RENAMED = (
    (r"^(theta|slots)", r"learner.\1"),
    (r"^shared\.", "learner.shared."),
    (r"^workers\.local\.", "learner.local."),
    (r"^(workers\.)?actor\.(situation\.)?", "collector."),
    (r"^experience\.situation\.", "collector.rollout."),
    (r"^experience\.", "collector."),
    (r"\.books\.", ".stats."),
)


def to_arrays(state: TrainState) -> dict[str, np.ndarray]:
    """Copies, without the rows of a replay that hold nothing yet."""
    state = tree_map(lambda x: x.filled() if _is_buffer(x) else x, state, is_leaf=_is_buffer)
    return {name: np.array(array) for name, array in _by_name(state)}


def from_arrays(arrays: dict[str, np.ndarray], like: TrainState) -> TrainState:
    # The slots of an environment on the host never change, and 0.1.0 stored something else there.
    saved = {_renamed(name): array for name, array in arrays.items() if not name.endswith(".env")}
    leaves = [
        blank if name.endswith(".env") else _padded(saved[name], np.shape(blank))
        for name, blank in _by_name(like)
    ]
    return optree.tree_structure(like).unflatten(leaves)  # type: ignore[arg-type,return-value]


def _renamed(name: str) -> str:
    for old, new in _RENAMED:
        name = re.sub(old, new, name)
    return name


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    whole = np.zeros(shape, array.dtype)  # costs nothing until it is written to
    whole[tuple(map(slice, array.shape))] = array
    return whole


def _is_buffer(node: Tree) -> bool:
    return isinstance(node, Buffer)


def _by_name(tree: Tree) -> list[tuple[str, Array]]:
    accessors, leaves, _ = optree.tree_flatten_with_accessor(tree)
    names = (".".join(str(getattr(e, "field", e.entry)) for e in path) for path in accessors)
    return list(zip(names, leaves, strict=True))
