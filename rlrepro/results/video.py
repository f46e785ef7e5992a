"""Episodes side by side at real speed, each with its name, score and step."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import count
from math import ceil, log
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from rlrepro.errors import InputError
from rlrepro.results import network_view, screens
from rlrepro.results.clips import Clip
from rlrepro.results.destination import prepare_destination
from rlrepro.results.drawing import ACCENT, BACKGROUND, FAINT, MARGIN, TEXT, font, shortened
from rlrepro.results.scenes import Scene

HOLD_SECONDS = 1.0  # on the last frame, so that the final score can be read
LARGE_SIDE, SMALL_SIDE = 640, 420
LEAST_WIDTH = 320
LINE_HEIGHT = 28
WIDESCREEN = 16 / 9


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
    suffix = out.suffix.lower() if out else None
    side = SMALL_SIDE if suffix == ".gif" or len(clips) > 2 else LARGE_SIDE
    with ExitStack() as stack:
        scenes = [stack.enter_context(closing(Scene(*clip, network))) for clip in clips]
        for scene in scenes:
            scene.play()
        # A whole number of steps to a frame keeps the motion even.
        fastest = max(scene.steps_per_second for scene in scenes)
        highest = screens.HIGHEST_RATES[suffix] if suffix else screens.WINDOW_RATE
        rate = fastest / ceil(fastest / highest)
        if out:
            screens.write_video(_frames(scenes, rate, side), rate, out)
        else:
            screens.show_window(_frames(scenes, rate, side), rate)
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


def _frames(scenes: list[Scene], rate: float, side: int) -> Iterator[Image.Image]:
    panels = [_panel(scene, side) for scene in scenes]
    width, height = (max(panel.size[axis] for panel in panels) + MARGIN for axis in (0, 1))
    columns = _columns(len(scenes), width / height)
    size = (columns * width + MARGIN, ceil(len(scenes) / columns) * height - MARGIN)
    for number in count(1):
        # H.264 needs even sides.
        frame = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), BACKGROUND)
        for position, panel in enumerate(panels):
            row, column = divmod(position, columns)
            frame.paste(panel, (MARGIN + column * width, row * height))
        yield frame
        if all(scene.finished for scene in scenes):
            break
        for position, scene in enumerate(scenes):
            if not scene.finished:
                scene.advance_to(round(number * scene.steps_per_second / rate))
                panels[position] = _panel(scene, side)
    for _ in range(round(HOLD_SECONDS * rate)):
        yield frame


def _columns(panels: int, aspect: float) -> int:
    """The grid nearest a screen's shape, with few empty places."""

    def misfit(columns: int) -> float:
        rows = ceil(panels / columns)
        return abs(log(columns * aspect / rows / WIDESCREEN)) + (rows * columns - panels) / 2

    return min(range(min(panels, 2), panels + 1), key=misfit)


def _panel(scene: Scene, side: int) -> Image.Image:
    picture = scene.picture(side)
    room = max(picture.width, LEAST_WIDTH)
    width, height = room, picture.height
    if scene.network:
        width, height = room + network_view.WIDTH, max(height, network_view.LEAST_HEIGHT)
    panel = Image.new("RGB", (width, height + 2 * LINE_HEIGHT), BACKGROUND)
    panel.paste(picture, ((room - picture.width) // 2, LINE_HEIGHT))
    if scene.network:
        panel.paste(scene.network.picture(height, scene.next_action), (room, LINE_HEIGHT))

    pen = ImageDraw.Draw(panel)
    pen.text((0, LINE_HEIGHT / 2), shortened(scene.label, 14, width), FAINT, font(14), "lm")
    footer = height + 1.5 * LINE_HEIGHT
    pen.text((0, footer), f"Score {format_score(scene.score)}", TEXT, font(16), "lm")
    status = ("Cut at step" if scene.outcome.cut else "Ended at step") if scene.finished else "Step"
    colour = ACCENT if scene.finished else TEXT
    pen.text((room, footer), f"{status} {scene.step:,}", colour, font(14), "rm")
    return panel


def format_score(score: float) -> str:
    return f"{score:,.0f}" if float(score).is_integer() else f"{score:,.2f}"
