"""Atari as a `BatchedEnv`, on either backend."""

import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from logging import getLogger
from typing import Any

import numpy as np

from rlrepro.errors import pip_install
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.plain import NEVER_RESET, PlainAtari
from rlrepro.gym_tf.atari.preprocessing import RECIPES, grey_table, taps
from rlrepro.gym_tf.contract import Transition
from rlrepro.gym_tf.native.backend import ALE_VERSION, atari_backend, atari_ops
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import Tensor, tf

SCREEN_WIDTH = 160

# In the serialised state of ALE_VERSION: its two frame counters, and the timer chip's record.
_FRAME_COUNTERS = slice(8, 16)
_TIMER_CHIP = b"M6532"
_INTERRUPT_CLOCK = len(_TIMER_CHIP) + 4 * (1 + 128 + 3)
_FALSE = (0xBAD1BAD2).to_bytes(4, "little")


def make_atari(config: EnvConfig, size: int, workers: int = 1) -> "BatchedAtari":
    if atari_backend() == "native":
        return NativeAtari(config, size, workers)
    return PortableAtari(config, size)


def without_age(machine: bytes) -> bytes:
    """ALE's serialised state, less what counts time and decides nothing."""
    if not _knows_layout():
        return machine
    state = bytearray(machine)
    # The timer's interrupt clock drifts with the episode's age. While the flag that follows it is
    # false, it is never read before it is written.
    clock = state.find(_TIMER_CHIP) + _INTERRUPT_CLOCK
    if state[clock + 4 : clock + 8] == _FALSE:
        state[clock : clock + 4] = bytes(4)
    del state[_FRAME_COUNTERS]
    return bytes(state)


@cache
def _knows_layout() -> bool:
    from ale_py import __version__

    if not (known := __version__.partition("+")[0] == ALE_VERSION):
        getLogger(__name__).warning(
            "episodes that merge or stall are played in full, since ale-py is %s; run %s",
            __version__,
            pip_install(f"ale-py=={ALE_VERSION}"),
        )
    return known


