import json

import pytest

from rlrepro.cli import main
from rlrepro.results import film


@pytest.fixture(autouse=True)
def own_environment_variables(monkeypatch):
    """Recording sets SDL's driver for the whole process."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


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


@pytest.fixture
def captions(monkeypatch):
    """Every text written above or below a picture, in order."""
    texts, write = [], film.write

    def noting(pen, place, text, *style, **options):
        texts.append(text)
        write(pen, place, text, *style, **options)

    monkeypatch.setattr(film, "write", noting)
    return texts
