"""All that an agent knows, as a tree of arrays, and as a checkpoint's arrays by name."""

from typing import NamedTuple

import numpy as np
import optree

from rlrepro.agents.parts.replay_buffer import Buffer, padded
from rlrepro.system.arrays import Array, Tree, tree_map


class TrainState(NamedTuple):
    learner: Tree  # weights, and their optimisers' state
    collector: Tree  # the episodes under way, and any replay


class Clock(NamedTuple):
    cycles: Array
    steps: Array


Carry = tuple[TrainState, Clock]

# An array's name is the path of fields that leads to it. These follow from the config, and are not
# stored: the slots of an environment on the host, and the size that a replay grows to.
_CONSTANT = (".env", "buffer.capacity")


def with_room(state: TrainState, steps: int) -> TrainState:
    """Any replay in it can take so many more."""
    return tree_map(lambda x: x.with_room(steps) if _is_buffer(x) else x, state, is_leaf=_is_buffer)


def to_arrays(state: TrainState) -> dict[str, np.ndarray]:
    """Copies, except for a replay: its filled rows are views, which the next step changes."""

    def kept(node: Tree) -> Tree:
        return node.filled() if _is_buffer(node) else np.array(node)

    held = tree_map(kept, state, is_leaf=_is_buffer)
    return {name: np.asarray(x) for name, x in _by_name(held) if not name.endswith(_CONSTANT)}


def from_arrays(arrays: dict[str, np.ndarray], like: TrainState) -> TrainState:
    leaves = [
        blank if name.endswith(_CONSTANT) else padded(arrays[name], np.shape(blank))
        for name, blank in _by_name(like)
    ]
    return optree.tree_structure(like).unflatten(leaves)  # type: ignore[arg-type,return-value]


def _is_buffer(node: Tree) -> bool:
    return isinstance(node, Buffer)


def _by_name(tree: Tree) -> list[tuple[str, Array]]:
    accessors, leaves, _ = optree.tree_flatten_with_accessor(tree)
    names = (".".join(str(getattr(e, "field", e.entry)) for e in path) for path in accessors)
    return list(zip(names, leaves, strict=True))
