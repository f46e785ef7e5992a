"""Results as text, as a table, and as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rlrepro.results.verify.comparison import Result
from rlrepro.results.verify.published import budget_text, score_text
from rlrepro.results.verify.verdict import CONFIDENCE

COLUMNS = ("Run", "Verdict", "Ours", f"{CONFIDENCE:.0%} interval", "Published", "Seeds", "Budget")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def verdict_text(result: Result) -> str:
    return result.verdict.replace("-", " ")


def details(result: Result) -> list[tuple[str, str]]:
    """Labelled lines that say all there is to say."""
    lines = [("ours", _ours(result))]
    if result.runs:
        lines.append(("seeds", seed_scores(result)))
    lines.append(("measured", result.measured))
    if result.source:
        lines.append(("published", f"{_score(result.published_score)}{_their_budget(result)}"))
        lines.append(("source", f"{result.source} ({result.published_protocol})"))
    if result.interval:
        marks = f"pass mark {_score(result.pass_mark)}, random play {_score(result.random_play)}"
        lines.append(("interval", f"{_interval(result)} ({CONFIDENCE:.0%}); {marks}"))
    lines += [("changed", change) for change in result.changes]
    return lines + [("note", note) for note in result.notes]


def as_text(result: Result) -> str:
    """Without the verdict itself, which the caller may colour."""
    heading = f"{result.name} on {result.env}: {result.reason}"
    return "\n".join([heading, *(f"  {label:<10} {text}" for label, text in details(result))])


def seed_scores(result: Result) -> str:
    return "; ".join(f"{run.seed}: {_score(run.score)}" for run in result.runs)


def cells(result: Result) -> list[str]:
    """A table's row, under COLUMNS."""
    budget = "replay" if result.budget is None else budget_text(result.budget, result.budget_unit)
    if result.budget is not None and result.source and result.interval is None:
        budget += f" of {budget_text(result.published_budget, result.published_budget_unit)}"
    return [
        result.name,
        verdict_text(result),
        _score(result.score),
        _interval(result),
        _score(result.published_score),
        str(len(result.runs) or "–"),
        budget,
    ]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(texts: Sequence[str]) -> str:
        plain = (re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split())) for text in texts)
        return f"| {' | '.join(plain)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def junit_xml(results: Sequence[Result]) -> str:
    """A test case for each result. Those that are not comparable are skipped."""
    verdicts = [result.verdict for result in results]
    counts = {
        "tests": str(len(results)),
        "failures": str(verdicts.count("fail")),
        "errors": "0",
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
    indent(root)
    body = _NOT_IN_XML.sub("?", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _ours(result: Result) -> str:
    if result.budget is None:
        return _score(result.score)
    count = len(result.runs)
    over = "one seed" if count == 1 else f"{result.statistic} of {count} seeds"
    return f"{_score(result.score)} after {budget_text(result.budget, result.budget_unit)} ({over})"


def _their_budget(result: Result) -> str:
    if result.budget is None:
        return ""
    return f" after {budget_text(result.published_budget, result.published_budget_unit)}"


def _score(score: float | None) -> str:
    return "–" if score is None else score_text(score)


def _interval(result: Result) -> str:
    return " to ".join(map(score_text, result.interval)) if result.interval else "–"
