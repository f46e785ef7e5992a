"""What differs between experiments, and from the config that holds a source's settings."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.verify.sources import curve_for, row_for
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment, shipped_documents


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


def changes_from(other: Experiment, experiment: Experiment, other_name: str) -> list[str]:
    """The budget is left out, since it is judged apart. Schedules that were cut short are not."""
    budget = {"steps", "iterations"}
    if experiment.horizon == experiment.steps and (experiment.steps or 0) >= (other.horizon or 0):
        budget.add("schedule_steps")
    return [
        f"{key.removeprefix('settings.')} = {ours} ({other_name} has {theirs})"
        for key, (theirs, ours) in differing([*map(settings_of, (other, experiment))]).items()
        if key not in budget
    ]


def shipped_for(experiment: Experiment) -> Experiment | None:
    """The shipped config with the same published aim, or else one of its source, moved there."""
    aim = _aim(experiment)
    return _shipped(experiment.algorithm, experiment.name, experiment.env.id, aim) if aim else None


@cache
def _shipped(algorithm: str, first: str, env_id: str, aim: tuple[str, ...]) -> Experiment | None:
    documents = _documents(algorithm, aim[0])
    names = sorted(documents, key=lambda name: name != first)
    for moved in (False, True):
        for name in names:
            # It may need an extra that is not installed, or not fit this environment.
            with suppress(InputError):
                shipped = _moved(name, documents[name], env_id) if moved else _loaded(name)
                if _aim(shipped) == aim:
                    return shipped
    return None


@cache
def _documents(algorithm: str, source: str) -> dict[str, dict[str, Any]]:
    return {
        name: document
        for name, document in shipped_documents().items()
        if (document["algorithm"], document.get("published", {}).get("source"))
        == (algorithm, source)
    }


@cache
def _loaded(name: str) -> Experiment:
    return load_experiment(name)


def _moved(name: str, document: dict[str, Any], env_id: str) -> Experiment:
    """Loading starts an emulator, which a table of 49 games can do without."""
    shipped = _loaded(name)
    if "settings_by_env" in document or not {shipped.env.id, env_id} <= set(GAMES):
        return load_experiment(name, env=env_id)
    return shipped.model_copy(update={"env": shipped.env.model_copy(update={"id": env_id})})


def _aim(experiment: Experiment) -> tuple[str, str, str] | None:
    wanted, published = experiment.published, row_for(experiment) or curve_for(experiment)
    return (
        (wanted.source, wanted.algorithm, published.environment) if wanted and published else None
    )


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
