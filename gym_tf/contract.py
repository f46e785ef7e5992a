"""The contract of a batch of environments, which agents, players and evaluators all step."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import Array, Tree

# A row for each environment, so any choice of its rows is the state of a smaller batch. In the
# graph it is all that they know; where the host keeps that, it is the numbers of their slots.
EnvState = Tree


class Transition(NamedTuple):
    reward: Array  # [n]
    terminated: Array  # bool [n]
    truncated: Array  # bool [n]: the time limit


class BatchedEnv(Protocol):
    """`size` environments, whose state is passed in and out. Use only the newest state.

    An episode depends on its start and its actions alone. One that has ended never resets itself,
    so its last observation can still be read; `batched.step_and_reset` plays on for ever.
    """

    size: int
    xp: Any  # the `system.arrays` operations for what it takes and gives

    @property
    def info(self) -> EnvInfo: ...

    def blank(self) -> EnvState:
        """Of all `size` environments, before any reset."""

    def starts(self, seeds: Array) -> Array:
        """The randomness of the resets that Gymnasium makes with these int64 seeds."""

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Random `starts`, [*shape, size, ...]."""

    def reset(self, state: EnvState, starts: Array, where: Array = None) -> EnvState:
        """New episodes in every row, or in those `where` is true."""

    def step(self, state: EnvState, actions: Array) -> tuple[EnvState, Transition]: ...

    def observation(self, state: EnvState) -> Array:
        """float32 [n, *shape]."""

    def final_state(self, state: EnvState) -> Array:
        """The behaviour so far, [n, width]: RAM, a position, or the last observation."""

    def life_lost(self, state: EnvState) -> Array:
        """On Atari, bool [n]: whether the last step cost a life and left another. Else None."""

    def state(self) -> dict[str, np.ndarray]:
        """What the host keeps: with the `EnvState`, all that is needed to go on bit for bit."""

    def restore(self, saved: dict[str, np.ndarray]) -> None: ...

    def close(self) -> None: ...
