"""A NumPy environment as TensorFlow ops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlrepro.errors import RunError
from rlrepro.gym_tf.contract import Transition
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.system.runtime import Tensor, tf

_MARK = "\x1e"  # brackets our message within TensorFlow's


@contextmanager
def own_errors() -> Iterator[None]:
    """Put around a call of a `tf.function`, which would bury an environment's RunError."""
    try:
        yield
    except tf.errors.OpError as error:
        parts = error.message.split(_MARK)
        if len(parts) < 3:
            raise
        raise RunError(parts[1]) from error


def call_host(function: Callable[..., Any], inputs: Sequence[Tensor], types: list) -> list[Tensor]:
    """`function` on NumPy arrays as a stateful op, which returns a sequence to match `types`."""
    if tf.executing_eagerly():
        outputs = function(*map(np.asarray, inputs))
        return [tf.convert_to_tensor(output) for output in outputs or ()]

    def marked(*arrays: np.ndarray) -> Any:
        try:
            return function(*arrays)
        except RunError as error:
            raise RunError(f"{_MARK}{error}{_MARK}") from error

    outputs = tf.numpy_function(marked, inputs, types, stateful=True)
    return outputs if isinstance(outputs, list) else [outputs]


class HostedEnv:
    """The `BatchedEnv` over `pool`, which has the same methods on NumPy arrays."""

    def __init__(self, pool: Any, behaviour_dtype: type = np.float32) -> None:
        self.pool = pool
        self.info = pool.info
        self.size = pool.size
        self._behaviour_dtype = behaviour_dtype

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        call_host(self.pool.reset, [slots, seeds], [])

    def step(self, slots: Tensor, actions: Tensor) -> Transition:
        outputs = call_host(self.pool.step, [slots, actions], [tf.float32, tf.bool, tf.bool])
        return Transition(*(_row_each(output, slots, ()) for output in outputs))

    def observation(self, slots: Tensor) -> Tensor:
        [rows] = call_host(lambda chosen: [self.pool.observation(chosen)], [slots], [tf.float32])
        return _row_each(rows, slots, array_shape(self.info.observation))

    def final_state(self, slots: Tensor) -> Tensor:
        dtype = tf.as_dtype(self._behaviour_dtype)
        [rows] = call_host(lambda chosen: [self.pool.final_state(chosen)], [slots], [dtype])
        return _row_each(rows, slots, (None,))

    def state(self) -> dict[str, np.ndarray]:
        return self.pool.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.pool.restore(state)

    def close(self) -> None:
        self.pool.close()


def _row_each(rows: Tensor, slots: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    rows.set_shape([tf.convert_to_tensor(slots).shape.with_rank(1)[0], *shape])
    return rows
