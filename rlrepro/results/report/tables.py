"""The verdicts as a table: Markdown and LaTeX to read, CSV to compute with."""

import csv
import io
import textwrap
from collections.abc import Sequence

from rlrepro.results.report.labels import printable
from rlrepro.results.verify.aggregate import aggregates
from rlrepro.results.verify.presentation import COLUMNS, cells, markdown_table
from rlrepro.results.verify.result import Result

TEXT_COLUMNS = 3  # the run, its environment and its verdict; figures follow
_TEX_HEADING = "% Written by rlrepro report"
_TEX_NOTE_WIDTH = 85  # characters; a longer line would widen the table
_CSV_COLUMNS = (
    *("name", "env", "verdict", "far_above", "compared_with", "score", "statistic"),
    *("interval_low", "interval_high", "published_score", "pass_mark", "random_play"),
    *("seeds", "budget", "budget_unit", "budget_share", "source", "reason"),
)
# How each table begins, by which an earlier one is known from a user's own file.
OPENINGS = {
    ".tex": _TEX_HEADING,
    ".csv": "name,env,verdict,",
    ".md": f"| {COLUMNS[0]} | {COLUMNS[1]} |",
}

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
    """A `tabular` that needs no package."""

    def row(texts: Sequence[str]) -> str:
        figures = [text.replace("-", "−") for text in texts[TEXT_COLUMNS:]]
        return " & ".join(map(_tex, [*texts[:TEXT_COLUMNS], *figures])) + r" \\"

    alignment = ("l" * TEXT_COLUMNS).ljust(len(COLUMNS), "r")
    lines = [_TEX_HEADING, rf"\begin{{tabular}}{{{alignment}}}", r"\hline", row(COLUMNS), r"\hline"]
    lines += [*(row(cells(result)) for result in results), r"\hline"]
    for total in aggregates(results):
        for text in textwrap.wrap(total.describe(), _TEX_NOTE_WIDTH):
            lines.append(rf"\multicolumn{{{len(COLUMNS)}}}{{l}}{{{_tex(text)}}} \\")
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
