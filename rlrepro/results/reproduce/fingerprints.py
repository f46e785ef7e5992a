"""The shipped configs' fingerprints: a short run of each, and the file that holds their rows."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from rlrepro import migrations
from rlrepro.agents.settings import AgentSettings, OffPolicySettings
from rlrepro.errors import InputError
from rlrepro.gym_tf.registry import describe
from rlrepro.results.reproduce.records import Origin
from rlrepro.runs.algorithms import HASH_COLUMN
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import SHIPPED, load_experiment

SHIPPED_FILE = SHIPPED / "fingerprints.json"
ITERATIONS = 3
COLUMNS = ("steps", "score", HASH_COLUMN)

# Every algorithm, and every kind of environment and kernel. The slowest come first.
DEFAULT_SET = (
    *("es/frostbite", "a3c/atari-lstm", "a3c/breakout-drk", "dqn/atari-zoo", "ppo/atari"),
    *("ga/frostbite-quick", "es/humanoid", "ddpg/mujoco-cleanrl", "ppo/mujoco"),
    *("ppo/cartpole-lstm", "a2c/acrobot", "a3c/cartpole", "ddpg/pendulum", "dqn/cartpole"),
    *("reinforce/cartpole", "es/pendulum-quick", "rs/cartpole-quick", "ga-ns/maze"),
    *("ns-es/maze-quick", "nsr-es/maze-quick", "nsra-es/maze-quick"),
)

# The most that a fingerprint allows each setting that a config has. None of them sizes a network.
_MOST_FOR_AGENTS = {"target_network_update_freq": 16}
_MOST_FOR_AGENTS_ON_ATARI = {"n_envs": 2, "n_workers": 2, "n_steps": 32}
_MOST_FOR_EVOLUTION = {
    "population": 8,
    "parents": 2,
    "episodes_per_offspring": 2,
    "validation_candidates": 2,
    "validation_episodes": 2,
    "test_episodes": 1,
}
_MOST_FOR_EVOLUTION_ON_ATARI = {"population": 4, "cutoff": 100}
_LEARNING_STEPS = 12  # in an iteration, beside its share of the warm-up


class Fingerprints(BaseModel):
    format_version: int = migrations.FORMAT_VERSION
    origin: Origin
    fingerprints: dict[str, list[tuple[int, float | None, str]]] = Field(min_length=1)

    def rows(self, name: str) -> dict[int, dict[str, Any]]:
        rows = (dict(zip(COLUMNS, row, strict=True)) for row in self.fingerprints[name])
        return dict(enumerate(rows, 1))


def shortened(name: str) -> tuple[Experiment, dict[str, Any]]:
    """A config that reaches real updates within seconds, and the overrides that made it so."""
    whole = load_experiment(name)
    settings, info = whole.settings, describe(whole.env)
    values, on_atari = settings.model_dump(), info.kind == "atari"
    overrides: dict[str, Any] = {}
    if isinstance(settings, AgentSettings):
        most = _MOST_FOR_AGENTS | (_MOST_FOR_AGENTS_ON_ATARI if on_atari else {})
        warm_up = 0
        if isinstance(settings, OffPolicySettings):
            warm_up = most["learning_starts"] = settings.batch_size
        # Where a rollout is an episode, it takes a few to fill a batch.
        episodes = 4 * settings.rollout_length(info) if settings.stops_with_episode else 0
        learning = _LEARNING_STEPS if on_atari or warm_up else 200
        overrides["steps_per_iteration"] = episodes or warm_up // ITERATIONS + learning
    else:
        most = _MOST_FOR_EVOLUTION | (_MOST_FOR_EVOLUTION_ON_ATARI if on_atari else {})
        if on_atari:
            overrides["cut_test_episodes"] = True
        if values["observation_share"]:
            overrides["observation_share"] = 0.5
    overrides |= {
        key: limit
        for key, limit in most.items()
        if isinstance(values.get(key), int) and values[key] > limit
    }
    return load_experiment(name, overrides=overrides), overrides


def is_ours(path: Path) -> bool:
    return "fingerprints" in read_document(path)


def read(path: Path) -> Fingerprints:
    document = read_document(path)
    migrations.require_readable(document.get("format_version", 1), path)
    try:
        return Fingerprints.model_validate(document)
    except ValidationError:
        raise InputError(f"{path}: not a file of fingerprints; write one with --record") from None


def text(rows: Mapping[str, Sequence[dict[str, Any]]], origins: Sequence[Origin]) -> str:
    """A line for each config, so that a diff shows which have changed."""
    versions = {name: x for origin in origins for name, x in (origin.versions or {}).items()}
    reason = next(filter(None, (origin.why_not_exact for origin in origins)), None)
    origin = origins[0].model_copy(update={"versions": versions, "why_not_exact": reason})
    lines = (
        f"  {json.dumps(name)}: {json.dumps([[row[key] for key in COLUMNS] for row in own])}"
        for name, own in sorted(rows.items())
    )
    head = {
        "format_version": migrations.FORMAT_VERSION,
        "origin": origin.model_dump(exclude_defaults=True),
        "fingerprints": {},
    }
    return json.dumps(head, indent=1).removesuffix("}\n}") + "\n" + ",\n".join(lines) + "\n }\n}\n"
