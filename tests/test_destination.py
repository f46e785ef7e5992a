import os
import shlex
import subprocess

import pytest

from rlrepro.destination import Destination
from rlrepro.errors import InputError, command, install_extra


def test_our_own_file_is_replaced_wherever_it_has_been_moved(tmp_path):
    Destination(tmp_path / "new/a.pdf").write("first")
    moved = (tmp_path / "new/a.pdf").rename(tmp_path / "b.pdf")
    Destination(moved).write("second")
    assert moved.read_text() == "second"


def test_anothers_file_is_refused_and_so_is_ours_once_edited(tmp_path):
    Destination(path := tmp_path / "table.tex").write("ours")
    for text in ("a paper on rlrepro", "ours, with a caption"):
        path.write_text(text)
        with pytest.raises(InputError, match=r"table\.tex: it exists"):
            Destination(path)
        assert path.read_text() == text


def test_a_format_that_says_who_wrote_it_needs_no_receipt(tmp_path):
    (path := tmp_path / "results.xml").write_text("from another machine")
    Destination(path, is_ours=lambda file: "machine" in file.read_text()).write("new")
    assert path.read_text() == "new"


def test_an_empty_file_has_nothing_to_lose(tmp_path):
    (tmp_path / "made-by-mktemp.html").touch()
    Destination(tmp_path / "made-by-mktemp.html").write("page")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    destination = Destination(tmp_path / "index.html")
    destination.path.write_text("mine")
    with pytest.raises(InputError, match="it exists"):
        destination.write("page")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda path: path.touch(0o444), "write-protected"),
        (lambda path: path.symlink_to("nowhere"), "No such file"),
        (lambda path: path.mkdir(), r"ends in \.pdf"),
        (os.mkfifo, "it exists"),
    ],
)
def test_what_is_no_writable_file_is_refused(tmp_path, make, problem):
    make(tmp_path / "final.pdf")
    with pytest.raises(InputError, match=problem):
        Destination(tmp_path / "final.pdf", [".pdf"])


def test_a_name_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(InputError, match="too long"):
        Destination(tmp_path / f"{'a' * 300}.pdf", [".pdf"])


def test_a_shell_reads_a_suggested_command_as_it_was_meant():
    path = "my runs/$(echo x) it's"
    line = command("printf", "%s", path)[1:-1]
    assert subprocess.check_output(["sh", "-c", line], text=True) == path


def test_an_extra_is_installed_by_its_requirements():
    words = shlex.split(install_extra("mujoco")[1:-1])[3:]
    assert words == ["install", "gymnasium[mujoco]", "mujoco==4.2.0"]
