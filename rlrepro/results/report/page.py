"""Runs compared on one self-contained page, and in a Markdown table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from rlrepro.files import write_atomically
from rlrepro.results.report import curves
from rlrepro.results.verify import presentation
from rlrepro.results.verify.comparison import Result
from rlrepro.results.verify.differences import differing, settings_of
from rlrepro.results.verify.published import Row, row_for, rows_on
from rlrepro.results.verify.trials import Group, find_groups

MAX_KEYS_IN_A_LABEL = 2


@dataclass(frozen=True)
class _Entry:
    group: Group
    result: Result
    line: curves.Line

    @property
    def curve_seeds(self) -> list[int]:
        return [folder.experiment().seed for folder in self.group.folders]


def write_report(paths: Sequence[Path], out: Path) -> list[Result]:
    """Runs that differ only in their seed are judged together. Scores that `verify` has already
    taken are reused, and then no episode is played."""
    from jinja2 import Environment, PackageLoader

    groups = find_groups(paths)
    results = [
        replace(group.judge(reuse=True), name=label)
        for group, label in zip(groups, _labels(groups), strict=True)
    ]
    sections = [
        _section(
            env, number, [pair for pair in zip(groups, results, strict=True) if pair[1].env == env]
        )
        for number, env in enumerate(dict.fromkeys(result.env for result in results))
    ]
    templates = Environment(
        loader=PackageLoader("rlrepro.results.report", "assets"), autoescape=True
    )
    page = templates.get_template("report.html").render(
        results=results, sections=sections, presentation=presentation
    )
    write_atomically(out, page.encode(errors="replace"))
    return results


def published_beside(row: Row, env: str) -> list[Row]:
    """A paper's table compares algorithms, so its other columns are shown too."""
    if row.budget_unit != "frames":
        return [row]
    return [r for r in rows_on(env, row.source) if r == row or "human starts" not in r.protocol]


def _labels(groups: Sequence[Group]) -> list[str]:
    """A name that several share is followed by what tells them apart."""
    labels = []
    for group in groups:
        name = group.experiment.name
        namesakes = [other for other in groups if other.experiment.name == name]
        apart = differing([settings_of(other.experiment) for other in namesakes])
        own = namesakes.index(group)
        words = [f"{key.removeprefix('settings.')}={texts[own]}" for key, texts in apart.items()]
        if len(words) > MAX_KEYS_IN_A_LABEL:
            words = [f"#{own + 1}"]
        labels.append(" ".join([name, *words]))
    return labels


def _section(env: str, number: int, pairs: Sequence[tuple[Group, Result]]) -> dict[str, Any]:
    entries: list[_Entry] = []
    for (group, result), colour in zip(pairs, cycle(curves.COLOURS)):
        seeds = [curves.learning_curve(folder.metrics()) for folder in group.folders]
        line = curves.Line(seeds, colour, f"curve-{number}-{len(entries)}")
        entries.append(_Entry(group, result, line))
    aims = filter(None, (row_for(group.experiment) for group, _ in pairs))
    published = list(dict.fromkeys(row for aim in aims for row in published_beside(aim, env)))
    return {
        "env": env,
        "entries": entries,
        "chart": _chart([entry.line for entry in entries], published, number),
        "differences": _differences([_description(entry) for entry in entries]),
    }


def _differences(tables: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """That one algorithm lacks another's settings goes without saying."""
    telling = set(tables[0]).intersection(*tables)
    for algorithm in {table["algorithm"] for table in tables}:
        telling.update(differing([table for table in tables if table["algorithm"] == algorithm]))
    return {key: texts for key, texts in differing(tables).items() if key in telling}


def _description(entry: _Entry) -> dict[str, Any]:
    platforms: dict[str, set[str]] = {}
    for run in entry.result.runs:
        for key, value in (run.platform | (run.platform["versions"] or {})).items():
            if key != "versions":
                platforms.setdefault(key, set()).add(str(value))
    settings = settings_of(entry.group.experiment)
    table = {key.removeprefix("settings."): value for key, value in settings.items()}
    return table | {key: ", ".join(sorted(values)) for key, values in platforms.items()}


def _chart(lines: Sequence[curves.Line], published: Sequence[Row], number: int) -> str:
    """An SVG element. No text of the user's goes into it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    curves.draw(axes, lines, published)
    curves.label(axes, published)
    axes.set_ylabel("score in training", color=curves.INK)
    document = io.StringIO()
    with rc_context({"svg.hashsalt": f"chart-{number}", "svg.fonttype": "none"}):
        no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(document, format="svg", metadata=no_metadata)
    return "<svg" + document.getvalue().partition("<svg")[2]
