import gc
import json
import os
from functools import cache

import pytest
from browser import chromium

from rlrepro.cli import main
from rlrepro.gym_tf.native import build
from rlrepro.runs.algorithms import ALGORITHMS
from rlrepro.runs.folder import manifest
from rlrepro.system import user_code

# Each full collection walks all of TensorFlow's objects.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def receipts_apart(tmp_path_factory):
    """What the tests train and write is not recorded as the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_run_folders():
    """Waiting for the disk, which only a power cut could show, and asking git again for each run
    would be a third of a small run's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(manifest, "commit", cache(manifest.commit))
        yield


@pytest.fixture(autouse=True)
def nothing_trusted(monkeypatch):
    """Outside a command, what is named stays trusted for the rest of the process."""
    monkeypatch.setattr(user_code, "_trusted", set())
    monkeypatch.setattr(user_code, "_strangers", {})


@pytest.fixture
def as_another_user(tmp_path, monkeypatch):
    """Call it, and the runs and files that the test has made so far are someone else's."""

    def switch():
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-state"))
        monkeypatch.setattr(user_code, "_trusted", set())

    return switch


@pytest.fixture
def walk_config(tmp_path, monkeypatch):
    """A config of the instant algorithm in toys.py."""
    monkeypatch.setitem(ALGORITHMS, "walk", "toys:RandomWalk")
    path = tmp_path / "walk.toml"
    path.write_text('algorithm = "walk"\nseed = 2\niterations = 6\n[env]\nid = "CartPole-v1"\n')
    return path


@pytest.fixture
def refusal(capsys):
    """Runs a command line that must be refused in one line, and returns that line."""

    def run(*arguments):
        capsys.readouterr()
        code = main.run([str(argument) for argument in arguments])
        output, error = capsys.readouterr()
        assert (code, output, error.count("\n")) == (2, "", 1), error
        return error

    return run


@pytest.fixture
def answer(capsys):
    """Runs a command line that must succeed without a notice, and returns its JSON."""

    def run(*arguments):
        capsys.readouterr()
        code = main.run([*map(str, arguments), "--json"])
        output, error = capsys.readouterr()
        assert code == 0, error
        assert "does not repeat" not in error
        return json.loads(output)

    return run


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def compiler():
    try:
        return build.find_compiler()
    except build.BuildError as error:
        pytest.skip(str(error))


@pytest.fixture
def native(compiler, monkeypatch):
    """Where a compiler exists, a build that breaks fails the test: nothing falls back."""
    monkeypatch.setenv("RLREPRO_BACKEND", "native")


@pytest.fixture(params=["native", "portable"])
def either_backend(request, monkeypatch):
    if request.param == "native":
        request.getfixturevalue("compiler")
    monkeypatch.setenv("RLREPRO_BACKEND", request.param)
    return request.param
