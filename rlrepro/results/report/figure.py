"""The one drawing of curves, for a paper and the page. Sizes are in inches, and type in points."""

import io
import logging
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.offsetbox import DrawingArea
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from rlrepro.results.report.labels import Label
from rlrepro.results.report.panels import COLOURS, INK, Line, Panel
from rlrepro.results.verify.curves import Curve
from rlrepro.results.verify.suites import ObjectiveRow

COLUMN_WIDTH, PAGE_WIDTH = 3.3, 6.9
PAGE_HEIGHT = 8.4  # of the panels, with room left for the key and a caption
TALLEST_PANEL = 3
POINTS_IN_AN_INCH = 72
MARKERS_ON_A_LINE = 4
SEED_WIDTH = 0.5
SOURCE_OPACITY = 0.13  # of a published curve's band
LONGEST_LABEL = 200  # characters

Mark = Artist | tuple[Artist, ...]  # what stands beside a text in the key

_DASHES = {"run": "solid", "curve": (0, (3.5, 1.5)), "score": (0, (1, 1.6))}
_STOPS = {True: ("x", "a seed broke down"), False: ("|", "a seed stopped early")}
_SETTINGS = {
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "svg.fonttype": "none",
    "savefig.dpi": 300,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "figure.labelsize": "medium",
    "grid.color": "#e6e8ec",
    "grid.linewidth": 0.4,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0.25,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    **{
        f"{axis}tick.major.{key}": value
        for axis in "xy"
        for key, value in (("size", 2), ("width", 0.5), ("pad", 1.5))
    },
}
# Without a date, the same runs give the same bytes.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def render_figure(panels: Sequence[Panel], objectives: Sequence[ObjectiveRow], kind: str) -> bytes:
    """`kind` is pdf, svg or png."""
    file, columns = io.BytesIO(), _columns(len(panels))
    with _style(8 if columns <= 3 else 7 if columns == 4 else 6) as caught:
        figure = draw_figure(panels, COLUMN_WIDTH if columns == 1 else PAGE_WIDTH, objectives)
        figure.savefig(file, format=kind, metadata=_METADATA[kind])
    if kind != "svg" and any("missing from" in str(warning.message) for warning in caught):
        logging.getLogger(__name__).warning(
            "the figure's font lacks some letters of a name; an .svg leaves them to the viewer"
        )
    return file.getvalue()


def render_panel(panel: Panel, width: float, whole: bool, name: str) -> tuple[str, list[float]]:
    """An SVG element, and where in it a point lies: at a + b * x across, and c + d * y down.

    `whole` draws published curves to their end. `name` keeps its ids apart from its neighbours'.
    """
    with _style(8, salt=name):
        figure = draw_figure([panel], width, whole=whole)
        svg = _element(figure)
    to_inches = figure.axes[0].transData + figure.dpi_scale_trans.inverted()
    (b, _, a), (_, d, c), _ = POINTS_IN_AN_INCH * to_inches.get_matrix()
    return svg, [a, b, POINTS_IN_AN_INCH * figure.get_figheight() - c, -d]


def render_objectives(rows: Sequence[ObjectiveRow], width: float) -> str:
    with _style(8):
        figure = Figure(figsize=(width, _objectives_height(rows)), layout="constrained")
        _draw_objectives(figure.add_subplot(), rows)
        return _element(figure)


def _element(figure: Figure) -> str:
    # Left to `savefig`, the layout would cost a second drawing of every line.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=_METADATA["svg"])
    svg = re.sub(r'<path (id="\w+" )?d="[^"]*"', _shortened, file.getvalue())
    # Many groups share a line's tag, which ids may not.
    return svg[svg.index("<svg") :].replace('<g id="', '<g class="')


def _shortened(path: re.Match[str]) -> str:
    """To a hundredth of a point. Matplotlib's millionths would be a fifth of a drawing's bytes."""
    return re.sub(r"(?<=\.\d\d)\d+", "", path[0]).replace(" \n", "").replace("L ", "L")


