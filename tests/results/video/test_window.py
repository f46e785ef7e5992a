import shutil
import subprocess
import sys

import pygame
import pytest
from moving_dot import write_snapshot
from PIL import Image

from rlrepro.results.video.screens import show_window
from support import HELPERS

WATCHED = """
import sys, pygame
from rlrepro.cli.main import run
flip = pygame.display.flip
def noting():
    window = pygame.display.get_surface()
    print("shown", pygame.display.get_driver(), *window.get_at((20, 40))[:3], file=sys.__stdout__)
    flip()
pygame.display.flip = noting
sys.exit(run(sys.argv[1:]))
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="no xvfb-run on PATH")
def test_a_window_plays_the_episode_and_closes(tmp_path, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")
    arguments = ["viz", *write_snapshot(tmp_path / "a.h5"), "--window"]
    command = ["xvfb-run", "--auto-servernum", sys.executable, "-c", WATCHED, *arguments]
    lines = subprocess.check_output(command, cwd=HELPERS, text=True, timeout=120).splitlines()
    corner = [line for line in lines if line.startswith("shown")]
    assert (corner[0], corner[-1]) == ("shown x11 255 0 0", "shown x11 0 0 255")
    assert lines[-1] == "a.h5: score 12 in 12 steps with deterministic actions"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_remedy_is_a_file(tmp_path, monkeypatch, refusal):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "use --out FILE.mp4" in refusal("viz", *write_snapshot(tmp_path / "a.h5"), "--window")


def test_space_pauses_and_escape_ends():
    keys = {2: pygame.K_SPACE, 5: pygame.K_SPACE, 7: pygame.K_ESCAPE}
    times = []

    def frame_at(seconds):
        times.append(seconds)
        if key := keys.get(len(times) - 1):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
        return Image.new("RGB", (8, 8))

    show_window(frame_at, seconds=3600)
    assert len(times) == 8
    assert times[1] < times[2] == times[5] < times[6]
