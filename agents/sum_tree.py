"""Drawing in proportion to priorities, in logarithmic time (Schaul et al. 2016).

A tree is a float64 array: node i is the sum of nodes 2i and 2i + 1, the root is node 1, and the
second half holds the leaves.
"""

from typing import Any

import numpy as np

from rlrepro.agents.arrays import Array


def empty(leaves: int) -> np.ndarray:
    return np.zeros(2 << (leaves - 1).bit_length())


def read(xp: Any, tree: Array, leaves: Array) -> Array:
    return xp.take(tree, leaves + tree.shape[0] // 2)


def write(xp: Any, tree: Array, leaves: Array, priorities: Array) -> Array:
    """Sums are made afresh from both children, so that no rounding error builds up."""
    nodes = leaves + tree.shape[0] // 2
    tree = xp.put(tree, nodes, priorities)
    for _ in range(_depth(tree)):
        nodes = nodes // 2
        tree = xp.put(tree, nodes, xp.take(tree, 2 * nodes) + xp.take(tree, 2 * nodes + 1))
    return tree


def find(xp: Any, tree: Array, shares: Array) -> Array:
    """The leaves that lie at these shares, from 0 to 1, of the total."""
    left_over, nodes = shares * tree[1], np.ones(shares.shape, np.int64)
    for _ in range(_depth(tree)):
        left, right = xp.take(tree, 2 * nodes), xp.take(tree, 2 * nodes + 1)
        # Rounding must not lead into a branch that holds nothing.
        goes_right = (left_over >= left) & (right > 0)
        left_over = xp.where(goes_right, left_over - left, left_over)
        nodes = 2 * nodes + xp.cast(goes_right, np.int64)
    return nodes - tree.shape[0] // 2


def _depth(tree: Array) -> int:
    return tree.shape[0].bit_length() - 2
