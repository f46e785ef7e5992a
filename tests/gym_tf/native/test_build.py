import ctypes
import json
import os
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import tiny_build
from tiny_build import build_tiny

from rlrepro.cli import main
from rlrepro.errors import RunError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import PortableAtari, make_atari
from rlrepro.gym_tf.native import backend, build, ops
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs import diagnosis
from rlrepro.system.runtime import tf


@pytest.fixture
def sources(compiler, tmp_path, monkeypatch):
    """With a compiler that notes each call in `calls`, and takes a moment over each file."""
    folder, wrapper = tmp_path / "my sources", tmp_path / "cxx"
    folder.mkdir()
    (folder / "tiny.h").write_text("#define ANSWER 42\n")
    (folder / "tiny.cc").write_text('#include "tiny.h"\nextern "C" int answer() { return ANSWER; }')
    wrapper.write_text(
        "#!/bin/sh\n"
        '[ "$1" = --version ] && echo "cxx $CXX_RELEASE" && exit\n'
        f'echo "$1" >> "{folder}/calls"; sleep "${{CXX_SECONDS:-0}}"\n'
        f'exec {shlex.join(compiler)} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    monkeypatch.setenv("RLREPRO_CACHE", str(tmp_path / "caché folder"))
    monkeypatch.setattr(build, "SOURCES", folder)
    monkeypatch.setattr(build, "tf", tiny_build.tensorflow())
    return folder


def builds(sources):
    return (sources / "calls").read_text().count("-shared")


@pytest.fixture
def first_use(monkeypatch):
    """As in a new process, with no backend forced."""
    monkeypatch.delenv("RLREPRO_BACKEND", raising=False)
    for name in "_load", "_bind_emulator", "_announce_fallback":
        monkeypatch.setattr(backend, name, cache(getattr(backend, name).__wrapped__))


@pytest.fixture
def no_compiler(first_use, monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))


def doctor(capsys):
    code = main.run(["doctor", "--json"])
    return code, json.loads(capsys.readouterr().out)


def test_where_a_compiler_exists_the_backend_is_native(compiler):
    assert backend.atari_problem() is None


def test_the_sources_include_one_way():
    rank = {"common": 0, "layers": 1, "learner": 2, "emulator": 3, "exact": 3, "physics": 3}
    for path in filter(Path.is_file, build.SOURCES.glob("*/**/*")):
        own = path.relative_to(build.SOURCES).parts[0]
        included = set(re.findall(r'#include "(\w+)/', path.read_text())) & set(rank) - {own}
        assert all(rank[folder] < rank[own] for folder in included), path


def test_a_library_is_built_once(sources):
    assert build_tiny() == build_tiny()
    assert (builds(sources), ctypes.CDLL(build_tiny()).answer()) == (1, 42)


def test_source_flags_compiler_and_tensorflow_each_decide_the_library(sources, monkeypatch):
    libraries = [build_tiny(), build_tiny("-O1")]
    monkeypatch.setenv("CXX_RELEASE", "2")
    libraries.append(build_tiny())
    monkeypatch.setattr(build, "tf", tiny_build.tensorflow("2.22.1"))
    libraries.append(build_tiny())
    (sources / "tiny.h").write_text("#define ANSWER 43\n")
    libraries.append(build_tiny())
    assert (len(set(libraries)), ctypes.CDLL(libraries[-1]).answer()) == (5, 43)


def test_processes_that_start_together_build_once(sources, monkeypatch):
    monkeypatch.setenv("CXX_SECONDS", "0.5")
    command = [sys.executable, tiny_build.__file__, sources]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    libraries = {os.fsdecode(racer.communicate()[0]).strip() for racer in racers}
    assert (libraries, builds(sources)) == ({str(build_tiny())}, 1)


def test_a_damaged_library_is_built_again(sources):
    library = build_tiny()
    library.write_bytes(library.read_bytes()[:1000])
    assert ctypes.CDLL(build_tiny()).answer() == 42


def test_a_failed_build_points_to_the_compilers_words(sources, tmp_path):
    (sources / "tiny.h").write_text("#error out of order\n")
    with pytest.raises(build.BuildError, match="compiling failed") as failure:
        build_tiny()
    [log] = tmp_path.glob("*/native/*.log")
    assert str(log) in str(failure.value)
    assert "out of order" in log.read_text()


def test_a_read_only_cache_serves_what_it_has_and_otherwise_gives_the_remedy(sources, monkeypatch):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    library = build_tiny()
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # modes would not stop root
    assert build_tiny() == library
    with pytest.raises(RunError, match=r"Permission denied; set RLREPRO_CACHE to a writable"):
        build_tiny("-O1")


def test_with_no_compiler_the_portable_backend_runs_and_says_so_once(no_compiler, caplog):
    for _ in range(2):
        assert ops.indexed_matmul([[2.0]], [[[3.0]]], [0]).numpy().item() == 6
    assert caplog.messages == [
        "using the slower portable backend: "
        "there is no C++ compiler; install one (apt install g++), or set CXX"
    ]


def test_a_forced_native_backend_never_falls_back(no_compiler, monkeypatch, capsys):
    monkeypatch.setenv("RLREPRO_BACKEND", "native")
    with pytest.raises(RunError, match=r"no C\+\+ compiler"):
        backend.backend()
    code, found = doctor(capsys)
    assert (code, found["backend"], len(found["problems"])) == (1, None, 1)


def test_another_ale_release_is_not_bound(compiler, first_use, monkeypatch):
    monkeypatch.setattr("ale_py.__version__", "0.13.0")
    assert (backend.backend(), backend.atari_backend()) == ("native", "portable")
    assert f"pip install ale-py=={backend.ALE_VERSION}" in backend.atari_problem()


def test_where_the_emulator_cannot_be_bound_only_atari_falls_back(
    compiler, first_use, monkeypatch, caplog
):
    def refuse(_):
        raise tf.errors.InternalError(None, None, "another C++ library")

    monkeypatch.setattr(backend.compiled_ops(), "rlrepro_atari_bind", refuse)
    assert isinstance(make_atari(EnvConfig(id="pong"), 1), PortableAtari)
    assert backend.backend() == "native"
    [message] = caplog.messages
    assert message.startswith("using the slower portable backend for Atari: ")
    assert "another C++ library" in message


def test_a_misspelt_backend_is_refused(monkeypatch, refusal):
    monkeypatch.setenv("RLREPRO_BACKEND", "nativ")
    assert "native or portable" in refusal("doctor")


def test_doctor_on_a_sound_installation(native, capsys):
    code, found = doctor(capsys)
    assert (code, found["backend"], found["problems"]) == (0, "native", [])
    assert (found["roms"], found["versions"]["ale-py"]) == (len(games.GAMES), backend.ALE_VERSION)
    assert found["devices"][0].startswith("cpu: ")
    assert main.run(["doctor"]) == 0
    assert f"native, {found['instructions']}" in capsys.readouterr().out


def test_doctor_gives_the_remedy_for_a_missing_compiler_rom_extra_or_pin(
    no_compiler, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    monkeypatch.setitem(diagnosis._OPTIONAL, "absent-package", ("extra", "a use"))
    monkeypatch.setattr(diagnosis.pins, "shipped", lambda: {"numpy": "0.1"})
    code, found = doctor(capsys)
    assert (code, found["backend"], found["roms"]) == (0, "portable", 0)
    for remedy in "apt install g++", "unset ALE_ROMS_DIR", "absent-package is not", "not 0.1":
        assert sum(remedy in note for note in found["notes"]) == 1
