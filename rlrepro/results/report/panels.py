"""What the figure draws: a panel for each environment, and its lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal, NamedTuple

from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.report.labels import Label, printable
from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.curves import BAND_POINTS, Curve
from rlrepro.results.verify.sources import Row, Unit

# A published curve is drawn this far past a shorter run, which the whole of it would dwarf.
OVERHANG = 1.25
# Six of Okabe and Ito's colours and three of Paul Tol's, both made for colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#999933", "#882255"),
)
# Matplotlib's names. With one more than there are colours, 90 lines pass before a pair repeats.
MARKERS = "os^DvP*X<>"
INK = "#333842"

Entry = tuple[Label, Comparison]


class Style(NamedTuple):
    colour: str = INK
    marker: str | None = None
    phase: float = 0.5  # from 0 to 1: shifts the markers, so that those of close lines all show


@dataclass(frozen=True)
class Seed:
    label: str
    curve: Curve


@dataclass(frozen=True)
class Stop:
    """Where a seed ended before its time."""

    broke_down: bool  # else it was interrupted
    step: float
    score: float | None  # None before its first episode


@dataclass(frozen=True)
class Line:
    """Our runs, the curve that they are held against, or a published score.

    Its steps are in the panel's unit.
    """

    kind: Literal["run", "curve", "score"]
    label: Label
    style: Style
    curve: Curve  # a score has one point
    about: str  # how it was measured, and what its band is
    seeds: Sequence[Seed] = ()  # that have scores
    stops: Sequence[Stop] = ()
    tag: str | None = None  # by which the page finds its marks; it also shows every seed


@dataclass(frozen=True)
class Panel:
    title: str
    unit: Unit
    measure: str
    lines: list[Line]
    comparisons: list[Comparison]

    @property
    def reach(self) -> float:
        """How far published curves are drawn. Runs of one generation have their point at 0."""
        ends = [seed.curve.end for line in self.lines for seed in line.seeds]
        later = [step for line in self.lines for step in line.curve.steps if step > 0]
        return OVERHANG * (max(ends) or min(later, default=1)) if ends else inf


def make_panels(entries: Sequence[Entry]) -> list[Panel]:
    """A label keeps its style from panel to panel."""
    labels = dict.fromkeys(label for label, _ in entries)
    styles = {label: nth_style(number) for number, label in enumerate(labels)}
    # Sources are grey. Where there are several, each takes the marker of its first run.
    source_styles: dict[str, Style] = {}
    for label, one in entries:
        source_styles.setdefault(_source_name(one), styles[label]._replace(colour=INK))
    if len(source_styles.keys() - {""}) == 1:
        source_styles = dict.fromkeys(source_styles, Style())
    panels = []
    for title, own in _by_panel(entries):
        comparisons = [one for _, one in own]
        unit = _unit(comparisons)
        lines = [_run_line(label, one, styles[label], unit) for label, one in own]
        lines += _source_lines(comparisons, source_styles)
        panels.append(Panel(title, unit, _measure(comparisons), lines, comparisons))
    return panels


def nth_style(number: int) -> Style:
    golden_section = 0.618
    return Style(
        COLOURS[number % len(COLOURS)],
        MARKERS[number % len(MARKERS)],
        (0.5 + number * golden_section) % 1,
    )


def _by_panel(entries: Sequence[Entry]) -> Iterator[tuple[str, list[Entry]]]:
    """Published curves that have other axes than each other cannot share a panel."""
    by_env = defaultdict(list)
    for entry in entries:
        by_env[entry[1].result.env].append(entry)
    for env, own in by_env.items():
        title = (
            env.title().replace("_", "")
            if env in GAMES
            else printable(env or "Unknown environment")
        )
        axes = [_axes(one) for _, one in own]
        # Runs without a reference are measured in steps, and join the first such panel.
        first = next((key for key in axes if key and key[0] != "generations"), None)
        by_axes = defaultdict(list)
        for key, entry in zip(axes, own, strict=True):
            by_axes[key or first].append(entry)
        for part in by_axes.values():
            yield title, part


def _axes(one: Comparison) -> tuple[Unit, str] | None:
    return (one.unit, one.axis) if one.reference else None


def _unit(comparisons: Sequence[Comparison]) -> Unit:
    units = [one.unit for one in comparisons if one.reference] or [one.unit for one in comparisons]
    return "frames" if "frames" in units else units[0]


def _measure(comparisons: Sequence[Comparison]) -> str:
    first, *others = {one.axis for one in comparisons}
    return "score" if others else first


def _run_line(label: Label, comparison: Comparison, style: Style, unit: Unit) -> Line:
    group, seeds, stops = comparison.group, [], []
    scale = group.frames_per_step if unit == "frames" else 1
    for seed, curve in zip(group.seeds, comparison.curves, strict=True):
        if len(curve):
            seeds.append(Seed(printable(seed.label), _stretched(curve.thinned(BAND_POINTS), scale)))
        if seed.breakdown or group.shortfall(seed):
            spent = seed.run.iterations if comparison.unit == "generations" else seed.steps
            step, score = (curve.end, float(curve.scores[-1])) if len(curve) else (spent, None)
            stops.append(Stop(bool(seed.breakdown), scale * step, score))
    count = len(seeds)
    over = {0: "no scores yet", 1: "one seed"}.get(
        count, f"{comparison.result.statistic} of {count} seeds"
    )
    return Line("run", label, style, _stretched(comparison.band(), scale), over, seeds, stops)


def _stretched(curve: Curve, scale: float) -> Curve:
    return replace(curve, steps=scale * curve.steps)


def _source_lines(comparisons: Sequence[Comparison], styles: dict[str, Style]) -> list[Line]:
    curves, scores = {}, {}
    for one in comparisons:
        name = _source_name(one)
        if reference := one.reference:
            about = f"{reference.citation}: {reference.measure.description}"
            about += f", with {reference.band}" if reference.band else ""
            curve = _stretched(reference.curve, reference.in_unit(1))
            curves[reference] = Line("curve", Label(name), styles[name], curve, about)
        elif one.row:
            about = f"{one.row.citation}: {one.row.wording}"
            point = Curve.through([(0, one.row.score)])
            scores[one.row] = Line(
                "score", Label(f"{name}, final score"), styles[name], point, about
            )
    return [*curves.values(), *scores.values()]


def _source_name(comparison: Comparison) -> str:
    if comparison.reference:
        return printable(comparison.reference.label)
    return row_name(comparison.row) if comparison.row else ""


def row_name(row: Row) -> str:
    authors = row.citation.split(",")[0].split(" at ")[0]
    return f"{row.algorithm} ({authors})"
