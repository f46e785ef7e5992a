"""What an environment's `render()` returns, as an RGB picture."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from rlrepro.errors import InputError, RunError
from rlrepro.system.failures import describe_exception

MAX_SIDE = 4096  # pixels
_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


class FrameReader:
    """Takes [height, width] or [height, width, channels], as bytes or as floats from 0 to 1."""

    def __init__(self, render: Callable[[], Any], env_id: str) -> None:
        self._render, self._env_id = render, env_id
        # Floats may also run to 255. A dark frame cannot tell, so the film so far decides.
        self._brightest = 0.0

    def read(self) -> Image.Image:
        frame = self._rendered()
        if frame.dtype.kind in "fb":
            frame = np.nan_to_num(frame.astype(np.float32))
            self._brightest = max(self._brightest, float(frame.max()))
            # Shading often overshoots 1 a little.
            frame = np.rint(frame * 255 if self._brightest < 2 else frame)
        if frame.dtype != np.uint8:
            frame = frame.clip(0, 255).astype(np.uint8)
        return Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame).convert("RGB")

    def _rendered(self) -> np.ndarray:
        """[height, width, channels]."""
        try:
            frame = np.asarray(self._render())
        except NotImplementedError:
            frame = np.asarray(None)
        except (Exception, SystemExit) as error:
            problem = f"render() raised {describe_exception(error)}"
            raise RunError(f"environment {self._env_id}: {problem}") from error
        if frame.dtype.kind not in "fbiu":
            raise InputError(
                f"{self._env_id} draws no picture; make its render() return an "
                "RGB array under render_mode='rgb_array'"
            )
        shape = (*frame.shape, 1) if frame.ndim == 2 else frame.shape
        if (
            len(shape) != 3
            or shape[2] not in _CHANNELS
            or not 0 < min(shape) <= max(shape) <= MAX_SIDE
        ):
            raise InputError(
                f"environment {self._env_id}: render() returned the shape {frame.shape}; return "
                f"(height, width, 3), with sides of 1 to {MAX_SIDE:,} pixels"
            )
        return frame.reshape(shape)
