"""Drawing in proportion to priorities, in logarithmic time (Schaul et al. 2016).

A tree is a tuple of float64 levels, leaves first. Entry i of a level is the sum of row i of the
level below. Rows of 16 take a quarter of a binary tree's operations, which here are the cost.
"""

from math import ceil
from typing import Any

import numpy as np

from rlrepro.system.arrays import Array

SumTree = tuple[Array, ...]

_ROW = 16
_ALMOST_ALL = 1 - 1e-12


def empty(leaves: int, room: int | None = None) -> SumTree:
    """Deep enough for `leaves`, with levels that hold only the first `room` of them."""
    rows, held = ceil(leaves / _ROW), ceil((room or leaves) / _ROW)
    return np.zeros(held * _ROW), *(empty(rows, held) if rows > 1 else ())


def first_leaves(tree: SumTree, count: int) -> SumTree:
    """The rows that hold them."""
    return tuple(x[: ceil(count / _ROW**depth) * _ROW] for depth, x in enumerate(tree, start=1))


def read(xp: Any, tree: SumTree, leaves: Array) -> Array:
    return xp.take(tree[0], leaves)


def write(xp: Any, tree: SumTree, leaves: Array, priorities: Array) -> SumTree:
    """Sums are made afresh from their rows, so that no rounding error builds up."""
    level = xp.put(tree[0], leaves, priorities)
    if len(tree) == 1:
        return (level,)
    parents = leaves // _ROW
    return level, *write(xp, tree[1:], parents, xp.sum(_rows(xp, level, parents), -1))


def find(xp: Any, tree: SumTree, shares: Array) -> Array:
    """The leaves that lie at these shares, from 0 to 1, of the total."""
    nodes, shares = np.zeros(shares.shape, np.int64), shares[..., None]
    for level in reversed(tree):
        rows = _rows(xp, level, nodes)
        ends = xp.cumsum(rows, -1)
        # Rounding must not lead past the end, or to an entry that holds nothing.
        point = xp.minimum(shares, _ALMOST_ALL) * ends[..., -1:]
        child = xp.cast(xp.argmax(xp.cast((ends > point) & (rows > 0), np.int32)), np.int64)
        chosen = xp.take(np.eye(_ROW), child)
        size, end = (xp.sum(x * chosen, -1)[..., None] for x in (rows, ends))
        nodes, shares = nodes * _ROW + child, 1 - (end - point) / size
    return nodes


def _rows(xp: Any, level: Array, numbers: Array) -> Array:
    return xp.take(xp.reshape(level, (-1, _ROW)), numbers)
