import pytest

from rlrepro.gym_tf.native import build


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
