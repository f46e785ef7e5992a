"""First-in first-out replay. Transition n lies in slot n modulo the capacity."""

from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.parts import sum_tree
from rlrepro.errors import InputError
from rlrepro.system.arrays import Array, Tree, tree_map

SMALLEST_ROOM = 2**18  # transitions


class Transitions(NamedTuple):
    """A row for each."""

    inputs: Array
    actions: Array
    rewards: Array
    reached: Array
    terminal: Array


class Buffer(NamedTuple):
    rows: Transitions
    oldest: Array  # the number of the first transition that is still held
    added: Array
    capacity: Array  # which `rows` grow towards
    priorities: Tree = None  # a sum tree over the slots
    frames: Array = None
    frames_added: Array = None

    @property
    def size(self) -> Array:
        return self.added - self.oldest

    def reprioritised(self, xp: Any, slots: Array, priorities: Array) -> "Buffer":
        """A priority of 0 stands for unknown, and leaves the old one."""
        slots, new = (xp.reshape(x, (-1,)) for x in (slots, priorities))
        known = xp.where(new > 0, new, sum_tree.read(xp, self.priorities, slots))
        return self._replace(priorities=sum_tree.write(xp, self.priorities, slots, known))

    def filled(self) -> "Buffer":
        """Without the rows that were never written."""
        return self._replace(
            rows=tree_map(lambda column: column[: self.added], self.rows),
            priorities=self.priorities and sum_tree.first_leaves(self.priorities, self.added),
            frames=tree_map(lambda frames: frames[: self.frames_added], self.frames),
        )

    def with_room(self, steps: int) -> "Buffer":
        """For so many more. A compiled iteration copies every row, so they are added as needed."""
        room = _room(int(self.capacity), int(self.added) + steps)
        if room <= len(self.rows.rewards):
            return self
        rows = tree_map(lambda column: padded(column, (room, *column.shape[1:])), self.rows)
        priorities = self.priorities and tree_map(
            lambda level, like: padded(level, like.shape),
            self.priorities,
            sum_tree.empty(int(self.capacity), room),
        )
        return self._replace(rows=rows, priorities=priorities)


def padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A copy that is at least as large as `shape`. Its zeros cost nothing until written to."""
    whole = np.zeros(tuple(map(max, array.shape, shape)), array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def _room(capacity: int, needed: int) -> int:
    """One of a few sizes, since each is compiled afresh."""
    smaller = capacity // 4
    return capacity if smaller < max(needed, SMALLEST_ROOM) else _room(smaller, needed)


class Replay:
    def __init__(
        self, capacity: int, input_shape: tuple[int, ...], action: np.ndarray, prioritised: bool
    ) -> None:
        """`action` is an example of one."""
        self.capacity, self._input_shape, self._action = capacity, input_shape, action
        self._prioritised = prioritised
        try:
            self.empty()  # costs nothing until it is written to
        except (MemoryError, ValueError) as error:
            raise InputError(
                f"buffer_size is {capacity}, more than this machine's memory holds; lower it"
            ) from error

    def empty(self) -> Buffer:
        room = _room(self.capacity, 1)
        inputs, reached = self._empty_observations(room)
        actions = np.zeros((room, *self._action.shape), self._action.dtype)
        rows = Transitions(
            inputs, actions, np.zeros(room, np.float32), reached, np.zeros(room, bool)
        )
        priorities = sum_tree.empty(self.capacity, room) if self._prioritised else None
        return Buffer(rows, np.array(0), np.array(0), np.array(self.capacity), priorities)

    def add(
        self, xp: Any, buffer: Buffer, one: Transitions, opens_episode: Array, priority: Array
    ) -> Buffer:
        """On the host, this reuses the buffer's arrays."""
        slot, added = (buffer.added % self.capacity)[None], buffer.added + 1
        rows = tree_map(lambda column, row: xp.put(column, slot, row), buffer.rows, one)
        if self._prioritised:
            buffer = buffer._replace(
                priorities=sum_tree.write(xp, buffer.priorities, slot, priority)
            )
        oldest = xp.maximum(buffer.oldest, added - self.capacity)
        return buffer._replace(rows=rows, oldest=oldest, added=added)

    def slots(self, xp: Any, buffer: Buffer, shares: Array) -> Array:
        """Uniform numbers become slots: equally likely, or in proportion to their priorities."""
        if self._prioritised:
            return sum_tree.find(xp, buffer.priorities, shares)
        ages = xp.cast(shares * xp.cast(buffer.size, np.float64), np.int64)
        return (buffer.oldest + ages) % self.capacity

    def take(self, xp: Any, buffer: Buffer, slots: Array) -> Transitions:
        return tree_map(lambda column: xp.take(column, slots), buffer.rows)

    def _empty_observations(self, room: int) -> tuple[Array, Array]:
        shape = (room, *self._input_shape)
        return np.zeros(shape, np.float32), np.zeros(shape, np.float32)


class FrameReplay(Replay):
    """For Atari, on the host: each frame is held once, not in the eight stacks that show it.

    A row's `inputs` is the number of its first frame, and the stack that it reached starts one
    frame later. The stack that opens a game takes the room of as many transitions as it has frames.
    """

    def __init__(self, *arguments: Any, in_bytes: bool, gives_bytes: bool = False) -> None:
        """`in_bytes` says that every pixel is a byte divided by 255; `take` may leave it a byte."""
        self._in_bytes, self._gives_bytes = in_bytes, in_bytes and gives_bytes
        super().__init__(*arguments)

    def empty(self) -> Buffer:
        *screen, depth = self._input_shape
        dtype = np.uint8 if self._in_bytes else np.float32
        frames = np.zeros((self.capacity + depth, *screen), dtype)
        return super().empty()._replace(frames=frames, frames_added=np.array(0))

    def add(
        self, xp: Any, buffer: Buffer, one: Transitions, opens_episode: Array, priority: Array
    ) -> Buffer:
        frames, count = buffer.frames, buffer.frames_added
        opening = np.moveaxis(one.inputs[0], -1, 0) if opens_episode else ()
        for frame in (*opening, one.reached[0, ..., -1]):
            frames[count % len(frames)] = np.rint(frame * 255) if self._in_bytes else frame
            count = count + 1
        row = one._replace(inputs=count - 1 - self._input_shape[-1], reached=None)
        buffer = super().add(xp, buffer._replace(frames_added=count), row, opens_episode, priority)
        while buffer.rows.inputs[slot := buffer.oldest % self.capacity] < count - len(frames):
            if self._prioritised:
                sum_tree.write(xp, buffer.priorities, slot[None], 0.0)
            buffer = buffer._replace(oldest=buffer.oldest + 1)
        return buffer

    def take(self, xp: Any, buffer: Buffer, slots: Array) -> Transitions:
        rows = super().take(xp, buffer, slots)
        numbers = np.add.outer(np.arange(self._input_shape[-1] + 1), rows.inputs)
        frames = list(buffer.frames[numbers % len(buffer.frames)])
        return rows._replace(inputs=self._stacked(frames[:-1]), reached=self._stacked(frames[1:]))

    def _stacked(self, frames: list[np.ndarray]) -> np.ndarray:
        if self._gives_bytes:
            # As whole words, since NumPy would interleave bytes one at a time.
            words = sum(frame.astype("<u4") << 8 * age for age, frame in enumerate(frames))
            return np.asarray(words)[..., None].view(np.uint8)
        stacks = np.stack(frames, axis=-1)
        return stacks / np.float32(255) if self._in_bytes else stacks

    def _empty_observations(self, room: int) -> tuple[Array, Array]:
        return np.zeros(room, np.int64), None
