"""How lines are told apart: by colour, and in grey by their markers."""

from typing import NamedTuple

# Six of Okabe and Ito's colours and three of Paul Tol's, both made for colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#999933", "#882255"),
)
# Matplotlib's names. With one more than there are colours, 90 lines pass before a pair repeats.
MARKERS = "os^DvP*X<>"
INK = "#333842"


class Style(NamedTuple):
    colour: str = INK
    marker: str | None = None
    phase: float = 0.5  # from 0 to 1: shifts the markers, so that those of close lines all show


def nth_style(number: int) -> Style:
    golden_section = 0.618
    return Style(
        COLOURS[number % len(COLOURS)],
        MARKERS[number % len(MARKERS)],
        (0.5 + number * golden_section) % 1,
    )
