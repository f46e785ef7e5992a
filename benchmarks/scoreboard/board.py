"""The rows of docs/results.md, and the files that hold their results."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results")
TASKS = ("cartpole", "acrobot", "mountaincar", "mountaincar-continuous", "pendulum")


@dataclass(frozen=True)
class Training:
    config: str
    seeds: int
    env: str | None = None

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.config.replace("/", "-"), self.env))).lower()

    @property
    def arguments(self) -> list[str]:
        return [self.config, *(("--env", self.env) if self.env else ()), "--seeds", str(self.seeds)]


ZOO = (
    *(Training(f"{algorithm}/{task}", 5) for algorithm in ("ppo", "a2c") for task in TASKS),
    Training("ddpg/pendulum", 5),
    Training("ddpg/mountaincar-continuous", 5),
)
MUJOCO = tuple(
    Training("ppo/mujoco-cleanrl", 3, env) for env in ("Hopper-v4", "HalfCheetah-v4", "Walker2d-v4")
)
TRAININGS = {training.name: training for training in (*ZOO, *MUJOCO)}
REPLAY, FROSTBITE = "replay", "ga-frostbite"


def peer_name(name: str) -> str:
    return f"{name}.sb3"


def read(name: str, folder: Path = RESULTS) -> dict[str, Any] | None:
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None
