"""Writes the manual's tables of settings from the settings' classes: `make docs`.

A page asks for one between `<!-- settings: NAME -->` and `<!-- end -->`. A row's text is the
docstring under its field.
"""

import ast
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.algorithms import ALGORITHMS, algorithm_class
from rlrepro.runs.config.experiment import Experiment

PAGES = Path(__file__).parent
_HEADER = "| Key | Default (other choices) | Meaning |\n|---|---|---|\n"
_MARKED = re.compile(r"(<!-- settings: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_current_tables(page: str) -> str:
    return _MARKED.sub(lambda found: found[1] + _tables(found[2]) + found[3], page)


def _tables(name: str) -> str:
    if model := {"config": Experiment, "env": EnvConfig}.get(name):
        return _HEADER + "".join(
            _row(key, {"": field}, note) for key, field, note in _fields(model)
        )
    return _family([key for key, home in ALGORITHMS.items() if f".{name}." in home])


def _family(algorithms: list[str]) -> str:
    """One table of the settings that several algorithms share, and then one of each one's own."""
    settings: dict[tuple[str, str], dict[str, FieldInfo]] = defaultdict(dict)
    for algorithm in algorithms:
        for key, field, note in _fields(algorithm_class(algorithm).settings_type):
            settings[key, note][algorithm.upper()] = field
    tables = dict.fromkeys(["Shared", *map(str.upper, algorithms)], "")
    for (key, note), fields in sorted(settings.items(), key=lambda row: -len(row[1])):
        if 1 < len(fields) < len(algorithms):
            note = f"*{', '.join(fields)}.* {note}"
        tables["Shared" if len(fields) > 1 else next(iter(fields))] += _row(key, fields, note)
    return "\n".join(f"### {title}\n\n{_HEADER}{rows}" for title, rows in tables.items() if rows)


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo, str]]:
    """A table that is always there, such as `optimizer`, gives its own keys."""
    notes = _notes(model)
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _fields(type(field.default), f"{name}.")
            continue
        if name not in notes:
            raise LookupError(f"{model.__name__}.{name} has no docstring")
        yield prefix + name, field, notes[name]


def _notes(model: type[BaseModel]) -> dict[str, str]:
    """A subclass that only changes a default keeps its parent's note."""
    notes = {}
    for owner in reversed(model.__mro__):
        if owner.__module__.startswith("rlrepro"):
            for line, below in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
                match line, below:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(note))):
                        notes[name] = " ".join(note.split())
    return notes


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return ""
    value = field.get_default(call_default_factory=True)
    if value is None or value in ("", (), {}):
        return "none"
    return f"`{value}`" if isinstance(value, str) else json.dumps(value)


def _row(key: str, by_algorithm: dict[str, FieldInfo], note: str) -> str:
    defaults = {name: _default(field) for name, field in by_algorithm.items()}
    usual = mode(defaults.values())
    cell = "; ".join([usual, *(f"{name} {x}" for name, x in defaults.items() if x != usual)])
    choices = (f"`{x}`" for field in by_algorithm.values() for x in _choices(field.annotation))
    if unnamed := [x for x in dict.fromkeys(choices) if x not in cell + note.replace('"', "")]:
        cell += f" ({', '.join(unnamed)})"
    return "| " + " | ".join([f"`{key}`", cell, note.replace("|", r"\|")]) + " |\n"


if __name__ == "__main__":
    for path in PAGES.glob("*.md"):
        path.write_text(with_current_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
