import pytest

from rlrepro.errors import InputError
from rlrepro.results.destination import prepare_destination


@pytest.mark.parametrize("name", ["config.json", "manifest.json"])
def test_a_runs_own_file_is_refused(tmp_path, name):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="the run's own files"):
        prepare_destination(tmp_path / name, [".json"])
    prepare_destination(tmp_path / "another.json", [".json"])


def test_a_write_protected_file_is_refused(tmp_path):
    (tmp_path / "final.pdf").touch(0o444)
    with pytest.raises(InputError, match="write-protected"):
        prepare_destination(tmp_path / "final.pdf", [".pdf"])


def test_a_name_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(InputError, match="too long"):
        prepare_destination(tmp_path / f"{'a' * 300}.pdf", [".pdf"])
