"""From the last two screens to one 84 × 84 image, in the published ways.

Each way is a grey rule, a table of taps for each axis, and a rounding. The compiled emulator is
handed the same tables and adds in the same order, so both give the same bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from rlrepro.gym_tf.atari.games import OBSERVATION_SHAPE
from rlrepro.gym_tf.atari_settings import AtariPreprocessing

SIDE = OBSERVATION_SHAPE[0]


class Taps(NamedTuple):
    """Output cell i is the sum over k, in order, of weights[k, i] * input[cells[k, i]]."""

    cells: np.ndarray  # int32 [taps, 84]
    weights: np.ndarray  # [taps, 84], in the precision of the sum


@dataclass(frozen=True)
class Recipe:
    grey: Callable[[np.ndarray, np.ndarray], np.ndarray]  # two uint8 [..., 3] to float32 [...]
    weights: Callable[[int], np.ndarray]  # [84, size] for an axis of that size
    rounding: Literal["none", "down", "nearest"]  # to a byte, which is then divided by 255


def _luminance(rgb: np.ndarray, scale: float = 1) -> np.ndarray:
    red, green, blue = np.moveaxis(rgb, -1, 0).astype(np.float32, order="C") * np.float32(scale)
    return red * np.float32(0.299) + green * np.float32(0.587) + blue * np.float32(0.114)


def _brighter_grey(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum(_luminance(first, 1 / 255), _luminance(second, 1 / 255))


def _grey_of_brighter(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _luminance(np.maximum(first, second))


def _byte_grey_of_brighter(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """OpenCV's conversion, in 15-bit fixed point."""
    red, green, blue = np.moveaxis(np.maximum(first, second), -1, 0).astype(np.int32, order="C")
    return ((red * 9798 + green * 19235 + blue * 3735 + (1 << 14)) >> 15).astype(np.float32)


def _swapped_grey_of_brighter(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rec. 709's luma with green and blue swapped, as muupan/async-rl has it, cut to a byte."""
    red, green, blue = np.moveaxis(np.maximum(first, second), -1, 0)
    return np.trunc(red * 0.2126 + green * 0.0722 + blue * 0.7152).astype(np.float32)


def _aligned_corners(size: int) -> np.ndarray:
    positions = np.arange(SIDE)[:, None] * (size - 1) / (SIDE - 1)
    return np.maximum(0, 1 - np.abs(np.arange(size) - positions)).astype(np.float32)


def _aligned_centres(size: int) -> np.ndarray:
    """OpenCV's INTER_LINEAR, which may differ by one grey level: it sums in fixed point."""
    positions = (np.arange(SIDE)[:, None] + 0.5) * size / SIDE - 0.5
    return np.maximum(0, 1 - np.abs(np.arange(size) - positions)).astype(np.float32)


def _triangle(size: int) -> np.ndarray:
    """Pillow's bilinear filter, which widens with the scale and sums in double precision."""
    scale = size / SIDE
    centres = (np.arange(SIDE)[:, None] + 0.5) * scale
    weights = np.maximum(0, 1 - np.abs((np.arange(size) - centres + 0.5) * (1 / scale)))
    return weights / np.cumsum(weights, axis=1)[:, -1:]


def _overlap(size: int) -> np.ndarray:
    """OpenCV's INTER_AREA: the share of each output cell that an input cell covers."""
    # In 84ths of an input cell, where the edges of both grids are whole numbers.
    outputs, inputs = np.arange(SIDE)[:, None] * size, np.arange(size) * SIDE
    shared = np.minimum(outputs + size, inputs + SIDE) - np.maximum(outputs, inputs)
    return (np.maximum(shared, 0) / size).astype(np.float32)


RECIPES: dict[AtariPreprocessing, Recipe] = {
    "bilinear": Recipe(_brighter_grey, _aligned_corners, "none"),
    "antialiased": Recipe(_grey_of_brighter, _triangle, "down"),
    "area": Recipe(_byte_grey_of_brighter, _overlap, "nearest"),
    "opencv_linear": Recipe(_swapped_grey_of_brighter, _aligned_centres, "nearest"),
}


@cache
def taps(preprocessing: AtariPreprocessing, size: int) -> Taps:
    dense = RECIPES[preprocessing].weights(size)
    used = dense > 0
    count = used.sum(axis=1).max()
    cells = np.minimum(used.argmax(axis=1), size - count) + np.arange(count)[:, None]
    return Taps(cells.astype(np.int32), dense[np.arange(SIDE), cells])


def grey_table(preprocessing: AtariPreprocessing, palette: np.ndarray) -> np.ndarray:
    """float32 [256, 256]: the grey of each pair of palette indices."""
    return RECIPES[preprocessing].grey(palette[:, None], palette[None, :])


def preprocess(preprocessing: AtariPreprocessing, screens: np.ndarray) -> np.ndarray:
    """uint8 RGB [2, height, width, 3] to float32 [84, 84] in 0..1."""
    recipe = RECIPES[preprocessing]
    grey = recipe.grey(*screens)
    narrow = _resample_rows(grey.T, taps(preprocessing, grey.shape[1])).T
    image = _resample_rows(narrow, taps(preprocessing, grey.shape[0]))
    if recipe.rounding == "none":
        return image
    return (np.trunc(image) if recipe.rounding == "down" else np.rint(image)) / np.float32(255)


def _resample_rows(image: np.ndarray, axis: Taps) -> np.ndarray:
    terms = (w[:, None] * image[cells] for cells, w in zip(axis.cells, axis.weights, strict=True))
    return np.asarray(sum(terms), np.float32)
