"""Runs compared on one self-contained page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from rlrepro.results.report import tables
from rlrepro.results.report.figure import render_objectives, render_panel
from rlrepro.results.report.panels import Entry, Line, Panel, row_name
from rlrepro.results.templates import render_page
from rlrepro.results.verify import presentation
from rlrepro.results.verify.comparison import WHOLE, Comparison
from rlrepro.results.verify.curves import Curve
from rlrepro.results.verify.differences import differing
from rlrepro.results.verify.sources import Row, rows_on, score_text
from rlrepro.results.verify.suites import ObjectiveRow, aggregates, is_only_scored

WIDE, NARROW = 5.4, 3.6  # inches: of a few panels, and of many
FEW_PANELS = 4


def render_report(
    entries: Sequence[Entry], panels: Sequence[Panel], objectives: Sequence[ObjectiveRow]
) -> bytes:
    by_env = defaultdict(list)
    for _, comparison in entries:
        by_env[comparison.result.env].append(comparison)
    comparisons = [comparison for _, comparison in entries]
    many = len(panels) > FEW_PANELS
    return render_page(
        "report/assets/report.html",
        comparisons=[one for one in comparisons if not is_only_scored(one.result)],
        rule=presentation.rule_text(comparisons[0].result.margin),
        objectives=objectives
        and (tables.objective_cells(objectives), Markup(render_objectives(objectives, WIDE))),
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
        whole_curve=WHOLE,
        panels=[_panel(panel, number, many) for number, panel in enumerate(panels)],
        many=many,
    )


def published_beside(row: Row, env: str) -> list[Row]:
    """A paper's table compares algorithms, so the page gives its other columns too."""
    if row.budget_unit != "frames":
        return [row]
    return [r for r in rows_on(env, row.source) if r == row or "human starts" not in r.wording]


def _panel(panel: Panel, number: int, many: bool) -> dict[str, Any]:
    lines = [replace(line, tag=f"line-{n}") for n, line in enumerate(panel.lines)]
    goes_on = any(line.kind == "curve" and line.curve.end > panel.reach for line in lines)
    drawings = [
        render_panel(
            replace(panel, lines=lines), NARROW if many else WIDE, whole, f"{number}{whole}"
        )
        for whole in ((False, True) if goes_on else (False,))
    ]
    rows = [one.row and published_beside(one.row, one.result.env) for one in panel.comparisons]
    return {
        "title": panel.title,
        "drawings": [Markup(svg) for svg, _ in drawings],  # Matplotlib has escaped its texts
        "published": {
            f"{row_name(row)}: {score_text(row.score)} after {row.budget_text}": row.wording
            for own in rows
            for row in own or ()
        },
        "data": {
            "unit": panel.unit,
            "placings": [[float(f"{x:.7g}") for x in placing] for _, placing in drawings],
            "traces": [trace for line in lines for trace in _traces(line)],
        },
    }


def _traces(line: Line) -> list[dict[str, Any]]:
    """What hovering tells."""
    shared = {"tag": line.tag, "label": str(line.label)}
    return [shared | _points(line.curve) | {"kind": line.kind, "about": line.about}] + [
        shared | _points(seed.curve) | {"kind": "seed", "about": seed.label}
        for seed in (line.seeds if len(line.seeds) > 1 else ())
    ]


def _points(curve: Curve) -> dict[str, Any]:
    series = {"y": curve.scores, "low": curve.low, "high": curve.high}
    return {"x": np.rint(curve.steps).astype(int).tolist()} | {
        name: [float(f"{value:.7g}") for value in values.tolist()]
        for name, values in series.items()
        if values is not None
    }


def _differences(comparisons: Sequence[Comparison]) -> dict[str, list[str]]:
    """That one algorithm lacks another's settings goes without saying."""
    own = [(one.settings or {}) | _platform(one) for one in comparisons]
    known = [table for table in own if "algorithm" in table]
    telling = set(known[0]).intersection(*known) if known else set()
    for algorithm in {table["algorithm"] for table in known}:
        telling.update(differing([table for table in known if table["algorithm"] == algorithm]))
    telling &= differing(known).keys()
    return {
        key: [
            text if one.settings else "unknown"
            for one, text in zip(comparisons, texts, strict=True)
        ]
        for key, texts in differing(own).items()
        if key in telling
    }


def _platform(comparison: Comparison) -> dict[str, str]:
    found = defaultdict(set)
    for seed in comparison.group.seeds:
        facts = dict(seed.platform)
        versions = facts.pop("versions", None) or {}
        for key, value in (facts | versions).items():
            found[key].add(str(value))
    return {key: ", ".join(sorted(values)) for key, values in found.items()}
