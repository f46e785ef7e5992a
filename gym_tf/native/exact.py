"""TensorFlow code that gives the same bits on every x86-64 processor with AVX2 and FMA.

XLA's programs are compiled for one fixed processor (src/exact/program.cc). TensorFlow's own kernels
are the same machine code everywhere, except for products and convolutions, which oneDNN chooses as
it runs, and for roots and reciprocals, which start from an approximate instruction. All those are
replaced by ours. Nothing here changes a setting of the process.
"""

from collections.abc import Callable
from typing import Any

import optree

from rlrepro.gym_tf.native.backend import compiled_ops, is_exact
from rlrepro.system import tf_internals
from rlrepro.system.runtime import Tensor, tf

# The name scope of our layers. A user's subclass may convolve in ways that our ops do not.
LAYER_SCOPE = "rlrepro_layer"
# With the attributes that src/exact/ops.cc reads.
_REPLACED = {
    **dict.fromkeys(("Sqrt", "Rsqrt", "Reciprocal"), ()),
    "MatMul": ("transpose_a", "transpose_b"),
    **dict.fromkeys(
        ("Conv2D", "Conv2DBackpropFilter", "Conv2DBackpropInput"), ("strides", "padding")
    ),
}


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`tf.function(jit_compile=True)` for the CPU, to be called while a graph is traced.

    `function` must be given every tensor of that graph which it uses. It has no gradient.
    """
    if not is_exact():
        return tf.function(function, jit_compile=True, autograph=False)

    def call(*arguments: Any) -> Any:
        leaves: list[Any]
        leaves, structure = optree.tree_flatten(arguments)  # type: ignore[arg-type]
        tensors = [tf.convert_to_tensor(leaf) for leaf in leaves]
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]
        layouts = []

        @tf.function(jit_compile=True, autograph=False)
        def flat(*leaves: Tensor) -> list[Tensor]:
            results, layout = optree.tree_flatten(function(*structure.unflatten(leaves)))
            layouts.append(layout)
            return results

        with tf_internals.eager_mode():
            traced = flat.get_concrete_function(*specs)
            module = None if traced.variables else tf_internals.xla_module(traced, specs)
        if module is None:  # as where a user's algorithm has variables, which only TensorFlow keeps
            return layouts[-1].unflatten(traced(*tensors))
        results = compiled_ops().rlrepro_program(
            [*tensors, *traced.captured_inputs],
            module=module,
            types=[output.dtype for output in traced.outputs],
            shapes=[output.shape for output in traced.outputs],
        )
        return layouts[-1].unflatten(results)

    return call


def with_our_ops(graph: Any) -> Any:
    """A copy of the graph, whose tensors have the same names."""
    definition = graph.as_graph_def(add_shapes=True)
    bodies = (function.node_def for function in definition.library.function)
    for node in (node for nodes in (definition.node, *bodies) for node in nodes):
        if node.op.startswith("Conv2D") and LAYER_SCOPE not in node.name:
            continue
        if node.op in _REPLACED and node.attr["T"].type == tf.float32:
            kept = _REPLACED[node.op]
            for name in [name for name in node.attr if name not in kept and name[0] != "_"]:
                del node.attr[name]
            node.op = f"Rlrepro{node.op}"
    with tf.Graph().as_default() as copy:
        tf.import_graph_def(definition, name="")
    return copy
