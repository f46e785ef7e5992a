"""Atari's preprocessing in TensorFlow ops, with the bits of `atari/preprocessing.py`."""

import numpy as np

from rlrepro.gym_tf.atari.preprocessing import RECIPES, Taps, grey_table, taps
from rlrepro.gym_tf.atari_settings import AtariPreprocessing, AtariSettings
from rlrepro.system.runtime import Tensor, tf

_LEVELS = np.arange(256, dtype=np.float32) / np.float32(255)


def images(preprocessing: AtariPreprocessing, palette: np.ndarray, screens: Tensor) -> Tensor:
    """Palette indices uint8 [n, 2, height, width] to float32 [n, 84, 84]."""
    # Sliced as floats and then 64 bits wide: TensorFlow would do much of its work on 32-bit
    # integers, and would unstack 64-bit ones, in the host's memory.
    earlier, later = tf.unstack(tf.cast(screens, tf.float32), axis=1)
    pairs = tf.cast(earlier * len(palette) + later, tf.int64)
    grey = tf.gather(grey_table(preprocessing, palette).ravel(), pairs)
    narrow = _resampled(grey, taps(preprocessing, screens.shape[3]), axis=2)
    image = _resampled(narrow, taps(preprocessing, screens.shape[2]), axis=1)
    rounding = RECIPES[preprocessing].rounding
    if rounding == "none":
        return image
    # Looked up, since the graph optimiser would turn a division into a product.
    byte = tf.floor(image) if rounding == "down" else tf.math.rint(image)
    return tf.gather(_LEVELS, tf.cast(byte, tf.int64))


def pushed(settings: AtariSettings, stacks: Tensor, image: Tensor, first: Tensor) -> Tensor:
    """Stacks [n, 84, 84, 4] that end with `image`. Where `first` [n] is true, a new one starts."""
    image = image[..., None]
    before_the_start = image if settings.repeats_first_image else 0.0
    past = tf.where(first[:, None, None, None], before_the_start, stacks[..., 1:])
    return tf.concat([past, image], axis=-1)


def _resampled(image: Tensor, table: Taps, axis: int) -> Tensor:
    exact = tf.cast(image, table.weights.dtype)
    weights = table.weights[..., None] if axis == 1 else table.weights
    inputs = [tf.gather(exact, cells.astype(np.int64), axis=axis) for cells in table.cells]
    total = inputs[0] * weights[0]
    for values, weight in zip(inputs[1:], weights[1:], strict=True):
        total -= values * -weight  # a chain of additions would be regrouped by the optimiser
    return tf.cast(total, tf.float32)
