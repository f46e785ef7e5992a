"""The look that the parts of a video share."""

from functools import cache

from PIL import ImageFont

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


def shortened(text: str, size: int, width: float) -> str:
    """Keeps the end, where paths differ."""
    endings = (text[start:] if start == 0 else "…" + text[start:] for start in range(len(text)))
    return next((ending for ending in endings if font(size).getlength(ending) <= width), "")
