from contextlib import closing
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrepro.agents.parts import sum_tree
from rlrepro.agents.parts.replay_buffer import FrameReplay, Replay, Transitions
from rlrepro.agents.parts.state import from_arrays, to_arrays
from rlrepro.core.compiler import Compiler
from rlrepro.errors import InputError
from rlrepro.system.arrays import GRAPH, NUMPY, tree_map

STACK = (3, 2, 4)
seeded = settings(max_examples=40, deadline=None, derandomize=True)


def tree_of(priorities):
    tree = sum_tree.empty(len(priorities))
    return sum_tree.write(NUMPY, tree, np.arange(len(priorities)), np.array(priorities, float))


def games(lengths, rng):
    """Stacks as Atari shows them, each with whether it opens a game. The reward is a number."""
    number = 0
    for length in lengths:
        frames = rng.integers(256, size=(1, *STACK[:2], length + 4)) / np.float32(255)
        frames = frames.astype(np.float32)
        for step in range(length):
            stacks = frames[..., step : step + 4], frames[..., step + 1 : step + 5]
            yield Transitions(stacks[0], np.zeros(1), number, stacks[1], False), step == 0
            number += 1


def test_a_share_of_the_total_finds_its_leaf():
    shares = np.array([0, 0.09, 0.11, 0.29, 0.31, 0.999])
    assert sum_tree.find(NUMPY, tree_of([1, 2, 0, 7]), shares).tolist() == [0, 0, 1, 1, 3, 3]


def test_the_last_leaf_is_reached_when_the_total_is_below_the_batch_size():
    slices = (np.arange(64) + 0.5) / 64
    assert np.bincount(sum_tree.find(NUMPY, tree_of([0.1, 0.1, 0.2]), slices)).tolist() == [
        16,
        16,
        32,
    ]


@seeded
@given(st.lists(st.integers(0, 50), min_size=1, max_size=300).filter(any))
def test_the_tree_agrees_with_a_running_sum_and_never_finds_an_empty_leaf(priorities):
    points = np.arange(sum(priorities)) + 0.5
    found = sum_tree.find(NUMPY, tree_of(priorities), np.append(points / len(points), [0, 1]))
    assert found[:-2].tolist() == np.searchsorted(np.cumsum(priorities), points).tolist()
    assert all(priorities[leaf] for leaf in found)


@seeded
@given(
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=8),
    capacity=st.integers(1, 40),
    kind=st.sampled_from(["plain", "floats", "bytes"]),
    prioritised=st.booleans(),
)
def test_a_replay_gives_back_its_newest_transitions_exactly(lengths, capacity, kind, prioritised):
    arguments = capacity, STACK, np.int32(0), prioritised
    plain = kind == "plain"
    replay = Replay(*arguments) if plain else FrameReplay(*arguments, in_bytes=kind == "bytes")
    buffer, seen = replay.empty(), []
    for one, opens in games(lengths, np.random.default_rng(0)):
        buffer = replay.add(NUMPY, buffer, one, opens, 1.0)
        buffer = from_arrays(to_arrays(buffer), like=buffer)
        seen.append(one)
        size = int(buffer.size)
        assert size >= max(1, min(len(seen), capacity - (0 if plain else 4 * (len(lengths) - 1))))
        slots = replay.slots(NUMPY, buffer, (np.arange(size) + 0.5) / size)
        batch = replay.take(NUMPY, buffer, slots)
        assert sorted(batch.rewards) == list(range(len(seen) - size, len(seen)))
        for inputs, _, number, reached, _ in zip(*batch, strict=True):
            assert np.array_equal(inputs, seen[int(number)].inputs[0])
            assert np.array_equal(reached, seen[int(number)].reached[0])


def test_an_atari_transition_takes_one_frame_of_bytes():
    buffer = FrameReplay(1000, (84, 84, 4), np.int32(0), False, in_bytes=True).empty()
    arrays = [buffer.frames, *(column for column in buffer.rows if column is not None)]
    assert sum(array.nbytes for array in arrays) / 1000 < 1.01 * 84 * 84


def test_a_replay_beyond_any_memory_is_refused_by_name():
    with pytest.raises(InputError, match="buffer_size is 1000000000000000"):
        FrameReplay(10**15, STACK, np.int32(0), False, in_bytes=True)


def test_the_graph_keeps_and_draws_the_same_replay_as_the_host():
    rng = np.random.default_rng(0)
    replay, count = Replay(300, (2,), np.int32(0), True), 350
    columns = rng.random((count, 1, 2), "f4"), np.arange(count, dtype="i4")[:, None]
    steps = Transitions(*columns, rng.random((count, 1), "f4"), -columns[0], columns[1] % 7 == 0)
    arguments = steps, rng.integers(4, size=(count, 1)).astype(float), rng.random((3, 50))

    def fill_and_draw(xp, buffer, steps, priorities, shares):
        def add(buffer, row):
            return replay.add(xp, buffer, row[0], False, row[1]), row[1]

        buffer, _ = xp.scan(add, buffer, (steps, priorities))
        return buffer, replay.take(xp, buffer, replay.slots(xp, buffer, shares))

    with closing(Compiler()) as compiler:
        compiled = compiler(partial(fill_and_draw, GRAPH))(replay.empty(), *arguments)
    plain = fill_and_draw(NUMPY, replay.empty(), *arguments)
    tree_map(np.testing.assert_array_equal, compiled, plain)
    assert plain[1].actions.min() >= count - 300
