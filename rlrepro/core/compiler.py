"""TensorFlow functions as functions of NumPy arrays, in sessions that can be closed.

A `tf.function` would be plainer, but TensorFlow never frees what it compiled for one, so a search
over settings would grow with every trial. A session also costs far less for each call.
Within one, `==` on tensors compares their identity: say `tf.equal`.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
import optree

from rlrepro.gym_tf.native import exact
from rlrepro.gym_tf.native.backend import is_exact
from rlrepro.system import tf_internals
from rlrepro.system.runtime import Device, eager, tf


class Compiler:
    """Owns what it compiles, until `close`. Only the last few XLA programs outlive that."""

    def __init__(
        self, device: Device = "cpu", *, xla: bool = True, few_ops: bool = False, ours: bool = False
    ) -> None:
        """`few_ops` says that the programs gain nothing from running their ops side by side.

        `ours` says that they hold no network of the user's, and may take the stand-ins of `exact`.
        """
        self.device, self.xla, self._few_ops = device, xla, few_ops
        self._our_ops = ours and not xla and device == "cpu" and is_exact()
        self._sessions: list[Any] = []
        self._lock = Lock()
        if device == "gpu":  # these hold for the whole process
            tf.config.set_soft_device_placement(True)  # off, if its first op was in a graph
            tf.config.experimental.enable_tensor_float_32_execution(False)
            tf.config.experimental.enable_op_determinism()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` maps trees of tensors to a tree. Each set of shapes is compiled once."""
        programs: dict[Any, Callable[..., Any]] = {}

        def call(*arguments: Any) -> Any:
            leaves: list[Any]
            leaves, structure = optree.tree_flatten(arguments)  # type: ignore[arg-type]
            arrays = [np.asarray(leaf) for leaf in leaves]
            key = (structure, *[array.shape for array in arrays])
            if key not in programs:
                with self._lock:
                    if key not in programs:
                        programs[key] = self._build(function, structure, arrays)
            return programs[key](arrays)

        return call

    def traced(self, function: Callable[..., Any]) -> Any:
        if self.xla and self.device == "cpu":
            return tf.function(exact.jit(function), autograph=False)
        return tf.function(function, jit_compile=self.xla, autograph=False)

    def close(self) -> None:
        while self._sessions:
            self._sessions.pop().close()

    def _build(
        self, function: Callable[..., Any], structure: Any, examples: list[np.ndarray]
    ) -> Callable[..., Any]:
        # Traced outside the session's graph: a tf-keras layer that is made within one turns every
        # layer of its class, the user's too, into TensorFlow 1's kind.
        specs = [tf.TensorSpec(array.shape, array.dtype) for array in examples]
        with eager():
            traced = self.traced(
                lambda *leaves: function(*structure.unflatten(leaves))
            ).get_concrete_function(*specs)
        graph = tf.Graph()
        with graph.as_default(), tf.device(f"/{self.device}:0"):
            feeds = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in examples]
            fetches, result = optree.tree_flatten(traced(*feeds))
        if self._our_ops:
            graph = exact.with_our_ops(graph)
        with tf_internals.own_thread_pool():
            session = tf.compat.v1.Session(graph=graph, config=self._config())
        self._sessions.append(session)
        run = tf_internals.quick_callable(session, feeds, fetches)
        return lambda arrays: result.unflatten(run(*arrays))

    def _config(self) -> Any:
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        if self.device == "cpu":
            config.device_count["GPU"] = 0
        if self.xla or self._few_ops:
            config.inter_op_parallelism_threads = -1  # the calling thread
        if self.xla:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
        if self._our_ops:  # or on some processors oneDNN's fused kernels come in
            rewriting = config.graph_options.rewrite_options
            rewriting.remapping = rewriting.OFF
        return config
