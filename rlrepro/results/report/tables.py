"""The verdicts as a table: Markdown and LaTeX to read, CSV to compute with."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence

from rlrepro.results.report.labels import printable
from rlrepro.results.verify.comparison import WHOLE
from rlrepro.results.verify.presentation import COLUMNS, cells, markdown_table
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.suites import ObjectiveRow, aggregates, is_only_scored

_TEXT_COLUMNS = ("Run", "Environment", "Verdict", "Objective")
_SETTING_COLUMNS = ("Run", "Environment", "Seeds", "Budget")
# In points, for 8-point type. The page is 6.9 inches wide.
_TEX_PAGE, _TEX_GAP = 498, 4
_TEX_LETTERS = dict.fromkeys(" .,:;il()[]-fjrt", 3.4) | dict.fromkeys("MW%m", 8.7)
_TEX_CAPITAL, _TEX_OTHER = 6.7, 4.8
# A name has few spaces, so it may also break after / _ and =, and before a capital.
_TEX_BREAK = r"(?<=[/_=])(?=\w)|(?<=[a-z])(?=[A-Z])"
_TEX_NOTE_WIDTH = 90  # characters; a longer line would widen the table
_CHECK_KEYS = ("share", "low", "high", "mark")
_CSV_COLUMNS = (
    *("name", "env", "verdict", "far_above", "compared_with", "score", "statistic"),
    *("interval_low", "interval_high", "published_score", "pass_mark", "random_play"),
    *("seeds", "budget", "budget_unit", "budget_share", "source", "reason", "broken_seeds"),
    *(f"{check}_{key}" for check in ("whole_curve", "end") for key in _CHECK_KEYS),
    *("seeds_needed", "loss_ruled_out", "step_column", "return_column", "log_unit"),
)

_TEX_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    # In braces, these neither join into a ligature nor become an argument of the last row's \\.
    | {letter: f"{{{letter}}}" for letter in "[]*'"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "−": "$-$",
    }
)


def objective_cells(rows: Sequence[ObjectiveRow]) -> list[list[str]]:
    """With a header."""
    cells = ([r.label, f"{r.score:z.2f}", f"{r.published:.2f}", str(r.runs)] for r in rows)
    return [["Objective", "Ours", "Published", "Runs"], *cells]


def markdown(results: Sequence[Result], objectives: Sequence[ObjectiveRow] = ()) -> str:
    judged = [cells(result) for result in results if not is_only_scored(result)]
    tables = [
        [list(COLUMNS), *judged],
        [["Over all environments"], *([total.describe()] for total in aggregates(results))],
        objective_cells(objectives),
    ]
    return "\n\n".join(markdown_table(header, rows) for header, *rows in tables if rows) + "\n"


def latex(results: Sequence[Result], objectives: Sequence[ObjectiveRow] = ()) -> str:
    """A `tabular` that needs no package. To fit a page, what all rows share goes below them."""
    if objectives:  # the paper's own table is the point of that suite
        header, *body = objective_cells(objectives)
        return _tabular([dict(zip(header, row, strict=True)) for row in body], header, ())
    rows = [dict(zip(COLUMNS, cells(result), strict=True)) for result in results]
    alike = [c for c in _SETTING_COLUMNS if len(rows) > 1 and len({row[c] for row in rows}) == 1]
    notes = ["; ".join(f"{column}: {rows[0][column]}" for column in alike)]
    notes += [total.describe() for total in aggregates(results)]
    return _tabular(rows, [column for column in COLUMNS if column not in alike], notes)


def _tabular(rows: list[dict[str, str]], columns: Sequence[str], notes: Sequence[str]) -> str:
    rows = [{column: column for column in columns}, *rows]
    widths = _widths({column: [row[column] for row in rows] for column in columns})

    def cell(text: str, column: str) -> str:
        tex = _tex(text if column in _TEXT_COLUMNS else text.replace("-", "−"))
        if _points(text) <= widths[column]:
            return tex
        tex = re.sub(_TEX_BREAK, r"\\allowbreak{}", tex)
        side = "right" if column in _TEXT_COLUMNS else "left"
        return rf"\parbox[t]{{{widths[column]:.0f}pt}}{{\ragged{side} {tex}\strut}}"

    head, *body = (" & ".join(cell(row[c], c) for c in columns) + r" \\" for row in rows)
    alignment = "".join("l" if column in _TEXT_COLUMNS else "r" for column in columns)
    lines = [
        "% Written by rlrepro report",
        rf"{{\fontsize{{8}}{{10}}\selectfont\setlength{{\tabcolsep}}{{{_TEX_GAP}pt}}%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
    ]
    for text in (text for note in notes for text in textwrap.wrap(note, _TEX_NOTE_WIDTH)):
        lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{_tex(text)}}} \\")
    return "\n".join([*lines, r"\end{tabular}}%"]) + "\n"


def _points(text: str) -> float:
    """A little more than its width in Computer Modern, which is wider than Times."""
    return sum(
        _TEX_LETTERS.get(
            letter, _TEX_OTHER if letter.islower() or letter.isdigit() else _TEX_CAPITAL
        )
        for letter in text
    )


def _widths(columns: dict[str, list[str]]) -> dict[str, float]:
    """Each column gets an equal share of the page, and that of the names two.

    None is wider than its texts, or narrower than a word.
    """
    room = _TEX_PAGE - 2 * _TEX_GAP * len(columns)
    most = {column: max(map(_points, texts)) for column, texts in columns.items()}
    least = {
        column: max(map(_points, re.split(f" |{_TEX_BREAK}", " ".join(texts))))
        for column, texts in columns.items()
    }
    for share in range(room, 0, -1):
        widths = {c: min(max(least[c], share * (1 + (c == "Run"))), most[c]) for c in columns}
        if sum(widths.values()) <= room:
            break
    return widths


def comma_separated(results: Sequence[Result]) -> str:
    """With the names and the unrounded figures of `verify --json`."""
    file = io.StringIO()
    table = csv.DictWriter(file, _CSV_COLUMNS, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    for result in results:
        low, high = result.interval or (None, None)
        broken = len(result.broken_seeds)
        row = vars(result) | {"interval_low": low, "interval_high": high}
        row |= {"seeds": len(result.runs) + broken, "broken_seeds": broken}
        for check in result.checks:
            name = "whole_curve" if check.name == WHOLE else "end"
            row |= {f"{name}_{key}": getattr(check, key) for key in _CHECK_KEYS}
        table.writerow({k: _inert(v) if isinstance(v, str) else v for k, v in row.items()})
    return file.getvalue()


def _tex(text: str) -> str:
    return printable(text).translate(_TEX_ESCAPES).replace("--", "-{}-").replace("--", "-{}-")


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
