import pytest

from rlrepro.cli import main
from rlrepro.runs.algorithms import ALGORITHMS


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
