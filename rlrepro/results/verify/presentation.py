"""Results as text, as a table, and as JUnit XML."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import isclose

from rlrepro.results import junit
from rlrepro.results.verify.comparison import WHOLE
from rlrepro.results.verify.objections import BUDGET_TOLERANCE
from rlrepro.results.verify.result import Result, percent
from rlrepro.results.verify.rule import CONFIDENCE, MARGIN, Check
from rlrepro.results.verify.sources import budget_text, score_text

COLUMNS = (
    *("Run", "Environment", "Verdict", "Ours", "Published"),
    *("Whole curve", "End", "Seeds", "Budget"),
)
_PICTURE_WIDTH, _PICTURE_END = 31, 1.5  # characters, and the share at the last of them
# An underscore inside a word is plain text.
_MARKDOWN = re.compile(r"[\\|<>\[\]*`&$~]|(?<![^\W_])_|_(?![^\W_])")
# A test that is inconclusive has not shown what it is there to show.
_JUNIT_TAGS = {"fail": "failure", "inconclusive": "failure", "not-comparable": "skipped"}


def verdict_text(result: Result) -> str:
    return result.verdict.replace("-", " ")


def rule_text(margin: float = MARGIN) -> str:
    return (
        "Random play is 0% and the reference is 100%. Runs pass if each "
        f"{CONFIDENCE:.0%} interval lies at or above its pass mark, fail if one lies wholly below, "
        f"and are otherwise inconclusive. The mark is {percent(1 - margin)}, or lower where a "
        "published figure of few runs may have been lucky."
    )


def is_cut_short(result: Result) -> bool:
    return result.compared_with != "final" and result.budget_share < 1 - BUDGET_TOLERANCE


def heading(result: Result) -> str:
    """Without the verdict itself, which the caller may colour."""
    where = f" on {result.env}" if result.env else ""
    if result.compared_with == "baseline":
        where += ", against a baseline"
    elif result.published_algorithm and result.budget is not None:
        what = "curve" if result.compared_with == "curve" else "score"
        where += f", against {result.published_algorithm}'s published {what}"
    return f"{result.name}{where}: {result.reason}"


def details(result: Result, pictures: bool = False) -> list[tuple[str, str]]:
    """Labelled lines that say all there is to say. The first few give the verdict."""
    lines = [(c.name, f"{_picture(c)}  " * pictures + _check_text(c)) for c in result.checks]
    if result.checks:
        scale = f"0% is random play ({_score(result.random_play)}), 100% the {_reference(result)}"
        lines.append(("scale", f"{scale} result; intervals are {CONFIDENCE:.0%}"))
    lines.append(("ours", _ours(result)))
    if result.runs:
        lines.append(("seeds", seed_scores(result)))
    lines.append(("measured", result.measured))
    if result.source:
        lines.append((_reference(result), _theirs(result)))
        lines.append(("source", f"{result.source} ({result.published_protocol})"))
    if result.checks and is_cut_short(result):
        lines.append(("short run", f"{_share(result)} of the budget: no claim about the rest"))
    lines += [("changed", change) for change in result.changes]
    return lines + [("note", note) for note in result.notes]


def as_text(result: Result) -> str:
    lines = (f"  {label:<11}  {text}" for label, text in details(result, pictures=True))
    return "\n".join([heading(result), *lines])


def in_brief(result: Result) -> str:
    scores = f"ours {_score(result.score)}, {_reference(result)} {_score(result.published_score)}"
    return f"{scores}; {result.name} on {result.env}: {result.reason}"


def seed_scores(result: Result) -> str:
    return "; ".join(f"{run.seed}: {_score(run.score)}" for run in result.runs)


def cells(result: Result) -> list[str]:
    """A table's row, under COLUMNS."""
    budget = "replay" if result.budget is None else budget_text(result.budget, result.budget_unit)
    if is_cut_short(result):
        budget += f" (the first {_share(result)})"
    elif result.compared_with == "final" and result.source and _is_off_budget(result):
        budget += f" of {budget_text(result.published_budget, result.published_budget_unit)}"
    seeds = str(len(result.runs) or "–")
    if broken := len(result.broken_seeds):
        seeds = f"{len(result.runs) + broken} ({broken} broke down)"
    checks = {check.name == WHOLE: _check_cell(check) for check in result.checks}
    return [
        result.name,
        result.env or "–",
        verdict_text(result) + ", far above" * result.far_above,
        _score(result.score),
        _score(result.published_score) + " (baseline)" * (result.compared_with == "baseline"),
        checks.get(True, "–"),
        checks.get(False, "–"),
        seeds,
        budget,
    ]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(texts: Sequence[str]) -> str:
        plain = (_MARKDOWN.sub(r"\\\g<0>", " ".join(text.split())) for text in texts)
        return f"| {' | '.join(plain)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def junit_xml(cases: Mapping[tuple[str, str], Result], error: str | None = None) -> str:
    """`cases` are by environment and name. `error` is the fault that kept others from a verdict."""
    rows = [
        junit.Case(
            env,
            name,
            seconds=sum(run.seconds for run in result.runs),
            tag=_JUNIT_TAGS.get(result.verdict),
            message=f"{verdict_text(result)}: {result.reason}",
            text=as_text(result),
        )
        for (env, name), result in cases.items()
    ]
    return junit.xml("verify", rows, error)


def _check_text(check: Check) -> str:
    interval = "with no interval"
    if check.low is not None and check.high is not None:
        interval = f"between {percent(check.low)} and {percent(check.high)}"
    return f"{check.share:z.0%}, {interval}; pass mark {percent(check.mark)}"


def _check_cell(check: Check) -> str:
    if check.low is None or check.high is None:
        return f"{check.share:z.0%}"
    return f"{100 * check.low:zg} to {percent(check.high)} (mark {100 * check.mark:g})"


def _picture(check: Check) -> str:
    """From 0 to 150%: the interval as =, our share as o, and the pass mark as |."""

    def place(share: float) -> int:
        return round(min(max(share / _PICTURE_END, 0), 1) * (_PICTURE_WIDTH - 1))

    line = ["."] * _PICTURE_WIDTH
    if check.low is not None and check.high is not None:
        for position in range(place(check.low), place(check.high) + 1):
            line[position] = "="
    line[place(check.share)], line[place(check.mark)] = "o", "|"
    return "".join(line)


def _ours(result: Result) -> str:
    if result.budget is None or result.score is None:
        return _score(result.score)
    count = len(result.runs)
    over = "one seed" if count == 1 else f"{result.statistic} of {count} seeds"
    return f"{_score(result.score)} after {budget_text(result.budget, result.budget_unit)} ({over})"


def _theirs(result: Result) -> str:
    text = f"{_score(result.published_score)} for {result.published_algorithm}"
    if result.budget is None:
        return text
    return f"{text} after {budget_text(result.published_budget, result.published_budget_unit)}"


def _is_off_budget(result: Result) -> bool:
    ours, theirs = result.budget, result.published_budget
    if ours is None or theirs is None or result.checks:
        return False
    return result.budget_unit != result.published_budget_unit or not isclose(
        ours, theirs, rel_tol=BUDGET_TOLERANCE
    )


def _reference(result: Result) -> str:
    return "baseline" if result.compared_with == "baseline" else "published"


def _share(result: Result) -> str:
    return f"{100 * result.budget_share:.2g}%"


def _score(score: float | None) -> str:
    return "–" if score is None else score_text(score)