@contextmanager
def _style(size: int, salt: str = "rlrepro") -> Iterator[list[warnings.WarningMessage]]:
    """The user's matplotlibrc has no say."""
    sizes = {"font.size": size, "lines.linewidth": size / 7, "lines.markersize": size / 2}
    with (
        matplotlib.style.context(["default", _SETTINGS, sizes, {"svg.hashsalt": salt}]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        yield caught


def draw_figure(
    panels: Sequence[Panel],
    width: float,
    objectives: Sequence[ObjectiveRow] = (),
    whole: bool = False,
) -> Figure:
    columns = _columns(len(panels))
    rows = ceil(len(panels) / columns)
    height = rows * max(min(0.6 * width / columns + 0.45, TALLEST_PANEL, PAGE_HEIGHT / rows), 0.8)
    figure = Figure(figsize=(width, height))
    key_height = _add_keys(figure, panels)
    above = _objectives_height(objectives) if objectives else 0
    figure.set_figheight(above + height + key_height)
    share = key_height / figure.get_figheight()
    pads = {"w_pad": 0.03, "h_pad": 0.04, "wspace": 0, "hspace": 0}
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share), **pads)
    curves: Figure | SubFigure = figure
    if objectives:
        halves = figure.add_gridspec(2, height_ratios=[above, height])
        table, curves = map(figure.add_subfigure, [halves[0], halves[1]])
        _draw_objectives(table.add_subplot(), objectives)

    one_unit = len({panel.unit for panel in panels}) == 1
    grid = curves.add_gridspec(rows, columns)
    for number, panel in enumerate(panels):
        axes = curves.add_subplot(grid[number])
        _draw_panel(axes, panel, np.inf if whole else panel.reach)
        _scale_axes(axes, tick_count=6 if columns <= 2 else 5 if columns <= 4 else 4)
        _set_title(axes, panel.title, 0.85 * width / columns)
        if not one_unit or number + columns >= len(panels):
            axes.set_xlabel(panel.unit.capitalize())
    first, *others = {panel.measure for panel in panels}
    measure = textwrap.fill("Score" if others else first.capitalize(), int(15 * height))
    curves.supylabel(measure, y=0.5 if objectives else (1 + share) / 2, ma="center")
    return figure


def _objectives_height(rows: Sequence[ObjectiveRow]) -> float:
    return 0.9 + 0.15 * len(rows)


