"""Scenes side by side on one clock, each with its name, score and step."""

from collections.abc import Sequence
from math import ceil, log

from PIL import Image, ImageDraw

from rlrepro.results.video import network_view
from rlrepro.results.video.drawing import (
    ACCENT,
    BACKGROUND,
    FAINT,
    MARGIN,
    TEXT,
    font,
    shortened,
    write,
)
from rlrepro.results.video.scenes import Scene

HOLD_SECONDS = 1.0  # on the last frame, so that the final score can be read
GUTTER = 28  # between columns, so that neighbouring captions read apart
LEAST_WIDTH = 320
LINE_HEIGHT = 28
WIDESCREEN = 16 / 9


class Film:
    """`scenes` have been played. Small pictures are enlarged to at most `side` pixels."""

    def __init__(self, scenes: Sequence[Scene], side: int) -> None:
        self._scenes, self._side = scenes, side
        self.seconds = max(scene.seconds for scene in scenes) + HOLD_SECONDS
        self.now = 0.0

        sizes = [scene.picture(side).size for scene in scenes]
        self._picture_width = max(LEAST_WIDTH, *(width for width, _ in sizes))
        self._width, self._picture_height = self._picture_width, max(height for _, height in sizes)
        if scenes[0].network:
            self._width += network_view.WIDTH
            self._picture_height = max(self._picture_height, network_view.LEAST_HEIGHT)
        self._height = self._picture_height + 2 * LINE_HEIGHT

        self._columns = _columns(len(scenes), self._width / self._height)
        width = self._columns * (self._width + GUTTER) - GUTTER + 2 * MARGIN
        height = ceil(len(scenes) / self._columns) * (self._height + MARGIN) - MARGIN
        # H.264 needs even sides.
        self._frame = Image.new("RGB", (width + width % 2, height + height % 2), BACKGROUND)
        for position in range(len(scenes)):
            self._draw(position)

    def frame_at(self, seconds: float) -> Image.Image:
        """Time only goes forwards, and the next call draws over this frame."""
        self.now = seconds
        for position, scene in enumerate(self._scenes):
            step = round(seconds * scene.steps_per_second)
            if step > scene.step and not scene.finished:
                scene.advance_to(step)
                self._draw(position)
        return self._frame

    def _draw(self, position: int) -> None:
        row, column = divmod(position, self._columns)
        corner = (MARGIN + column * (self._width + GUTTER), row * (self._height + MARGIN))
        self._frame.paste(self._panel(self._scenes[position]), corner)

    def _panel(self, scene: Scene) -> Image.Image:
        width, height = self._picture_width, self._picture_height
        panel = Image.new("RGB", (self._width, self._height), BACKGROUND)
        picture = scene.picture(self._side)
        left, top = (width - picture.width) // 2, (height - picture.height) // 2
        panel.paste(picture, (left, LINE_HEIGHT + top))
        if scene.network:
            panel.paste(scene.network.picture(height, scene.next_action), (width, LINE_HEIGHT))

        pen = ImageDraw.Draw(panel)
        header, footer = LINE_HEIGHT // 2, self._height - LINE_HEIGHT // 2
        label = shortened(scene.label, 14, width)
        write(pen, (0, header), label, TEXT, 14)
        if font(14).getlength(f"{label}    {scene.env_id}") <= width:
            write(pen, (width, header), scene.env_id, FAINT, 14, rightwards=False)
        write(pen, (0, footer), f"Score {format_score(scene.score)}", TEXT, 16)
        status, colour = "Step", FAINT
        if scene.finished:
            status, colour = "Cut at step" if scene.is_cut else "Ended at step", ACCENT
        write(pen, (width, footer), f"{status} {scene.step:,}", colour, 14, rightwards=False)
        return panel


def format_score(score: float) -> str:
    return f"{score:,.0f}" if float(score).is_integer() else f"{score:,.2f}"


def _columns(panels: int, aspect: float) -> int:
    """The grid nearest a screen's shape, with few empty places."""

    def misfit(columns: int) -> float:
        rows = ceil(panels / columns)
        return abs(log(columns * aspect / rows / WIDESCREEN)) + (rows * columns - panels) / 2

    return min(range(min(panels, 2), panels + 1), key=misfit)
