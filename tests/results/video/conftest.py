import pytest

from rlrepro.results.video import film


@pytest.fixture(autouse=True)
def own_environment_variables(monkeypatch):
    """Recording sets SDL's driver for the whole process."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def captions(monkeypatch):
    """Every text written above or below a picture, in order."""
    texts, write = [], film.write

    def noting(pen, place, text, *style, **options):
        texts.append(text)
        write(pen, place, text, *style, **options)

    monkeypatch.setattr(film, "write", noting)
    return texts
