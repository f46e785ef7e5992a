"""What the figure and the page both draw: a panel for each environment, and its lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import FRAMES_PER_STEP
from rlrepro.results.report.labels import Label, printable
from rlrepro.results.report.styles import INK, Style, nth_style
from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.curves import BAND_POINTS, Curve
from rlrepro.results.verify.published import Row, rows_on, score_text

# A published curve is drawn this far past a shorter run, which the whole of it would dwarf.
OVERHANG = 1.25

Entry = tuple[Label, Comparison]


@dataclass(frozen=True)
class Seed:
    label: str
    curve: Curve
    broke_down: bool


@dataclass(frozen=True)
class Line:
    """Our runs, the curve that they are held against, or a published score."""

    kind: Literal["run", "curve", "score"]
    label: Label
    style: Style
    curve: Curve  # a score has one point
    about: str  # how it was measured, and what its band is
    seeds: Sequence[Seed] = ()
    optional: bool = False  # the page offers it, and the figure leaves it out


@dataclass(frozen=True)
class Panel:
    title: str
    unit: Literal["steps", "frames"]
    measure: str
    lines: list[Line]

    @property
    def scale(self) -> int:
        """From the curves' steps to the axis's unit."""
        return FRAMES_PER_STEP if self.unit == "frames" else 1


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
    return [
        Panel(
            title,
            _unit([one for _, one in own]),
            _measure([one for _, one in own]),
            [_run_line(label, one, styles[label]) for label, one in own]
            + _source_lines([one for _, one in own], source_styles),
        )
        for title, own in _by_panel(entries)
    ]


def published_beside(row: Row, env: str) -> list[Row]:
    """A paper's table compares algorithms, so the page offers its other columns too."""
    if row.budget_unit != "frames":
        return [row]
    return [r for r in rows_on(env, row.source) if r == row or "human starts" not in r.protocol]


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
        axes = [one.reference and (one.reference.unit, one.reference.measure) for _, one in own]
        first = next(filter(None, axes), None)
        by_axes = defaultdict(list)
        for key, entry in zip(axes, own, strict=True):
            by_axes[key or first].append(entry)
        for part in by_axes.values():
            yield title, part


def _unit(comparisons: Sequence[Comparison]) -> Literal["steps", "frames"]:
    units: list[str] = [one.reference.unit for one in comparisons if one.reference]
    units = units or [one.result.budget_unit for one in comparisons]
    return "frames" if "frames" in units else "steps"


def _measure(comparisons: Sequence[Comparison]) -> str:
    first, *others = {one.measure.description for one in comparisons}
    return "score" if others else first


def _run_line(label: Label, comparison: Comparison, style: Style) -> Line:
    seeds = [
        Seed(printable(seed.label), curve.thinned(BAND_POINTS), seed.breakdown is not None)
        for seed, curve in zip(comparison.group.seeds, comparison.curves, strict=True)
        if len(curve)
    ]
    count = len(seeds)
    over = {0: "no scores yet", 1: "one seed"}.get(
        count, f"{comparison.result.statistic} of {count} seeds"
    )
    return Line("run", label, style, comparison.band(), over, seeds)


def _source_lines(comparisons: Sequence[Comparison], styles: dict[str, Style]) -> list[Line]:
    curves, scores, others = {}, {}, {}
    for one in comparisons:
        name = _source_name(one)
        if reference := one.reference:
            about = f"{reference.citation}: {reference.measure.description}"
            about += f", with {reference.band}" if reference.band else ""
            curves[reference] = Line("curve", Label(name), styles[name], reference.curve, about)
        elif one.row:
            scores[one.row] = _score_line(one.row, styles[name], optional=False)
        for row in published_beside(one.row, one.result.env) if one.row else ():
            others[row] = _score_line(row, Style(), optional=True)
    extras = [line for row, line in others.items() if row not in scores]
    return [*curves.values(), *scores.values(), *extras]


def _score_line(row: Row, style: Style, *, optional: bool) -> Line:
    label = Label(_row_name(row), f"after {row.budget_text}: {score_text(row.score)}")
    about = f"{row.citation}: {row.protocol}"
    return Line("score", label, style, Curve.through([(0, row.score)]), about, optional=optional)


def _source_name(comparison: Comparison) -> str:
    if comparison.reference:
        return printable(comparison.reference.label)
    return _row_name(comparison.row) if comparison.row else ""


def _row_name(row: Row) -> str:
    authors = row.citation.split(",")[0].split(" at ")[0]
    return f"{row.algorithm} ({authors})"
