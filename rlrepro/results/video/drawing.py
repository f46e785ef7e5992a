"""The look that the parts of a video share."""

from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

BACKGROUND = "#0e1117"
CARD = "#1d222e"
TEXT = "#e6e9ef"
FAINT = "#98a2b5"
ACCENT = "#ffb454"
BAR = "#43c6ac"
MARGIN = 8


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's copy of DejaVu: the same on every machine, and with digits of one width."""
    from matplotlib import get_data_path

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", size)


def write(
    pen: ImageDraw.ImageDraw,
    place: tuple[int, int],
    text: str,
    colour: str,
    size: int,
    *,
    rightwards: bool = True,
) -> None:
    """One line, from `place` at its middle height."""
    ink = _lettering(text, size)
    pen.bitmap((place[0] - (0 if rightwards else ink.width), place[1] - size), ink, colour)


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> Image.Image:
    """Most texts come back in every frame, and take longer to set than the rest to draw."""
    ink = Image.new("L", (round(font(size).getlength(text)) + 1, 2 * size))
    ImageDraw.Draw(ink).text((0, size), text, 255, font(size), "lm")
    return ink


@lru_cache(maxsize=64)
def shortened(text: str, size: int, width: float) -> str:
    """Keeps the end, where paths differ."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    endings = (text[start:] if start == 0 else "…" + text[start:] for start in range(len(text)))
    return next((ending for ending in endings if font(size).getlength(ending) <= width), "")
