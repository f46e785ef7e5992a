"""Names that tell a report's rows apart, and the order in which they stand."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.differences import differing

MAX_KEYS_IN_A_LABEL = 3
LONGEST_NUMBER = 8  # characters; a sweep's random draws have up to 22


class Label(NamedTuple):
    name: str
    detail: str = ""  # what sets it apart from others of that name

    def __str__(self) -> str:
        return f"{self.name} {self.detail}".rstrip()


def labelled(comparisons: Sequence[Comparison]) -> list[tuple[Label, Comparison]]:
    """No two on one environment share a label. One config has the same on every environment."""
    by_name = defaultdict(list)
    for comparison in comparisons:
        by_name[printable(comparison.result.name)].append(comparison)
    pairs = []
    for name, namesakes in by_name.items():
        keys = _telling_keys(namesakes)
        namesakes.sort(key=lambda one: [_rank((one.settings or {}).get(key)) for key in keys])
        details = _details(namesakes, keys)
        pairs += [
            (Label(name, printable(d)), one) for d, one in zip(details, namesakes, strict=True)
        ]
    return pairs


def printable(text: str) -> str:
    """No format can show a control character, and SVG and LaTeX stop at one."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _telling_keys(namesakes: Sequence[Comparison]) -> list[str]:
    by_env = defaultdict(list)
    for one in namesakes:
        by_env[one.result.env].append(one.settings or {})
    keys = dict.fromkeys(key for tables in by_env.values() for key in differing(tables))
    if "steps" in keys:  # which it follows, as a rule
        keys.pop("schedule_steps", None)
    return list(keys)


def _details(namesakes: Sequence[Comparison], keys: Sequence[str]) -> list[str]:
    """The first of these that is enough: rounded settings, exact ones, folders, numbers."""
    choices = []
    if len(keys) <= MAX_KEYS_IN_A_LABEL:
        for digits in (3, 17):
            words = [
                [f"{key}={_text(table.get(key), digits)}" for key in keys]
                for table in (one.settings or {} for one in namesakes)
            ]
            choices.append([" ".join(own) for own in words])
    folders = _folders(namesakes)
    choices += [folders, [f"{folder} #{number}" for number, folder in enumerate(folders, 1)]]
    envs = [one.result.env for one in namesakes]
    return next(c for c in choices if len(set(zip(c, envs, strict=True))) == len(envs))


def _folders(namesakes: Sequence[Comparison]) -> list[str]:
    """Where each one's seeds lie, without the part of the path that all share."""
    homes = [
        Path(os.path.commonpath([os.path.abspath(seed.path) for seed in one.group.seeds]))
        for one in namesakes
    ]
    shared = os.path.commonpath([home.parent for home in homes])
    return [f"in {home.relative_to(shared)}" for home in homes]


def _text(value: Any, digits: int) -> str:
    if isinstance(value, float) and len(str(value)) > LONGEST_NUMBER:
        return str(float(f"{value:.{digits}g}"))
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def _rank(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("inf"), str(value))
