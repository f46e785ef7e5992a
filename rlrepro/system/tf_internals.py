"""Every private name of TensorFlow that we use, so that an upgrade can break only this file.

None has a public equal. Each is looked up when it is needed. If it has gone, we fall back on the
nearest public way, with a note of what is lost. All but the first need `runtime.tf` loaded.
"""

import ctypes
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pkgutil import resolve_name
from threading import Lock
from typing import Any

logger = logging.getLogger(__name__)

_CONTEXT = "tensorflow.python.eager.context"
_SESSION_LIBRARY = "tensorflow.python.client._pywrap_tf_session"
_KERAS_3 = "keras.src.optimizers"  # the module by which TensorFlow loads it
_SHARES_THREAD_POOL = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
_V2_BEHAVIOURS = ("v2_tensorshape", "resource_variables", "tensor_equality", "control_flow_v2")
_NEEDS_EAGER = "rlrepro cannot be called while eager execution is off"

_opening = Lock()


@contextmanager
def without_keras_3() -> Iterator[None]:
    """Around TensorFlow's import, which then goes on as if Keras 3 were not installed.

    We never use it, and with Matplotlib and scikit-learn, which it loads, it is a third of that
    import's time. `import keras` and `tf.keras` load it later as usual.
    """
    if _KERAS_3 in sys.modules:
        yield
        return
    sys.modules[_KERAS_3] = None  # type: ignore[assignment]  # Python's mark for a missing module
    try:
        yield
    finally:
        del sys.modules[_KERAS_3]


def eager_mode() -> AbstractContextManager[object]:
    """This thread executes eagerly within the block, even while a graph is being built."""
    found = _find(f"{_CONTEXT}:eager_mode", _NEEDS_EAGER)
    return found() if found else resolve_name("tensorflow:init_scope")()


def global_seed() -> int | None:
    """What `tf.random.set_seed` was last given."""
    found = _find(f"{_CONTEXT}:global_seed", "building your network unsets tf.random's seed")
    return found() if found else None


@contextmanager
def version_2_behaviour() -> Iterator[None]:
    """Within the block and its threads.

    The public switches refuse once a graph has been built, and hold for the whole program.
    """
    names = ("enabled", "enable", "disable")
    enabled, enable, disable = (_find(f"tensorflow.python.tf2:{n}", _NEEDS_EAGER) for n in names)
    default = _find(f"{_CONTEXT}:default_execution_mode", _NEEDS_EAGER)
    eager = _find(f"{_CONTEXT}:EAGER_MODE", _NEEDS_EAGER)
    with ExitStack() as undo:
        if enabled and enable and disable and not enabled():
            enable()
            undo.callback(disable)
            v1 = resolve_name("tensorflow:compat.v1")
            for name in _V2_BEHAVIOURS:
                getattr(v1, f"enable_{name}")()
                undo.callback(getattr(v1, f"disable_{name}"))
        if None not in (default, eager):
            context = resolve_name(_CONTEXT)
            undo.callback(setattr, context, "default_execution_mode", default)
            context.default_execution_mode = eager
        with eager_mode():
            yield


def own_thread_pool() -> AbstractContextManager[object]:
    """Makes a new session heed its own thread count, on which the last bits of a product depend.

    Otherwise the process's first op, which may be the caller's, fixes the count for every session.
    TensorFlow has this switch only in C++.
    """
    loss = "a run's last bits may change if your program has run TensorFlow on several threads"
    if library := _find(f"{_SESSION_LIBRARY}:__file__", loss):
        try:
            return _switched_off(ctypes.c_bool.in_dll(ctypes.CDLL(library), _SHARES_THREAD_POOL))
        except (OSError, ValueError):
            _note("use_global_threadpool_", loss)
    return nullcontext()


def quick_callable(
    session: Any, feeds: Sequence[Any], fetches: Sequence[Any]
) -> Callable[..., list[Any]]:
    """`session.make_callable`, without the checks in Python that it makes at every call."""
    loss = "agents with small networks train more slowly"
    make = _find("tensorflow:compat.v1.Session._make_callable_from_options", loss)
    options = _find("tensorflow.core.protobuf.config_pb2:CallableOptions", loss)
    if not (make and options):
        return session.make_callable([t.name for t in fetches], [t.name for t in feeds])
    return make(session, options(feed=[t.name for t in feeds], fetch=[t.name for t in fetches]))


def xla_module(traced: Any, specs: Sequence[Any]) -> bytes | None:
    """A concrete function as serialised HLO, made in a context that is then thrown away.

    The public way keeps megabytes for each function in the process's own context, for good.
    """
    if not (make := _find(f"{_CONTEXT}:Context", "a run's bits depend on the processor")):
        return None
    context = make()
    context.set_visible_devices([], "GPU")
    context.intra_op_parallelism_threads = context.inter_op_parallelism_threads = 1
    for function in (*traced.graph.as_graph_def().library.function, traced.function_def):
        context.add_function_def(function)
    module = context.get_compiler_ir(
        device_name=context.list_logical_devices("CPU")[0].name,
        platform_name=None,
        function_name=traced.name,
        flat_args=list(specs),
        captured_inputs=traced.captured_inputs,
        stage="hlo_serialized",
    )
    return _without_serial_numbers(module)


def _without_serial_numbers(serialised: bytes) -> bytes:
    """An XLA module, less the names and the id that tell one tracing of a function from another."""
    loss = "a program that was compiled a moment ago is compiled again"
    if not (proto := _find("tensorflow.compiler.xla.service.hlo_pb2:HloModuleProto", loss)):
        return serialised
    module = proto.FromString(serialised)
    for computation in module.computations:
        computation.name = f"computation.{computation.id}"
    module.name = module.entry_computation_name = f"computation.{module.entry_computation_id}"
    module.id = 0
    return module.SerializeToString(deterministic=True)


@contextmanager
def _switched_off(switch: ctypes.c_bool) -> Iterator[None]:
    with _opening:
        before, switch.value = switch.value, False
        try:
            yield
        finally:
            switch.value = before


def _find(name: str, loss: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        _note(name, loss)
        return None


@cache
def _note(name: str, loss: str) -> None:
    logger.warning("this TensorFlow lacks %s, so %s", name, loss)
