import errno
import hashlib
import os
import resource
import signal
import tracemalloc

import h5py
import numpy as np
import pytest
from toys import cartpole_policy

from rlrepro import InputError, RunError, evaluate, load_policy
from rlrepro.core.files import hdf5, storage
from rlrepro.core.files.storage import read_tree, write_tree
from rlrepro.core.policy import save_policy
from rlrepro.gym_tf.spec import EnvConfig


@pytest.fixture
def snapshot(tmp_path):
    save_policy(cartpole_policy(), tmp_path / "policy.h5")
    return tmp_path / "policy.h5"


def test_a_tree_comes_back_with_its_types_and_bits(tmp_path):
    arrays = [np.float32([0.1]), np.array(3), np.zeros((0, 2), np.uint8), np.array([True])]
    plain = {"big": 2**100, "third": 1 / 3, "worst": -np.inf, "none": None, "é": ["text", [1]]}
    write_tree(tmp_path / "t.h5", "checkpoint", {"arrays": arrays, "plain": plain})
    tree = read_tree(tmp_path / "t.h5", "checkpoint")
    assert tree["plain"] == plain
    for found, written in zip(tree["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, written, strict=True)


def test_any_hdf5_tool_reads_the_weights(snapshot):
    with h5py.File(snapshot) as file:
        assert file["arrays/theta"][:].tolist() == cartpole_policy().theta.tolist()


def test_every_changed_or_cut_snapshot_is_refused_by_name(snapshot):
    sound, rng = snapshot.read_bytes(), np.random.default_rng(0)
    for position in [*range(8, 120), *rng.integers(len(sound), size=150)]:
        flipped = sound[:position] + bytes([sound[position] ^ 0x10]) + sound[position + 1 :]
        for damaged in (flipped, sound[:position]):
            snapshot.write_bytes(damaged)
            with pytest.raises(InputError, match=r"policy\.h5"):
                load_policy(snapshot)


def test_a_later_format_asks_for_an_upgrade(snapshot):
    snapshot.write_bytes(snapshot.read_bytes().replace(b"format 2", b"format 3", 1))
    with pytest.raises(InputError, match=r"version 3.*upgrade"):
        load_policy(snapshot)


def test_a_full_disk_leaves_the_old_file_whole(snapshot, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = hashlib.sha256(snapshot.read_bytes()).digest()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match=r"policy\.h5: No space left"):
        save_policy(cartpole_policy(np.ones(10)), snapshot)
    assert hashlib.sha256(snapshot.read_bytes()).digest() == before
    assert os.listdir(snapshot.parent) == ["policy.h5"]


@pytest.mark.parametrize("room", [100, 3_000, 500_000])
def test_a_disk_that_fills_in_the_middle_of_a_file_is_one_line(tmp_path, room):
    tree = {"replay": np.ones(2**20, np.uint8), "reference_batch": np.arange(2**16)}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(RunError, match=r"t\.h5: File too large"):
            write_tree(tmp_path / "t.h5", "checkpoint", tree)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert os.listdir(tmp_path) == []


def test_writing_a_large_array_does_not_copy_it(tmp_path):
    replay = np.ones(2**25, np.uint8)
    tracemalloc.start()
    write_tree(tmp_path / "t.h5", "checkpoint", {"replay": replay})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < replay.nbytes / 10


def test_reading_a_large_array_does_not_copy_it_and_changing_it_leaves_the_file(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(storage, "MAPPED_BYTES", 2**20)
    replay = np.arange(2**21, dtype=np.float32).reshape(-1, 4)
    write_tree(tmp_path / "t.h5", "checkpoint", {"odd": np.ones(3, np.uint8), "replay": replay})
    tracemalloc.start()
    found = read_tree(tmp_path / "t.h5", "checkpoint")["replay"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < replay.nbytes / 10
    found[0] = 9
    np.testing.assert_array_equal(read_tree(tmp_path / "t.h5", "checkpoint")["replay"], replay)


def test_a_lone_snapshot_does_not_choose_what_code_runs(tmp_path):
    save_policy(cartpole_policy(env=EnvConfig(id="some_module:make")), tmp_path / "gift.h5")
    with pytest.raises(InputError, match="pass --trust some_module"):
        evaluate(tmp_path / "gift.h5")


@pytest.mark.parametrize(
    ("add", "reason"),
    [
        (lambda f: f.create_dataset("x", (10**6, 10**6), "f4", chunks=(9, 9)), "claims the shape"),
        (lambda f: f.__setitem__("x", h5py.ExternalLink("other.h5", "/")), "links"),
        (lambda f: f.create_dataset("x", (4,), "u1", external=[("other", 0, 4)]), "another file"),
        (lambda f: f.__setitem__("loop", f["/"]), "levels"),
    ],
)
def test_an_hdf5_file_past_the_limits_is_refused(tmp_path, add, reason):
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        add(file)
    with pytest.raises(InputError, match=reason), hdf5.open_checked(tmp_path / "odd.h5"):
        pass
