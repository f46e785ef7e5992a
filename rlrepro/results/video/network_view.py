"""A strip beside the picture: what the network sees, and what it puts out."""

from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np
from PIL import Image, ImageDraw

from rlrepro.core.network.forward import Network
from rlrepro.core.policy import Policy
from rlrepro.results.video.drawing import ACCENT, BACKGROUND, BAR, CARD, FAINT, MARGIN, write

WIDTH = 272
LEAST_HEIGHT = 420
HEADING_HEIGHT = 22
NAME_WIDTH = 104
TALLEST_BAR = 22
LEAST_NAMED_BAR = 10

Box = tuple[int, int, int, int]  # left, top, width, height


class NetworkView:
    """Show it every observation in turn, drawn or not: the network may have a memory."""

    def __init__(self, policy: Policy, action_names: Sequence[str] = ()) -> None:
        self._network = Network(policy.spec, policy.theta)
        self._action_names = action_names
        self._chooses = policy.spec.action_space.kind == "discrete"
        # Bars are relative to the largest size so far: of each input, and of all the outputs.
        self._input_reach: np.ndarray | float = 0.0
        self._output_reach = 0.0

    def see(self, observation: np.ndarray) -> None:
        self._observation = np.atleast_1d(observation)
        self.outputs = self._network.outputs(np.asarray(observation)[None])[0].ravel()
        self._input_reach = np.maximum(self._input_reach, np.abs(self._observation))
        self._output_reach = max(self._output_reach, float(np.abs(self.outputs).max()))

    def picture(self, height: int, action: np.ndarray | None) -> Image.Image:
        strip = Image.new("RGB", (WIDTH, height), BACKGROUND)
        pen = ImageDraw.Draw(strip)
        width = WIDTH - 2 * MARGIN
        room = height - 2 * HEADING_HEIGHT - MARGIN
        output_height = min(TALLEST_BAR * len(self.outputs), max(room // 2, room - width))

        write(pen, (MARGIN, HEADING_HEIGHT // 2), "Observation", FAINT, 13)
        box = (MARGIN, HEADING_HEIGHT, width, room - output_height)
        if self._observation.ndim == 3:
            used = self._draw_channels(strip, box)
        else:
            values = self._observation.ravel()
            used = _draw_bars(pen, box, values, np.ravel(self._input_reach))

        top = HEADING_HEIGHT + used + MARGIN
        write(pen, (MARGIN, top + HEADING_HEIGHT // 2), "Outputs", FAINT, 13)
        chosen = int(action) if self._chooses and action is not None else None
        box = (MARGIN, top + HEADING_HEIGHT, width, room - used)
        _draw_bars(pen, box, self.outputs, self._output_reach, self._action_names, chosen)
        return strip

    def _draw_channels(self, strip: Image.Image, box: Box) -> int:
        """Tiles in reading order, so Atari's newest frame comes last. Returns the height used."""
        left, top, width, height = box
        brightest = 255 if np.max(self._input_reach) > 1 else 1
        grey = np.clip(self._observation * (255 / brightest), 0, 255).astype(np.uint8)
        columns = ceil(sqrt(grey.shape[2]))
        rows = ceil(grey.shape[2] / columns)
        side = max(min(width // columns, height // rows), 3)
        for channel in range(grey.shape[2]):
            tile = Image.fromarray(grey[..., channel]).resize((side - 2, side - 2))
            row, column = divmod(channel, columns)
            strip.paste(tile, (left + column * side, top + row * side))
        return rows * side


def _draw_bars(
    pen: ImageDraw.ImageDraw,
    box: Box,
    values: np.ndarray,
    reach: np.ndarray | float,
    names: Sequence[str] = (),
    chosen: int | None = None,
) -> int:
    """A bar for each value, from a centre line, in as many columns as it takes.

    Returns the height used.
    """
    left, top, width, height = box
    columns = ceil(len(values) / max(height // 3, 1))
    rows = ceil(len(values) / columns)
    pitch = min(height // rows, TALLEST_BAR)
    labelled = columns == 1 and pitch >= LEAST_NAMED_BAR
    indent = NAME_WIDTH if labelled else 0
    column_width = (width - indent) / columns
    half = max(column_width / 2 - 1, 0)
    shares = np.nan_to_num(values / np.maximum(reach, 1e-9)).tolist()  # a run may have diverged
    for index, (value, share) in enumerate(zip(values, shares, strict=True)):
        column, row = divmod(index, rows)
        centre, y = left + indent + (column + 0.5) * column_width, top + row * pitch
        bottom = y + pitch - (2 if pitch < 12 else 4)
        pen.rectangle((centre - half, y, centre + half, bottom), CARD)
        start, end = sorted((centre, centre + share * half))
        pen.rectangle((start, y, end, bottom), ACCENT if index == chosen else BAR)
        if labelled:
            text = names[index] if names else f"{index}:  {value:+.3f}"
            colour = ACCENT if index == chosen else FAINT
            write(pen, (left, (y + bottom + 1) // 2), text, colour, min(pitch - 1, 12))
    return rows * pitch
