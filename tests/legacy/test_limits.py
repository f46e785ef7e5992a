"""Files that would run code, or take all the time or memory, are refused."""

import json
import pickle
import shutil
import struct
import sys
import zipfile
from collections import OrderedDict
from io import BytesIO

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy
from old_files import RECORDED, agent_members, pickled, recorded_agent, zipped

import rlrepro
from rlrepro.legacy import h5_contents, limits, unpickle
from rlrepro.legacy.unpickle import Record, parse_pickle


@pytest.fixture
def refused(tmp_path, refusal):
    def evaluate(content):
        (tmp_path / "file").write_bytes(content)
        line = refusal("evaluate", tmp_path / "file")
        assert line.startswith(f"error: {tmp_path / 'file'}")
        return line

    return evaluate


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_reads_as_pickle_reads_it(protocol):
    arrays = [np.arange(6.0).reshape(2, 3), np.eye(2, 3, order="F"), np.arange(3, dtype=">i4")]
    value = OrderedDict(a=(1, 2**70, None, True, "é", b"\xff"), b=[*arrays, np.float32(0.5)])
    np.testing.assert_equal(parse_pickle(pickle.dumps(value, protocol), "test"), dict(value))


@pytest.mark.parametrize("container", ["pickle", "zip"])
def test_an_agent_loads_while_the_code_in_it_neither_runs_nor_is_imported(
    container, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("def call(*_): pass")
    code = [Record("os.mkdir", ("ran",)), Record("planted.call", (1,))]
    data, weights, _ = recorded_agent("lstm")
    data["policy_kwargs"] = {"extractor": code}
    content = (
        zipped(agent_members(data, weights)) if container == "zip" else pickled((data, weights))
    )
    (tmp_path / "agent").write_bytes(content)
    assert rlrepro.load_policy("agent").theta.size > 0
    assert (not (tmp_path / "ran").exists(), "planted" not in sys.modules) == (True, True)
    pickle.loads(pickled(code))  # whereas an ordinary reader does both
    assert (tmp_path / "ran").exists()
    del sys.modules["planted"]


def test_a_genome_cannot_name_code_as_its_game(refused):
    genome = {"seeds": [0], "model": "LinearClassifier", "game": "os:abort"}
    assert "pass --trust" in refused(json.dumps(genome).encode())


def doubled(times):
    value = ["x"]
    for _ in range(times):
        value = [value, value]
    return value


def array_claiming(shape):
    dtype = Record("numpy.dtype", ("f8", False, True), (3, "<"))
    return Record("numpy.core.multiarray._reconstruct", (0,), (1, shape, dtype, False, bytes(8)))


def agent_with(parameters):
    members = agent_members(*recorded_agent("lstm")[:2])
    return zipped(members | {"parameters": parameters})


def npy_claiming(dtype, shape):
    file = BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return zipped({"model/pi/w:0.npy": file.getvalue() + bytes(8)})


def zeros_zipped():
    file = BytesIO()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("data", "w") as member,
    ):
        member.writelines([bytes(2**20)] * (limits.MAX_FILE_BYTES // 2**20 + 1))
    return file.getvalue()


def understated():
    content = bytearray(zipped({"data": bytes(2**22)}))
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 10)
    return bytes(content)


CASES = {
    "the file is empty": lambda: b"",
    "no known kind of file": lambda: b"\x89PNG",
    "git lfs pull": lambda: b"version https://git-lfs.github.com/spec/v1",
    "holds no policy": lambda: pickle.dumps([1]),
    "cut short": lambda: (RECORDED / "gpu_es_snapshot.pkl").read_bytes()[:-1],
    "array of objects": lambda: pickle.dumps(np.array([None])),
    "claims the shape": lambda: pickled(array_claiming((2**31, 2**31))),
    "repeats its parts": lambda: pickle.dumps(doubled(30)),
    "over the limit of 32 levels": lambda: b"\x80\4N" + pickle.TUPLE1 * 100_000 + b".",
    "nested over the limit": lambda: b"[" * 100_000,
    "is not allowed": lambda: b"\x80\4(ios\ngetcwd\n.",
    "duplicate key 'seeds'": lambda: b'{"seeds": [1], "seeds": [2]}',
    "50,000 mutations": lambda: json.dumps([1] * 50_002).encode(),
    "expands beyond the limit": zeros_zipped,
    "the archive expands beyond": lambda: agent_with(zeros_zipped()),
    "Bad CRC": understated,
    "1,000 members": lambda: zipped(dict.fromkeys(map(str, range(1001)), b"")),
    "other than deflate": lambda: zipped({"data": b"x"}, zipfile.ZIP_BZIP2),
    "Stable-Baselines3": lambda: zipped({"data": "{}", "policy.pth": b""}),
    "cannot reshape": lambda: agent_with(npy_claiming("<f8", (2**40,))),
    "it holds an array of objects": lambda: agent_with(npy_claiming("|O", (1,))),
}


@pytest.mark.parametrize("reason", CASES)
def test_a_file_past_a_limit_is_refused_by_name(reason, refused):
    assert reason in refused(CASES[reason]())


def test_an_endless_pickle_is_cut_off(refused, monkeypatch):
    monkeypatch.setattr(unpickle, "MAX_PICKLE_OPCODES", 1000)
    assert "1,000 opcodes" in refused(pickle.dumps(list(range(1000))))


@pytest.mark.parametrize("name", ["gpu_es_snapshot.pkl", "mujoco_uniform.h5"])
def test_a_huge_file_is_refused_unread(name, tmp_path, refusal):
    path = shutil.copyfile(RECORDED / name, tmp_path / name)
    with path.open("r+b") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "bytes are over the limit" in refusal("evaluate", path)


def _virtual(file, name):
    layout = h5py.VirtualLayout((5,), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (5,))
    file.create_virtual_dataset(name, layout)


HDF5_CASES = {
    "claims the shape": lambda file, name: file.create_dataset(name, (10**6, 10**6), "f4"),
    "links to another": lambda file, name: file.update({name: h5py.ExternalLink("other.h5", "x")}),
    "keeps its data in": lambda file, name: file.create_dataset(name, (5,), "f4", external="raw"),
    "data in another file": _virtual,
    "16 levels": lambda file, name: file.update({name: file["MujocoPolicy"]}),
}


@pytest.mark.parametrize("reason", HDF5_CASES)
def test_an_hdf5_file_that_claims_more_than_it_holds_is_refused(reason, tmp_path, refusal):
    path = shutil.copyfile(RECORDED / "mujoco_continuous.h5", tmp_path / "snapshot.h5")
    with h5py.File(path, "r+") as file:
        del file["MujocoPolicy/ob_mean:0"]
        HDF5_CASES[reason](file, "MujocoPolicy/ob_mean:0")
    assert reason in refusal("evaluate", path)


def test_damage_on_which_the_hdf5_library_loops_is_refused(refused, monkeypatch):
    monkeypatch.setattr(h5_contents, "MAX_HDF5_SECONDS", 0.3)
    content = bytearray((RECORDED / "mujoco_continuous.h5").read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 32] = bytes(16)  # its first object becomes free space of no size
    assert "damaged HDF5 file" in refused(content)
