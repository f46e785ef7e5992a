import numpy as np
import pytest
from evolution_helpers import golden

from rlrepro.neuroevolution.search import novelty
from rlrepro.neuroevolution.search.novelty import (
    Archive,
    PointArchive,
    distance,
    mean_behaviour,
)

KINDS = ["euclidean", "squared", "stepwise"]


def archive_of(entries, neighbours, kind):
    archive = Archive(neighbours, kind)
    for entry in entries:
        archive.add(entry)
    return archive


@pytest.mark.parametrize("case", golden("es_small_pieces.json")["novelty"], ids=lambda c: c["name"])
def test_distances_and_novelty_are_upstreams(case):
    dtype = np.uint8 if case["name"] == "byte_trajectories" else np.float32
    entries = [np.array(entry, dtype) for entry in case["archive"]]
    for query in case["queries"]:
        behaviour = np.array(query["bc"], dtype)
        distances = [distance(behaviour, entry, "euclidean") for entry in entries]
        assert distances == pytest.approx(query["distances"], rel=1e-5)
        for neighbours, expected in query["novelty"].items():
            found = archive_of(entries, int(neighbours), "euclidean").novelty(behaviour)
            assert found == pytest.approx(expected, rel=1e-5)


def test_the_three_distances_by_hand():
    short, long = np.uint8([[0, 0]]), np.uint8([[3, 4], [0, 12]])
    assert [distance(short, long, kind) for kind in KINDS] == [13, 169, 17]


def test_trajectories_of_unequal_lengths_are_padded_before_averaging():
    assert mean_behaviour([np.uint8([[2]]), np.uint8([[0], [255]])]).tolist() == [[1], [128.5]]


def ram_trajectory(rng):
    """Like a console's memory: most bytes rest, and a few drift."""
    changes = rng.integers(-2, 3, size=(rng.integers(1, 300), 128)) * (np.arange(128) < 16)
    return (rng.integers(100, 100 + rng.integers(1, 99), 128) + changes.cumsum(axis=0)).astype("u1")


@pytest.mark.parametrize("kind", KINDS)
def test_the_pruned_search_finds_what_a_full_one_does_with_fewer_distances(kind, monkeypatch):
    rng, measured = np.random.default_rng(0), []
    entries = [ram_trajectory(rng) for _ in range(40)]
    archive = archive_of(entries, 5, kind)
    monkeypatch.setattr(novelty, "distance", lambda *given: measured.append(1) or distance(*given))
    for query in [entries[3], *(ram_trajectory(rng) for _ in range(19))]:
        nearest = sorted(distance(query, entry, kind) for entry in entries)[:5]
        assert archive.novelty(query) == np.mean(nearest)
    assert len(measured) < 20 * 40 / 4


def test_stored_trajectories_are_compact_and_exact():
    rng = np.random.default_rng(0)
    entries = [ram_trajectory(rng) for _ in range(10)]
    state, restored = archive_of(entries, 3, "stepwise").state(), Archive(3, "stepwise")
    restored.restore(state)
    assert [entry.tolist() for entry in restored.entries] == [entry.tolist() for entry in entries]
    assert state["deflated"].nbytes < sum(entry.nbytes for entry in entries) / 5


@pytest.mark.parametrize(("population", "archived"), [(30, 20), (3, 0), (1, 1)])
def test_a_populations_novelty_is_that_of_a_full_search(population, archived):
    known = np.random.default_rng(0).integers(5, size=(population + archived, 2))  # with twins
    squares = np.square(known[:population, None] - known).sum(axis=2)
    expected = np.sort(squares)[:, 1:8].mean(axis=1)
    archive = PointArchive(7, "squared", probability=1)
    archive.admit(known[population:], np.random.default_rng(0))
    found = archive.novelty(known[:population])
    np.testing.assert_allclose(found, expected)
