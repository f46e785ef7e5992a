"""Verdicts as JUnit XML, which CI systems show as tests."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rlrepro.destination import Destination

_OURS = re.compile(rb'<\?xml [^>]*>\s*<testsuites>\s*<testsuite [^>]*name="rlrepro \w+"')
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    env: str
    name: str
    seconds: float
    tag: str | None  # "failure" or "skipped", unless it passed
    message: str
    text: str


def destination(path: str | PathLike[str] | None) -> Destination | None:
    return None if path is None else Destination(path, [".xml"], "--junit", _is_ours)


def xml(command: str, cases: Sequence[Case], error: str | None = None) -> str:
    """`error` is the fault that kept other cases from a verdict."""
    tags = [case.tag for case in cases]
    counts = {
        "tests": str(len(cases) + bool(error)),
        "failures": str(tags.count("failure")),
        "errors": "1" if error else "0",
        "skipped": str(tags.count("skipped")),
    }
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", counts, name=f"rlrepro {command}")
    for env, name, seconds, tag, message, text in cases:
        element = SubElement(suite, "testcase", classname=env, name=name, time=f"{seconds:.3f}")
        if tag:
            SubElement(element, tag, message=message)
        SubElement(element, "system-out").text = text
    if error:
        element = SubElement(suite, "testcase", classname="rlrepro", name="no verdict")
        SubElement(element, "error", message=error)
    indent(root)
    body = _NOT_IN_XML.sub("?", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_OURS.match(file.read(1000)))
