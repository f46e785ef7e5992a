"""Episodes at real speed, to a file or a window."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from math import ceil
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import trange

from rlrepro.errors import InputError
from rlrepro.results.destination import prepare_destination
from rlrepro.results.video import screens
from rlrepro.results.video.clips import Clip
from rlrepro.results.video.film import Film
from rlrepro.results.video.scenes import Scene

LARGE_SIDE, SMALL_SIDE = 640, 420


def check_destination(out: Path | None) -> None:
    """`out` is None for a window."""
    if out is not None:
        prepare_destination(out, screens.HIGHEST_RATES)
    elif not screens.has_display():
        raise InputError("--window needs a display, and DISPLAY is not set; use --out FILE.mp4")


def show(clips: Sequence[Clip], out: Path | None, network: bool = False) -> list[dict[str, Any]]:
    """Writes `out`, or opens a window if it is None. Returns how each episode went."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if out:
        # Gymnasium starts pygame's display even to draw off screen.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    is_gif = out is not None and out.suffix.lower() == ".gif"
    with ExitStack() as stack:
        scenes = [stack.enter_context(closing(Scene(*clip, network))) for clip in clips]
        for scene in scenes:
            scene.play()
        # Between products this small, BLAS's threads would spin on the encoder's cores.
        stack.enter_context(threadpool_limits(1))
        film = Film(scenes, SMALL_SIDE if is_gif or len(clips) > 2 else LARGE_SIDE)
        if out:
            _record(film, max(scene.steps_per_second for scene in scenes), out)
        else:
            screens.show_window(film.frame_at, film.seconds)
    return [
        {
            "label": scene.label,
            "seed": scene.episode.seed,
            "score": float(scene.outcome.score),
            "length": int(scene.outcome.length),
            "cut": bool(scene.outcome.cut),
        }
        for scene in scenes
    ]


def _record(film: Film, steps_per_second: float, out: Path) -> None:
    # A whole number of steps to a frame keeps the motion even.
    rate = steps_per_second / ceil(steps_per_second / screens.HIGHEST_RATES[out.suffix.lower()])
    with trange(round(film.seconds * rate) + 1, unit="frame", leave=False, disable=None) as numbers:
        screens.write_video((film.frame_at(number / rate) for number in numbers), rate, out)
