"""Two interchangeable sets of array operations, so that acting is written once.

With `GRAPH`, a whole iteration becomes one XLA program. With `NUMPY`, the same lines run in NumPy
beside an environment that TensorFlow cannot see. Code that takes either calls it `xp`.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import optree

from rlrepro.system.runtime import tf

Array = Any  # a NumPy array or a tensor
Tree = Any  # tuples, named tuples and dictionaries of arrays; None is an empty branch
Body = Callable[[Tree, Tree], tuple[Tree, Tree]]

tree_map: Callable[..., Tree] = optree.tree_map
_SHORTEST_PADDING = 64


def rows(mask: Array, like: Array) -> Array:
    """`mask` [n], shaped to broadcast over the rows of `like` [n, ...]."""
    return mask[(slice(None), *[None] * (len(like.shape) - 1))]


def _length(tree: Tree) -> int:
    return optree.tree_leaves(tree)[0].shape[0]


class NumpyOps:
    where = staticmethod(np.where)
    minimum = staticmethod(np.minimum)
    maximum = staticmethod(np.maximum)
    sqrt = staticmethod(np.sqrt)
    exp = staticmethod(np.exp)
    sign = staticmethod(np.sign)
    concatenate = staticmethod(np.concatenate)
    stack = staticmethod(np.stack)
    zeros_like = staticmethod(np.zeros_like)
    sum = staticmethod(np.add.reduce)
    reduce_any = staticmethod(np.count_nonzero)  # on a few numbers, `np.any` is far slower
    cumsum = staticmethod(np.cumsum)
    cast = staticmethod(np.asarray)
    reshape = staticmethod(np.ndarray.reshape)

    @staticmethod
    def clip(x: Array, low: Array, high: Array) -> Array:
        return np.minimum(np.maximum(x, low), high)  # on a few numbers, `np.clip` is far slower

    @staticmethod
    def cond(condition: Array, if_true: Callable[[], Tree], if_false: Callable[[], Tree]) -> Tree:
        return if_true() if condition else if_false()

    @staticmethod
    def softplus(x: Array) -> Array:
        return np.logaddexp(0, x, dtype=np.float64).astype(x.dtype)  # rounds off libm's last bits

    @staticmethod
    def argmax(x: Array) -> Array:
        return x.argmax(axis=-1).astype(np.int32)

    @staticmethod
    def at_argmax(values: np.ndarray, x: Array) -> Array:
        """For `x` [n, group, choice]: the entry of `values` [group, choice] at each argmax."""
        return values[np.arange(len(values)), x.argmax(axis=-1)]

    @staticmethod
    def take(array: Array, index: Array) -> Array:
        return array.take(index, axis=0)

    @staticmethod
    def put(array: Array, index: Array, values: Array) -> Array:
        """Reuses `array`."""
        array[index] = values
        return array

    @staticmethod
    def scan(
        body: Body,
        carry: Tree,
        inputs: Tree,
        *,
        count: Array = None,
        until: Callable[[Tree], Array] | None = None,
    ) -> tuple[Tree, Tree]:
        """`carry, output = body(carry, row)` for each row of `inputs`, and the stacked outputs.

        It stops after `count` rows or once `until(carry)`. Rows of zeros may follow the outputs.
        """
        leaves, structure = optree.tree_flatten(inputs)
        # Leaves alone: thousands of kept tuples would have the garbage collector walk TensorFlow.
        kept: list[Array] = []
        turns = 0
        for row in islice(zip(*leaves, strict=True), None if count is None else int(count)):
            carry, output = body(carry, structure.unflatten(row))
            if not turns:
                arrays, layout = optree.tree_flatten(output)
            kept += layout.flatten_up_to(output)
            turns += 1
            if until and until(carry):
                break
        if not turns:
            return carry, None
        if until:
            # Few distinct lengths, because each is compiled afresh.
            padded = min(_length(inputs), max(_SHORTEST_PADDING, 1 << (turns - 1).bit_length()))
            kept += [np.zeros_like(array) for array in arrays] * (padded - turns)
        width = len(arrays)
        return carry, layout.unflatten([np.array(kept[leaf::width]) for leaf in range(width)])


class GraphOps:
    def __getattr__(self, name: str) -> Any:
        """The operations that TensorFlow and NumPy spell alike."""
        return getattr(tf, name)

    @staticmethod
    def concatenate(arrays: list[Array], axis: int) -> Array:
        return tf.concat(arrays, axis)

    @staticmethod
    def sum(x: Array, axis: int | None) -> Array:
        return tf.reduce_sum(x, axis)

    @staticmethod
    def clip(x: Array, low: Array, high: Array) -> Array:
        return tf.minimum(tf.maximum(x, low), high)

    @staticmethod
    def softplus(x: Array) -> Array:
        return tf.math.softplus(x)

    @staticmethod
    def argmax(x: Array) -> Array:
        return tf.argmax(x, axis=-1, output_type=tf.int32)

    @staticmethod
    def at_argmax(values: np.ndarray, x: Array) -> Array:
        """Written out, it is one fused loop under XLA, where an argmax and a gather are not."""
        best, value = x[..., 0], values[..., 0] + tf.zeros_like(x[..., 0], values.dtype)
        for choice in range(1, x.shape[-1]):
            better = x[..., choice] > best
            best = tf.where(better, x[..., choice], best)
            value = tf.where(better, values[..., choice], value)
        return value

    @staticmethod
    def take(array: Array, index: Array) -> Array:
        return tf.gather(array, index)

    @staticmethod
    def put(array: Array, index: Array, values: Array) -> Array:
        if not index.shape.rank:
            index, values = index[None], values[None]
        return tf.tensor_scatter_nd_update(array, index[:, None], values)

    @staticmethod
    def scan(
        body: Body,
        carry: Tree,
        inputs: Tree,
        *,
        first: Array = 0,
        count: Array = None,
        until: Callable[[Tree], Array] | None = None,
        reverse: bool = False,
    ) -> tuple[Tree, Tree]:
        """As `NumpyOps.scan`, from row `first`. A loop in the graph, whatever its length."""
        length = _length(inputs)
        leaves, structure = optree.tree_flatten(carry)
        leaves = [tf.convert_to_tensor(leaf) for leaf in leaves]
        if length == 1 and count is None:
            carry, output = body(structure.unflatten(leaves), tree_map(lambda x: x[0], inputs))
            return carry, tree_map(lambda x: x[None], output)

        # Traced before the loop is built, to learn what the outputs look like.
        @tf.function(autograph=False)
        def turn(row: Array, *leaves: Array) -> Any:
            after, output = body(
                structure.unflatten(leaves), tree_map(lambda x: tf.gather(x, row), inputs)
            )
            return structure.flatten_up_to(after), output

        traced = turn.get_concrete_function(tf.TensorSpec((), tf.int32), *leaves)
        examples, output_structure = optree.tree_flatten(traced.structured_outputs[1])

        def goes_on(index: Array, leaves: list[Array], _: Any) -> Array:
            more = index < (length if count is None else count)
            return more & ~until(structure.unflatten(leaves)) if until else more

        def advance(index: Array, leaves: list[Array], stacks: list[Any]) -> Any:
            row = length - 1 - index if reverse else index
            leaves, output = traced(row, *leaves)
            written = zip(stacks, optree.tree_leaves(output), strict=True)
            return index + 1, leaves, [stack.write(row, value) for stack, value in written]

        stacks = [tf.TensorArray(x.dtype, length, element_shape=x.shape) for x in examples]
        _, leaves, stacks = tf.while_loop(
            goes_on, advance, (first, leaves, stacks), parallel_iterations=1
        )
        return structure.unflatten(leaves), output_structure.unflatten([s.stack() for s in stacks])


NUMPY: Any = NumpyOps()
GRAPH: Any = GraphOps()
scan: Callable[..., tuple[Tree, Tree]] = GraphOps.scan  # for code that is only ever TensorFlow's
