"""A user's network on a user's environment, run as a script from another folder."""

import re
import subprocess
import sys

import imageio_ffmpeg
import pytest

from support import ROOT

pytestmark = pytest.mark.slow


def test_it_learns_to_catch_and_is_filmed(tmp_path):
    command = [sys.executable, ROOT / "examples" / "own_network.py", "catch"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "may be much slower" in done.stderr
    assert float(re.search(r"mean return (\S+);", done.stdout)[1]) > 0.5  # by chance, −0.67
    frames, _ = imageio_ffmpeg.count_frames_and_secs(tmp_path / "catch" / "catch.mp4")
    assert frames >= 6
