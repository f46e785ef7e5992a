"""TensorFlow functions as functions of NumPy arrays, in sessions that can be closed.

A `tf.function` would be plainer, but TensorFlow never frees what it compiled for one, so a search
over settings would grow with every trial. A session also costs far less for each call.
Within one, `==` on tensors compares their identity: say `tf.equal`.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import optree

from rlrepro.system.arrays import Tree, tree_map
from rlrepro.system.runtime import Device, eager, tf

_opening = Lock()


class Compiler:
    """Owns what it compiles, until `close`. With `whole`, an iteration is one program.

    With `threads`, programs use the native ops on so many, and so cannot be XLA's.
    """

    def __init__(
        self, device: Device = "cpu", *, xla: bool = True, whole: bool = False, threads: int = 0
    ) -> None:
        self.device, self.xla, self.whole = device, xla and not threads, whole
        self.threads = threads
        self._sessions: list[Any] = []
        self._lock = Lock()
        if device == "gpu":  # both hold for the whole process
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

    def part(self, function: Callable[..., Any], *, resident: bool = False) -> Callable[..., Any]:
        """TensorFlow code, made callable from a cycle.

        With `resident`, the result (or the first of several) is weights. A GPU keeps them, as
        tensors that later calls read in place.
        """
        if self.whole:
            return function
        return self._on_gpu(function, resident) if self.device == "gpu" else self(function)

    def close(self) -> None:
        while self._sessions:
            self._sessions.pop().close()

    def _on_gpu(self, function: Callable[..., Any], resident: bool) -> Callable[..., Any]:
        """A `tf.function`, since a session takes and gives only the host's arrays."""
        traced = self._function(function)

        def call(*arguments: Any) -> Any:
            arguments = tree_map(lambda x: x if tf.is_tensor(x) else np.asarray(x), arguments)
            with tf.device("/gpu:0"):
                result = traced(*arguments)
            if not resident:
                return _on_host(result)
            return (result[0], *_on_host(result[1:])) if isinstance(result, tuple) else result

        return call

    def _build(
        self, function: Callable[..., Any], structure: Any, examples: list[np.ndarray]
    ) -> Callable[..., Any]:
        # Traced outside the session's graph: a tf-keras layer that is made within one turns every
        # layer of its class, the user's too, into TensorFlow 1's kind.
        specs = [tf.TensorSpec(array.shape, array.dtype) for array in examples]
        with eager():
            traced = self._function(
                lambda *leaves: function(*structure.unflatten(leaves))
            ).get_concrete_function(*specs)
        graph = tf.Graph()
        # Only now, once `tf` has loaded TensorFlow in its own way.
        from tensorflow.core.protobuf.config_pb2 import CallableOptions

        with graph.as_default(), tf.device(f"/{self.device}:0"):
            feeds = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in examples]
            fetches, result = optree.tree_flatten(traced(*feeds))
        with _own_thread_pool():
            session = tf.compat.v1.Session(graph=graph, config=self._config())
        self._sessions.append(session)
        run = session._make_callable_from_options(
            CallableOptions(feed=[t.name for t in feeds], fetch=[t.name for t in fetches])
        )
        return lambda arrays: result.unflatten(run(*arrays))

    def _function(self, function: Callable[..., Any]) -> Any:
        return tf.function(function, jit_compile=self.xla, autograph=False)

    def _config(self) -> Any:
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        if self.device == "cpu":
            config.device_count["GPU"] = 0
        if self.xla or self.threads:
            config.inter_op_parallelism_threads = -1  # few ops: run them on the calling thread
        if self.xla:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
        return config


def _on_host(tree: Tree) -> Tree:
    return tree_map(np.array, tree)


@contextmanager
def _own_thread_pool() -> Iterator[None]:
    """Makes a new session heed its own thread count, on which the last bits of a product depend.

    Otherwise the process's first op, which may be the caller's, fixes the count for every session.
    TensorFlow has this switch only in C++.
    """
    from tensorflow.python.client import _pywrap_tf_session

    library = ctypes.CDLL(_pywrap_tf_session.__file__)
    is_shared = ctypes.c_bool.in_dll(
        library, "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
    )
    with _opening:
        before, is_shared.value = is_shared.value, False
        try:
            yield
        finally:
            is_shared.value = before
