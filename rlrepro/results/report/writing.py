"""`rlrepro.report`: runs as a page, a figure or a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrepro.destination import Destination
from rlrepro.errors import InputError
from rlrepro.results.logs.reading import Unit
from rlrepro.results.report import tables
from rlrepro.results.report.labels import labelled
from rlrepro.results.report.panels import Entry, make_panels
from rlrepro.results.verify.gather import PathLike, Paths, gather, listed
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.suites import ObjectiveRow, objective_rows
from rlrepro.system.runtime import eager
from rlrepro.system.user_code import Trust, trusting

FIGURES = (".pdf", ".svg", ".png")
TABLES = (".tex", ".csv", ".md")
# Past these, a figure is many pages long and takes minutes.
MAX_PANELS, MAX_ROWS_IN_A_FIGURE = 120, 1_000


def report(
    runs: Paths,
    out: PathLike = "report.html",
    *,
    as_config: str | None = None,
    env: str | None = None,
    tag: str | None = None,
    step_column: str | None = None,
    log_unit: Unit | None = None,
    against: Paths | None = None,
    margin: float | None = None,
    trust: Trust = (),
    progress: bool = True,
) -> list[Result]:
    """As `rlrepro report`. Returns `verify`'s results, under the names that the report shows."""
    results, _ = write_report(
        runs,
        out,
        as_config=as_config,
        env=env,
        tag=tag,
        step_column=step_column,
        log_unit=log_unit,
        against=against,
        margin=margin,
        trust=trust,
        progress=progress,
    )
    return results


def write_report(
    runs: Paths, out: PathLike, trust: Trust = (), progress: bool = True, **flags: Any
) -> tuple[list[Result], list[ObjectiveRow]]:
    if not (paths := listed(runs)):
        raise InputError("nothing to report; name a run folder, a log or a saved baseline")
    destination = Destination(out, (".html", *FIGURES, *TABLES))
    with trusting(trust), eager():
        comparisons = gather(paths, progress=progress, **flags)
        objectives = objective_rows([one.group for one in comparisons])
    entries = [(label, one.but(name=str(label))) for label, one in labelled(comparisons)]
    destination.write(_render(entries, objectives, destination.path))
    return [one.result for _, one in entries], objectives


def _render(entries: Sequence[Entry], objectives: list[ObjectiveRow], out: Path) -> bytes | str:
    ending, results = out.suffix.lower(), [one.result for _, one in entries]
    if ending == ".csv":
        return tables.comma_separated(results)
    if ending in TABLES:
        return (tables.latex if ending == ".tex" else tables.markdown)(results, objectives)
    panels = make_panels(entries)
    if ending == ".html":
        from rlrepro.results.report.page import render_report

        return render_report(entries, panels, objectives)
    if len(panels) > MAX_PANELS or len(entries) > MAX_ROWS_IN_A_FIGURE:
        raise InputError(
            f"--out {out}: a figure holds up to {MAX_ROWS_IN_A_FIGURE:,} lines in {MAX_PANELS} "
            f"panels, not {len(entries):,} in {len(panels):,}; name fewer runs, or an .html"
        )
    from rlrepro.results.report.figure import render_figure

    return render_figure(panels, objectives, ending[1:])
