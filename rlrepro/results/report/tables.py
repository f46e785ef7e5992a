"""The verdicts as a table: Markdown and LaTeX to read, CSV to compute with."""

import csv
import io
import textwrap
from collections.abc import Mapping, Sequence

from rlrepro.results.report.labels import printable
from rlrepro.results.verify.aggregate import aggregates
from rlrepro.results.verify.presentation import COLUMNS, cells, markdown_table
from rlrepro.results.verify.result import Result

_TEXT_COLUMNS = ("Run", "Environment", "Verdict")
_SETTING_COLUMNS = ("Run", "Environment", "Seeds", "Budget")
_TEX_HEADING = "% Written by rlrepro report"
_TEX_NOTE_WIDTH = 80  # characters; a longer line would widen the table
_CSV_COLUMNS = (
    *("name", "env", "verdict", "far_above", "compared_with", "score", "statistic"),
    *("interval_low", "interval_high", "published_score", "pass_mark", "random_play"),
    *("seeds", "budget", "budget_unit", "budget_share", "source", "reason"),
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


def markdown(results: Sequence[Result]) -> str:
    text = markdown_table(COLUMNS, map(cells, results))
    if totals := [[total.describe()] for total in aggregates(results)]:
        text += "\n\n" + markdown_table(["Over all environments"], totals)
    return text + "\n"


def latex(results: Sequence[Result]) -> str:
    """A `tabular` that needs no package. To fit a page, what all rows share goes below them."""
    rows = [dict(zip(COLUMNS, cells(result), strict=True)) for result in results]
    alike = [c for c in _SETTING_COLUMNS if len(rows) > 1 and len({row[c] for row in rows}) == 1]
    columns = [column for column in COLUMNS if column not in alike]
    notes = ["; ".join(f"{column}: {rows[0][column]}" for column in alike)]
    notes += [total.describe() for total in aggregates(results)]

    def line(row: Mapping[str, str]) -> str:
        texts = (row[c] if c in _TEXT_COLUMNS else row[c].replace("-", "−") for c in columns)
        return " & ".join(map(_tex, texts)) + r" \\"

    alignment = "".join("l" if column in _TEXT_COLUMNS else "r" for column in columns)
    lines = [_TEX_HEADING, rf"\begin{{tabular}}{{{alignment}}}", r"\hline"]
    lines += [line({column: column for column in columns}), r"\hline", *map(line, rows), r"\hline"]
    for text in (text for note in notes for text in textwrap.wrap(note, _TEX_NOTE_WIDTH)):
        lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{_tex(text)}}} \\")
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


def comma_separated(results: Sequence[Result]) -> str:
    """With the names and the unrounded figures of `verify --json`."""
    file = io.StringIO()
    table = csv.DictWriter(file, _CSV_COLUMNS, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    for result in results:
        low, high = result.interval or (None, None)
        row = vars(result) | {"interval_low": low, "interval_high": high, "seeds": len(result.runs)}
        table.writerow({k: _inert(v) if isinstance(v, str) else v for k, v in row.items()})
    return file.getvalue()


def _tex(text: str) -> str:
    return printable(text).translate(_TEX_ESCAPES).replace("--", "-{}-").replace("--", "-{}-")


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