class BatchedAtari(ABC):
    """The stored state is each episode's seed and actions, which `restore` plays again.

    ALE's own saved states are incomplete: they omit the screen and any half-drawn frame.
    """

    def __init__(self, config: EnvConfig, size: int) -> None:
        self.info = games.info(config)
        self.size = size

    @abstractmethod
    def reset(self, slots: Tensor, seeds: Tensor) -> None: ...

    @abstractmethod
    def step(self, slots: Tensor, actions: Tensor) -> Transition: ...

    @abstractmethod
    def observation(self, slots: Tensor) -> Tensor: ...

    @abstractmethod
    def rgb_screens(self, slots: Tensor) -> Tensor:
        """The last two frames, uint8 [n, 2, height, 160, 3]."""

    @abstractmethod
    def final_state(self, slots: Tensor) -> Tensor:
        """RAM, uint8 [n, 128]."""

    @abstractmethod
    def lives(self, slots: Tensor) -> Tensor:
        """int32 [n]."""

    @abstractmethod
    def life_lost(self, slots: Tensor) -> Tensor:
        """bool [n]: whether the last step cost a life, and left another."""

    @abstractmethod
    def history(self, slot: int) -> tuple[int, np.ndarray]:
        """The seed, or NEVER_RESET, and the uint8 actions since."""

    @abstractmethod
    def snapshot(self, slot: int) -> tuple[bytes, bytes]:
        """ALE's serialised state, and the bytes of the rest: images, and any random state."""

    @abstractmethod
    def close(self) -> None: ...

    def state_key(self, slot: int) -> bytes:
        """Equal for two states only if the same actions must lead to the same future."""
        machine, rest = self.snapshot(slot)
        digest = sha256(without_age(machine))
        digest.update(rest)
        return digest.digest()

    def state(self) -> dict[str, np.ndarray]:
        seeds, actions = zip(*map(self.history, range(self.size)), strict=True)
        return {
            "seeds": np.array(seeds, np.int64),
            "lengths": np.array([len(episode) for episode in actions], np.int64),
            "actions": np.concatenate(actions),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        seeds, lengths = np.asarray(state["seeds"]), np.asarray(state["lengths"])
        actions, first = np.asarray(state["actions"], np.int32), np.cumsum(lengths) - lengths
        slots = np.flatnonzero(seeds != NEVER_RESET).astype(np.int32)
        self.reset(slots, seeds[slots])
        for step in range(lengths.max()):
            slots = np.flatnonzero(lengths > step).astype(np.int32)
            self.step(slots, actions[first[slots] + step])


class NativeAtari(BatchedAtari):
    """Stepped in C++, outside the GIL, on `workers` threads.

    Without `preprocess` there is no `observation`: take `screens`, and apply the `palette` and
    the tables of `preprocessing` on a device.
    """

    def __init__(
        self, config: EnvConfig, size: int, workers: int = 1, preprocess: bool = True
    ) -> None:
        super().__init__(config, size)
        self._ops = atari_ops()
        rom = os.fsencode(games.rom_path(config.id, config.roms))
        self.handle, palette, height, number = self._ops.rlrepro_atari_open(rom, threads=workers)
        self.number = np.int64(number)  # stands for `handle` in a session
        self.palette: np.ndarray = palette.numpy()  # uint8 RGB [256, 3]
        self.height = int(height)
        recipe = RECIPES[config.preprocessing]
        columns, rows = (taps(config.preprocessing, side) for side in (SCREEN_WIDTH, self.height))
        self._ops.rlrepro_atari_configure(
            self.handle,
            grey_table(config.preprocessing, self.palette),
            columns.cells[0],
            columns.weights.astype(np.float64),
            rows.cells[0],
            rows.weights.astype(np.float64),
            np.float64(config.repeat_action_probability or 0),
            size=size,
            joystick=games.action_set(config.id),
            step_limit=games.step_limit(config),
            least_frames=config.frame_range[0],
            most_frames=config.frame_range[1],
            preprocess=preprocess,
            double_sums=bool(rows.weights.dtype == np.float64),
            rounding=recipe.rounding,
            repeats_first_image=config.repeats_first_image,
            fire_at_start=config.fire_at_start,
            restart_after_lost_life=config.restart_after_lost_life,
        )

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        self._ops.rlrepro_atari_reset(self.handle, slots, tf.convert_to_tensor(seeds, tf.int64))

    def step(self, slots: Tensor, actions: Tensor) -> Transition:
        actions = tf.cast(actions, tf.int32)
        return Transition(*self._ops.rlrepro_atari_step(self.handle, slots, actions))

    def observation(self, slots: Tensor) -> Tensor:
        return self._ops.rlrepro_atari_observation(self.handle, slots)

    def screens(self, slots: Tensor) -> Tensor:
        """The last two frames as palette indices, uint8 [n, 2, height, 160]."""
        screens = self._ops.rlrepro_atari_screens(self.handle, slots)
        return tf.ensure_shape(screens, [None, 2, self.height, SCREEN_WIDTH])

    def rgb_screens(self, slots: Tensor) -> Tensor:
        return tf.gather(self.palette, tf.cast(self.screens(slots), tf.int32))

    def final_state(self, slots: Tensor) -> Tensor:
        return self._ops.rlrepro_atari_status(self.handle, slots).ram

    def lives(self, slots: Tensor) -> Tensor:
        return self._ops.rlrepro_atari_status(self.handle, slots).lives

    def life_lost(self, slots: Tensor) -> Tensor:
        return self._ops.rlrepro_atari_status(self.handle, slots).life_lost

    def history(self, slot: int) -> tuple[int, np.ndarray]:
        seed, actions = self._ops.rlrepro_atari_history(self.handle, slot)
        return int(seed), actions.numpy()

    def snapshot(self, slot: int) -> tuple[bytes, bytes]:
        machine, pictures = self._ops.rlrepro_atari_snapshot(self.handle, slot)
        return machine.numpy(), pictures.numpy()

    def close(self) -> None:
        self.handle = None  # the consoles go with the last graph that holds them


class PortableAtari(BatchedAtari):
    """`PlainAtari`s behind `tf.numpy_function`. ale-py holds the GIL, so threads would not help."""

    def __init__(self, config: EnvConfig, size: int) -> None:
        super().__init__(config, size)
        self._is_random = config.is_random
        self.consoles = [PlainAtari(config) for _ in range(size)]

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        self._each(lambda game, seed: game.reset(seed=int(seed))[:0], [], slots, seeds)

    def step(self, slots: Tensor, actions: Tensor) -> Transition:
        results = [(np.float32, ()), (np.bool_, ()), (np.bool_, ())]
        return Transition(*self._each(lambda game, a: game.step(a)[1:4], results, slots, actions))

    def observation(self, slots: Tensor) -> Tensor:
        results = [(np.float32, games.OBSERVATION_SHAPE)]
        return self._each(lambda game: [game.stack], results, slots)[0]

    def rgb_screens(self, slots: Tensor) -> Tensor:
        results = [(np.uint8, self.consoles[0].screens.shape)]
        return self._each(lambda game: [game.screens], results, slots)[0]

    def final_state(self, slots: Tensor) -> Tensor:
        results = [(np.uint8, (games.RAM_BYTES,))]
        return self._each(lambda game: [game.behaviour()], results, slots)[0]

    def lives(self, slots: Tensor) -> Tensor:
        return self._each(lambda game: [game.ale.lives()], [(np.int32, ())], slots)[0]

    def life_lost(self, slots: Tensor) -> Tensor:
        return self._each(lambda game: [game.life_lost], [(np.bool_, ())], slots)[0]

    def history(self, slot: int) -> tuple[int, np.ndarray]:
        game = self.consoles[slot]
        return game.seed, np.array(game.actions, np.uint8)

    def snapshot(self, slot: int) -> tuple[bytes, bytes]:
        game = self.consoles[slot]
        chance = struct.pack("qQ", game.held, game.random.state) if self._is_random else b""
        rest = game.stack.tobytes() + game.screens.tobytes() + chance
        return game.ale.cloneState().serialize(), rest

    def close(self) -> None:
        self.consoles.clear()

    def _each(
        self, work: Callable[..., Any], results: list[Any], slots: Tensor, *columns: Tensor
    ) -> list[Tensor]:
        """`work(game, *row)` for each slot. `results` has the (dtype, shape) of what it returns."""

        def run(slots: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
            if len(outside := slots[(slots < 0) | (slots >= self.size)]):
                raise ValueError(f"there is no slot {outside[0]} among {self.size}")
            if columns and len(set(slots)) < len(slots):
                raise ValueError("a slot is given twice")
            rows = [work(self.consoles[s], *row) for s, *row in zip(slots, *columns, strict=True)]
            return [
                np.array([row[i] for row in rows], dtype).reshape(len(rows), *shape)
                for i, (dtype, shape) in enumerate(results)
            ]

        slots = tf.convert_to_tensor(slots, tf.int32)
        outputs = tf.numpy_function(run, [slots, *columns], [dtype for dtype, _ in results])
        return [
            tf.ensure_shape(output, [slots.shape[0], *shape])
            for output, (_, shape) in zip(tf.nest.flatten(outputs), results, strict=False)
        ]