def _draw_objectives(axes: Axes, rows: Sequence[ObjectiveRow]) -> None:
    """Table 1 of the PPO paper, with a row of dots for each objective."""
    places, colour = range(len(rows)), COLOURS[0]
    runs = [(share, place) for place, row in enumerate(rows) for share in row.shares]
    axes.plot(*zip(*runs, strict=True), "|", color=colour, alpha=0.45, mew=0.6, label="each run")
    axes.plot([row.score for row in rows], places, "o", color=colour, label="our mean")
    published = [row.published for row in rows]
    axes.plot(published, places, "D", color=INK, mfc="none", mew=0.7, label="published")
    axes.set_yticks(places, [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Score: random play is 0, the best run 1")
    axes.set_title("PPO's objectives (Schulman et al. 2017, Table 1)", pad=15, wrap=True)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, handlelength=1)


def _columns(panels: int) -> int:
    if panels in (5, 6, 9):
        return 3
    return min(panels, 4) if panels <= 20 else 5 if panels <= 35 else 6


def _draw_panel(axes: Axes, panel: Panel, reach: float) -> None:
    lines = panel.lines
    # Many bands over each other would hide the lines.
    opacity = 0.2 if sum(line.kind == "run" for line in lines) <= 4 else 0.09
    for line in lines:
        if line.kind == "score":
            [score] = line.curve.scores
            across = axes.get_yaxis_transform()
            axes.plot([0, 0.08, 1], [score] * 3, transform=across, markevery=[1], **_look(line))
        elif line.kind == "run":
            _draw_curve(axes, line, opacity)
            _draw_seeds(axes, line)
        elif line.curve.steps[0] < reach:
            _draw_curve(axes, replace(line, curve=_cut(line.curve, 0, reach)), SOURCE_OPACITY)
        else:
            _remark(axes, f"published from {_short(line.curve.steps[0])} on")
    if not any(line.seeds for line in lines):
        _remark(axes, "no scores yet")


def _scale_axes(axes: Axes, tick_count: int) -> None:
    axes.margins(x=0.025, y=0.06)
    axes.set_xlim(left=0)
    for axis in (axes.xaxis, axes.yaxis):
        whole = axis is axes.xaxis
        ticks = MaxNLocator(tick_count, steps=[1, 2, 5, 10], min_n_ticks=3, integer=whole)
        axis.set_major_locator(ticks)
    is_large = max(map(abs, axes.get_ylim())) >= 10_000
    axes.xaxis.set_major_formatter(lambda value, _: _short(value))
    axes.yaxis.set_major_formatter(lambda value, _: _short(value, abbreviate=is_large))
    if not np.isfinite(axes.dataLim.intervaly).all():
        axes.set(xticks=[], yticks=[])


def _draw_curve(axes: Axes, line: Line, opacity: float) -> None:
    curve = line.curve
    if not len(curve):
        return
    steps, is_ours = curve.steps, line.kind == "run"
    if curve.low is not None and curve.high is not None:
        axes.fill_between(
            steps, curve.low, curve.high, color=line.style.colour, alpha=opacity, lw=0, gid=line.tag
        )
    phase = line.style.phase if is_ours else (line.style.phase + 0.5) % 1
    places = np.interp(
        (np.arange(MARKERS_ON_A_LINE) + phase) / MARKERS_ON_A_LINE, [0, 1], steps[[0, -1]]
    )
    axes.plot(steps, curve.scores, **_look(line, marker=""))
    axes.plot(places, np.interp(places, steps, curve.scores), **_look(line, linestyle=""))


def _thin_lines(line: Line) -> list[Curve]:
    """The mean stops where its shortest seed does. The others go on alone."""
    if line.tag and len(line.seeds) > 1:
        return [seed.curve for seed in line.seeds]
    end = line.curve.end if len(line.curve) else 0
    return [_cut(seed.curve, end, np.inf) for seed in line.seeds if seed.curve.end > 1.02 * end]


def _draw_seeds(axes: Axes, line: Line) -> None:
    for curve in _thin_lines(line):
        axes.plot(curve.steps, curve.scores, **_thin_look(line), gid=line.tag)
    for stop in line.stops:
        # Without a score, it is marked on the axis.
        frame = axes.get_xaxis_transform() if stop.score is None else axes.transData
        look = _stop_look(stop.broke_down)
        axes.plot(stop.step, stop.score or 0, transform=frame, gid=line.tag, **look)


def _stop_look(broke_down: bool) -> dict[str, Any]:
    marker, _ = _STOPS[broke_down]
    size = 5 if broke_down else 7
    return {
        "marker": marker,
        "ms": size,
        "mew": 1.1,
        "c": "black",
        "ls": "",
        "zorder": 5,
        "clip_on": False,
    }


def _thin_look(line: Line) -> dict[str, Any]:
    return {"color": line.style.colour, "lw": SEED_WIDTH, "alpha": 0.6 if line.tag else None}


def _cut(curve: Curve, first: float, last: float) -> Curve:
    steps = np.unique(curve.steps.clip(first, last))
    series = (values for values in (curve.scores, curve.low, curve.high) if values is not None)
    return Curve(steps, *(np.interp(steps, curve.steps, values) for values in series))


def _look(line: Line, **changes: Any) -> dict[str, Any]:
    colour, is_ours = line.style.colour, line.kind == "run"
    return {
        "color": colour,
        "linestyle": _DASHES[line.kind],
        "marker": line.style.marker or "",
        "markerfacecolor": colour if is_ours else "white",
        "markeredgewidth": 0.3 if is_ours else 0.6,
        "zorder": 3 if is_ours else 2,
        "clip_on": False,
        "gid": line.tag,
        **changes,
    }


def _remark(axes: Axes, text: str) -> None:
    axes.text(0.98, 0.03, text, transform=axes.transAxes, ha="right", size="small", color=INK)


def _set_title(axes: Axes, text: str, width: float) -> None:
    """In smaller type if it is long, and without its start if it is very long."""
    title = axes.set_title(text)
    while title.get_window_extent().width > width * axes.figure.dpi:
        if (size := float(title.get_fontsize())) > 5.5:
            title.set_fontsize(size - 0.5)
        else:
            title.set_text("…" + title.get_text()[2:][-LONGEST_LABEL:])


def _add_keys(figure: Figure, panels: Sequence[Panel]) -> float:
    """Below the panels. Returns their height."""
    lines = [line for panel in panels for line in panel.lines]
    runs = [line for line in lines if line.kind == "run"]
    title = _shared_start({line.label for line in runs})
    ours = {str(line.label).removeprefix(title): Line2D([], [], **_look(line)) for line in runs}
    others = _other_marks(lines)
    if not title:
        return _add_key(figure, "", ours | others, 0)
    height = _add_key(figure, "", others, 0) if others else 0
    return height + _add_key(figure, title.rstrip(" ="), ours, height)


def _shared_start(labels: set[Label]) -> str:
    """The name in a sweep's labels, and its setting if it has one. As a title, it saves room."""
    first = min(labels)
    if len(labels) == 1 or any(label.name != first.name or not label.detail for label in labels):
        return ""
    start = f"{first.name} {first.detail.partition('=')[0]}="
    is_one_setting = all(str(x).startswith(start) and x.detail.count("=") == 1 for x in labels)
    return start if is_one_setting else f"{first.name} "


def _other_marks(lines: Sequence[Line]) -> dict[str, Mark]:
    runs = [line for line in lines if line.kind == "run"]
    marks: dict[str, Mark] = {}
    for line in lines:
        sample = Line2D([], [], **_look(line))
        if line.kind == "score":
            marks[line.label.name] = sample
        elif line.kind == "curve":
            band = Patch(color=line.style.colour, alpha=SOURCE_OPACITY, lw=0)
            marks[line.label.name] = sample if line.curve.low is None else (band, sample)
    if any(len(line.seeds) > 1 for line in runs):
        about, *unlike = {line.about for line in runs}
        text = "range of our seeds" if unlike else f"range around the {about}"
        marks[text] = Patch(color=runs[0].style.colour, alpha=0.2, lw=0)
    if thin := next(filter(_thin_lines, runs), None):
        text = "each seed" if thin.tag else "seeds that went on alone"
        marks[text] = Line2D([], [], **_thin_look(thin))
    for broke_down, (_, text) in _STOPS.items():
        if any(stop.broke_down == broke_down for line in runs for stop in line.stops):
            marks[text] = Line2D([], [], **_stop_look(broke_down))
    return marks


def _add_key(figure: Figure, title: str, marks: Mapping[str, Mark], bottom: float) -> float:
    """In as few rows as fit, `bottom` inches above the figure's edge. Returns its height."""
    letters = int(14 * figure.get_figwidth())
    title, *texts = (textwrap.fill(text[:LONGEST_LABEL], letters) for text in (title, *marks))
    for columns in range(min(len(texts), 5), 0, -1):
        key = figure.legend(  # type: ignore[call-overload]  # its stubs lack tuples of artists
            marks.values(),
            ["-"] * len(texts),  # it would leave out a label that begins with an underscore
            title=title,
            ncols=ceil(len(texts) / ceil(len(texts) / columns)),
            loc="lower center",
            bbox_to_anchor=(figure.get_figwidth() / 2, bottom),
            bbox_transform=figure.dpi_scale_trans,
        )
        for label, text in zip(key.get_texts(), texts, strict=True):
            label.set_text(text)
        width, height = key.get_window_extent().size / figure.dpi
        if width <= figure.get_figwidth() or columns == 1:
            break
        key.remove()
    for mark, label, box in zip(marks.values(), key.texts, key.findobj(DrawingArea), strict=True):
        tag = (mark[-1] if isinstance(mark, tuple) else mark).get_gid()
        for artist in (label, *box.get_children()):
            artist.set_gid(tag and f"key-of-{tag}")
    return height


def _short(value: float, abbreviate: bool = True) -> str:
    """Such as 2.5M."""
    units = ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abbreviate and abs(value) < 1e12 else ()
    size, suffix = next((unit for unit in units if abs(value) >= unit[0]), (1, ""))
    return f"{round(value / size, 12):zg}{suffix}".replace("-", "−")
