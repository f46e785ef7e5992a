"""Where frames go: an MP4, a GIF or a window. Each takes them one at a time."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from PIL.Image import Image

from rlrepro.destination import Destination
from rlrepro.errors import InputError, RunError

# Viewers slow down a GIF that asks for much more.
HIGHEST_RATES = {".mp4": 50.0, ".gif": 25.0}
WINDOW_RATE = 60

_MP4 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-movflags", "+faststart"]
# Players guess the colour matrix from the picture's size unless the file states it.
_MP4_COLOURS = ["-vf", "scale=out_color_matrix=bt709,format=yuv420p", "-colorspace", "bt709"]
_LOSSLESS = ["-c:v", "libx264rgb", "-preset", "ultrafast", "-qp", "0"]


def write_video(frames: Iterator[Image], rate: float, out: Destination) -> None:
    """Frames share one size, with even sides."""
    with out.partial() as partial:
        if out.path.suffix.lower() == ".mp4":
            _encode(frames, rate, [*_MP4, *_MP4_COLOURS], partial)
        else:
            _write_gif(frames, rate, partial)


def _write_gif(frames: Iterator[Image], rate: float, out: Path) -> None:
    # One palette for the whole film keeps the file small, but ffmpeg would hold every frame in
    # memory to find it. So the frames go to disk first, and are read twice.
    with tempfile.TemporaryDirectory() as scratch:
        film, palette = Path(scratch, "film.nut"), Path(scratch, "palette.png")
        _encode(frames, rate, _LOSSLESS, film)
        _ffmpeg(["-i", str(film), "-vf", "palettegen"], palette)
        mapping = "paletteuse=dither=none:diff_mode=rectangle"
        _ffmpeg(["-i", str(film), "-i", str(palette), "-lavfi", mapping], out)


def _encode(frames: Iterator[Image], rate: float, codec: list[str], out: Path) -> None:
    first = next(frames)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{first.width}x{first.height}"]
    raw = (frame.tobytes() for frame in chain([first], frames))
    _ffmpeg([*source, "-r", f"{rate:.6f}", "-i", "-", *codec], out, raw)


def _ffmpeg(arguments: list[str], out: Path, feed: Iterable[bytes] = ()) -> None:
    """imageio-ffmpeg's own writer ignores the exit code, so a full disk would pass unnoticed."""
    from imageio_ffmpeg import get_ffmpeg_exe

    command = [get_ffmpeg_exe(), "-y", "-loglevel", "error", *arguments, f"file:{out}"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        assert process.stdin is not None
        try:
            for chunk in feed:
                process.stdin.write(chunk)
        except BrokenPipeError:
            pass  # its log says why
        except BaseException:
            process.kill()
            raise
        finally:
            process.communicate()
        if process.returncode:
            log.seek(0)
            reason = log.readline().decode(errors="replace").strip() or process.returncode
            raise RunError(f"ffmpeg failed ({reason}); check that {out.parent} has free space")


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def show_window(frame_at: Callable[[float], Image], seconds: float) -> None:
    """Follows the clock, and so leaves out frames where drawing is slow.

    Space pauses. Escape, Q or the close button ends it early.
    """
    import pygame

    try:
        pygame.display.init()
        window = pygame.display.set_mode(frame_at(0).size)
    except pygame.error as error:
        raise InputError(f"cannot open a window ({error}); use --out FILE.mp4") from error
    if pygame.display.get_driver() == "offscreen":
        raise InputError("cannot open a window, as the display does not answer; use --out FILE.mp4")
    pygame.display.set_caption("rlrepro")

    clock, shown, paused = pygame.time.Clock(), 0.0, False
    try:
        while True:
            frame = frame_at(shown)
            window.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
            pygame.display.flip()
            if shown >= seconds:
                return
            for event in pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                    return
                paused ^= key == pygame.K_SPACE
            milliseconds = clock.tick(WINDOW_RATE)
            shown += 0 if paused else milliseconds / 1000
    finally:
        pygame.display.quit()
