"""Results as text, as a table, and as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from math import isclose
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rlrepro.results.verify.objections import BUDGET_TOLERANCE
from rlrepro.results.verify.published import budget_text, score_text
from rlrepro.results.verify.published_curves import LAG
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.verdict import CONFIDENCE, MARGIN

COLUMNS = (
    *("Run", "Environment", "Verdict", "Ours", f"{CONFIDENCE:.0%} interval", "Published"),
    *("Seeds", "Budget"),
)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word is plain text.
_MARKDOWN = re.compile(r"[\\|<>\[\]*`&$~]|(?<![^\W_])_|_(?![^\W_])")


def verdict_text(result: Result) -> str:
    return result.verdict.replace("-", " ")


def rule_text(margin: float = MARGIN) -> str:
    return (
        f"A run passes at the reference score less {100 * margin:g}% of its gain over random play, "
        f"or within {LAG:.0%} of the steps behind a published curve. It fails below that, if its "
        f"whole {CONFIDENCE:.0%} interval is below the reference too."
    )


def is_on_a_prefix(result: Result) -> bool:
    return result.compared_with != "final" and result.budget_share < 1 - BUDGET_TOLERANCE


def details(result: Result) -> list[tuple[str, str]]:
    """Labelled lines that say all there is to say."""
    lines = [("ours", _ours(result))]
    if result.runs:
        lines.append(("seeds", seed_scores(result)))
    lines.append(("measured", result.measured))
    if result.source:
        lines.append((_reference(result), _theirs(result)))
        lines.append(("source", f"{result.source} ({result.published_protocol})"))
    if result.interval:
        assumed = ", from an assumed spread" if len(result.runs) == 1 else ""
        marks = f"pass mark {_score(result.pass_mark)}, random play {_score(result.random_play)}"
        lines.append(("interval", f"{_interval(result)} ({CONFIDENCE:.0%}{assumed}); {marks}"))
        if is_on_a_prefix(result):
            lines.append(
                ("prefix", f"{_share(result)} of the budget: no claim about the final score")
            )
    lines += [("changed", change) for change in result.changes]
    return lines + [("note", note) for note in result.notes]


def heading(result: Result) -> str:
    """Without the verdict itself, which the caller may colour."""
    where = f" on {result.env}" if result.env else ""
    if result.compared_with == "baseline":
        where += ", against a baseline"
    elif result.published_algorithm and result.budget is not None:
        what = "curve" if result.compared_with == "curve" else "score"
        where += f", against {result.published_algorithm}'s published {what}"
    if result.interval and is_on_a_prefix(result):
        where += " (a prefix)"
    return f"{result.name}{where}: {result.reason}"


def as_text(result: Result) -> str:
    return "\n".join(
        [heading(result), *(f"  {label:<10} {text}" for label, text in details(result))]
    )


def in_brief(result: Result) -> str:
    scores = f"ours {_score(result.score)}, {_reference(result)} {_score(result.published_score)}"
    return f"{scores}; {result.name} on {result.env}: {result.reason}"


def seed_scores(result: Result) -> str:
    return "; ".join(f"{run.seed}: {_score(run.score)}" for run in result.runs)


def cells(result: Result) -> list[str]:
    """A table's row, under COLUMNS."""
    budget = "replay" if result.budget is None else budget_text(result.budget, result.budget_unit)
    if is_on_a_prefix(result):
        budget += f" (a prefix, {_share(result)})"
    elif result.compared_with == "final" and result.source and _is_off_budget(result):
        budget += f" of {budget_text(result.published_budget, result.published_budget_unit)}"
    seeds = str(len(result.runs) or "–")
    if broken := len(result.broken_seeds):
        seeds = f"{len(result.runs) + broken} ({broken} broke down)"
    return [
        result.name,
        result.env or "–",
        verdict_text(result) + ", far above" * result.far_above,
        _score(result.score),
        _interval(result),
        _score(result.published_score) + " (baseline)" * (result.compared_with == "baseline"),
        seeds,
        budget,
    ]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(texts: Sequence[str]) -> str:
        plain = (_MARKDOWN.sub(r"\\\g<0>", " ".join(text.split())) for text in texts)
        return f"| {' | '.join(plain)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def junit_xml(results: Sequence[Result], error: str | None = None) -> str:
    """A test case for each result. Those that are not comparable are skipped.

    `error` is the fault of the machine that kept the other targets from a verdict.
    """
    verdicts = [result.verdict for result in results]
    counts = {
        "tests": str(len(results) + bool(error)),
        "failures": str(verdicts.count("fail")),
        "errors": "1" if error else "0",
        "skipped": str(verdicts.count("not-comparable")),
    }
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", counts, name="rlrepro verify")
    for result in results:
        seconds = f"{sum(run.seconds for run in result.runs):.3f}"
        case = SubElement(suite, "testcase", classname=result.env, name=result.name, time=seconds)
        if result.verdict != "pass":
            tag = "failure" if result.verdict == "fail" else "skipped"
            SubElement(case, tag, message=result.reason)
        SubElement(case, "system-out").text = as_text(result)
    if error:
        case = SubElement(suite, "testcase", classname="rlrepro", name="no verdict")
        SubElement(case, "error", message=error)
    indent(root)
    body = _NOT_IN_XML.sub("?", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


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
    if ours is None or theirs is None or result.interval:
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


def _interval(result: Result) -> str:
    return " to ".join(map(score_text, result.interval)) if result.interval else "–"
