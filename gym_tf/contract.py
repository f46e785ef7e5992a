"""The two contracts that environments meet inside a TensorFlow graph."""

from typing import NamedTuple, Protocol

import numpy as np

from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.runtime import Tensor


class Transition(NamedTuple):
    reward: Tensor  # float32 [n]
    terminated: Tensor  # bool [n]
    truncated: Tensor  # bool [n]


class BatchedEnv(Protocol):
    """`size` slots. Methods are TensorFlow ops on any subset: `slots` is int32 [n], no repeats.

    A finished slot never resets itself, so its last observation can still be read.
    """

    info: EnvInfo
    size: int

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        """`seeds` is int64 [n]. An episode depends on its seed and its actions alone."""

    def step(self, slots: Tensor, actions: Tensor) -> Transition: ...

    def observation(self, slots: Tensor) -> Tensor:
        """float32 [n, *shape]."""

    def final_state(self, slots: Tensor) -> Tensor:
        """The behaviour so far, [n, width]: RAM, a position, or the last observation."""

    def state(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs to go on bit for bit, half-played episodes included."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...

    def close(self) -> None: ...


class Dynamics(Protocol):
    """An environment as pure functions of a float32 state [n, width], so that XLA compiles it.

    The caller counts steps and applies the time limit.
    """

    info: EnvInfo
    reset_draws: int

    def initial_state(self, uniform: Tensor) -> Tensor:
        """`uniform` is float32 [n, reset_draws] in [0, 1)."""

    def advance(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the reward and `terminated`. Actions are int32 [n] or float32 [n, a]."""

    def observe(self, state: Tensor) -> Tensor: ...

    def behaviour(self, state: Tensor) -> Tensor: ...
