from pathlib import Path

import pytest

from rlrepro.errors import InputError
from rlrepro.results.logs.reading import LogOptions, read_logs


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sets():
    """Reads logs. On Pong, random play lasts 1,000 steps."""

    def run(*paths, runs=(), **flags):
        def random_length(env):
            return 1000 if env and "Pong" in env else None

        return read_logs([*map(Path, paths)], LogOptions(**flags), random_length, runs)

    return run


@pytest.fixture
def read(sets):
    def one_seed(*paths, **flags):
        (found,) = sets(*paths, **flags)
        (log,) = found.logs
        return log

    return one_seed


@pytest.fixture
def refused(sets):
    def message(*paths, **flags):
        with pytest.raises(InputError) as caught:
            sets(*paths, **flags)
        return str(caught.value)

    return message
