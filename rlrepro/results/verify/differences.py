"""What differs between experiments, and from the config that holds a source's settings."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from rlrepro.errors import InputError
from rlrepro.results.verify.published import Row, row_for
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment, shipped_names


def settings_of(experiment: Experiment) -> dict[str, Any]:
    """By dotted key, whatever shapes the result, apart from the seed."""
    shaping = {"algorithm", "env", "settings", "steps", "iterations"}
    document = experiment.model_dump(mode="json", include=shaping)
    return dict(_flattened(document)) | {"schedule_steps": experiment.horizon}


def differing(tables: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """Each table's value as text, for the keys on which they do not all agree."""
    keys = dict.fromkeys(key for table in tables for key in table)
    values = {key: [_text(table.get(key)) for table in tables] for key in keys}
    return {key: texts for key, texts in values.items() if len(set(texts)) > 1}


def changes_from(baseline: Experiment, experiment: Experiment) -> list[str]:
    """The budget is left out, since it is judged apart."""
    budget = {"steps", "iterations"}
    if experiment.horizon in (experiment.steps, baseline.horizon):
        budget.add("schedule_steps")
    return [
        f"{key.removeprefix('settings.')} = {ours} ({baseline.name} has {theirs})"
        for key, (theirs, ours) in differing([*map(settings_of, (baseline, experiment))]).items()
        if key not in budget
    ]


def baseline_for(experiment: Experiment, row: Row) -> Experiment | None:
    """The shipped config that aims at `row`, or else one of the same source, moved there."""
    names = [
        name
        for name in shipped_names()
        if name.startswith(f"{experiment.algorithm}/") and not name.endswith("-quick")
    ]
    names.sort(key=lambda name: name != experiment.name)
    for env in (None, experiment.env.id):
        for name in names:
            # It may need an extra that is not installed, or not fit this environment.
            with suppress(InputError):
                shipped = load_experiment(name, env=env)
                aim = row_for(shipped)
                if aim and _subject(aim) == _subject(row):
                    return shipped
    return None


def _subject(row: Row) -> tuple[str, str, str]:
    return row.source, row.algorithm, row.environment


def _flattened(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _text(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value)
