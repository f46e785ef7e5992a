"""Runs compared on one self-contained page."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from rlrepro.results.report.labels import settings
from rlrepro.results.report.panels import OVERHANG, Entry, Line, Panel
from rlrepro.results.report.styles import INK
from rlrepro.results.templates import render_page
from rlrepro.results.verify import presentation
from rlrepro.results.verify.aggregate import aggregates
from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.curves import Curve
from rlrepro.results.verify.differences import differing


def render_report(entries: Sequence[Entry], panels: Sequence[Panel]) -> bytes:
    by_env = defaultdict(list)
    for _, comparison in entries:
        by_env[comparison.result.env].append(comparison)
    comparisons = [comparison for _, comparison in entries]
    return render_page(
        "report/assets/report.html",
        comparisons=comparisons,
        aggregates=aggregates([comparison.result for comparison in comparisons]),
        differences=[
            (env, own, table) for env, own in by_env.items() if (table := _differences(own))
        ],
        problems=[
            (seed.path, problem)
            for group in (comparison.group for comparison in comparisons)
            for seed in group.seeds
            if (problem := group.problem(seed))
        ],
        presentation=presentation,
        data={"panels": [_panel(panel) for panel in panels], "overhang": OVERHANG},
    )


def _panel(panel: Panel) -> dict[str, Any]:
    return {
        "title": panel.title,
        "unit": panel.unit,
        "measure": panel.measure,
        "lines": [_line(line, panel.scale) for line in panel.lines],
    }


def _line(line: Line, scale: int) -> dict[str, Any]:
    style = line.style
    return _points(line.curve, scale) | {
        "kind": line.kind,
        "label": str(line.label),
        "about": line.about,
        "algorithm": line.label.name.partition(" (")[0],
        "colour": None if style.colour == INK else style.colour,  # None follows the colour scheme
        "marker": _outline(style.marker) if style.marker and line.kind != "score" else None,
        "phase": style.phase,
        "optional": line.optional,
        "seeds": [
            _points(seed.curve, scale) | {"label": seed.label, "brokeDown": seed.broke_down}
            for seed in line.seeds
        ],
    }


def _points(curve: Curve, scale: int) -> dict[str, Any]:
    series = {"y": curve.scores, "low": curve.low, "high": curve.high}
    return {"x": np.rint(scale * curve.steps).astype(int).tolist()} | {
        name: [float(f"{value:.7g}") for value in values.tolist()]
        for name, values in series.items()
        if values is not None
    }


@cache
def _outline(marker: str) -> str:
    """One of the figure's markers as an SVG path, about 8 pixels wide."""
    from matplotlib.markers import MarkerStyle
    from matplotlib.transforms import Affine2D

    shape = MarkerStyle(marker)
    # Curves are flattened to within a pixel, so they are drawn ten times too large first.
    [corners] = shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(80, -80))
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in np.divide(corners, 10)) + "Z"


def _differences(comparisons: Sequence[Comparison]) -> dict[str, list[str]]:
    """That one algorithm lacks another's settings goes without saying."""
    tables = [settings(comparison) | _platform(comparison) for comparison in comparisons]
    known = [table for table in tables if "algorithm" in table]
    telling = set(known[0]).intersection(*known) if known else set()
    for algorithm in {table["algorithm"] for table in known}:
        telling.update(differing([table for table in known if table["algorithm"] == algorithm]))
    telling &= differing(known).keys()
    return {key: texts for key, texts in differing(tables).items() if key in telling}


def _platform(comparison: Comparison) -> dict[str, str]:
    found = defaultdict(set)
    for seed in comparison.group.seeds:
        facts = dict(seed.platform)
        versions = facts.pop("versions", None) or {}
        for key, value in (facts | versions).items():
            found[key].add(str(value))
    return {key: ", ".join(sorted(values)) for key, values in found.items()}
