"""The rows of docs/results.md, and the files that hold their results."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results")
CURVES = Path(__file__).parents[2] / "configs" / "curves"  # shipped, as saved baselines
TASKS = ("cartpole", "acrobot", "mountaincar", "mountaincar-continuous", "pendulum")


@dataclass(frozen=True)
class Training:
    config: str
    seeds: int | None = None  # by default, as many as the rule asks for
    env: str | None = None
    # Where it stops short of the config's budget.
    steps: int | None = None
    iterations: int | None = None

    @property
    def name(self) -> str:
        parts = self.config.replace("/", "-"), self.env, self.iterations == 1 and "first"
        return "-".join(map(str, filter(None, parts))).lower()

    @property
    def arguments(self) -> list[str]:
        flags = {key: value for key, value in vars(self).items() if value and key != "config"}
        return [self.config, *(str(x) for key in flags for x in (f"--{key}", flags[key]))]


ZOO = (
    *(Training(f"{algorithm}/{task}") for algorithm in ("ppo", "a2c") for task in TASKS),
    Training("ddpg/pendulum"),
    Training("ddpg/mountaincar-continuous"),
)
MUJOCO = tuple(
    Training("ppo/mujoco-cleanrl", env=env)
    for env in ("Hopper-v4", "HalfCheetah-v4", "Walker2d-v4")
)
TRAININGS = {training.name: training for training in (*ZOO, *MUJOCO)}

_PPO_TASKS = (
    *("HalfCheetah", "Hopper", "InvertedDoublePendulum", "InvertedPendulum"),
    *("Reacher", "Swimmer", "Walker2d"),
)
_GA_GAMES = (
    *("amidar", "assault", "asterix", "asteroids", "atlantis", "enduro", "frostbite"),
    *("gravitar", "kangaroo", "seaquest", "skiing", "venture", "zaxxon"),
)
# The papers' own tasks, judged against their curves. The seeds were fixed beforehand.
PAPERS = {
    training.name: training
    for training in (
        *(Training("ppo/mujoco", 10, f"{task}-v4", 1_000_000) for task in _PPO_TASKS),
        Training("es/humanoid-isotropic", 3, iterations=15),
        Training("nsr-es/humanoid-isotropic", 1, iterations=15),
        Training("ns-es/humanoid-isotropic", 1, iterations=15),
        Training("ppo/atari", 1, "breakout", 10_000_000),
        Training("ppo/atari", 2, "pong", 500_000),
        Training("ddpg/mujoco-tianshou", 2, "HalfCheetah-v4", 1_000_000),
        Training("ddpg/mujoco-tianshou", 1, "Hopper-v4", 125_000),
        Training("ga/frostbite", 2, steps=14_850_000),
        Training("a3c/atari", 1, "breakout", 16_000_000),
        Training("a3c/atari", 1, "qbert", 4_000_000),  # its first point that can judge a run
        *(Training("ga/frostbite", 3, game, iterations=1) for game in _GA_GAMES),
    )
}

TABLE_1 = "ppo-objectives"
OBJECTIVES = "no clipping or penalty", "clipping 0.2", "adaptive KL 0.01"
OBJECTIVE_SEEDS = 3


def measured(result: dict[str, Any]) -> dict[str, Any]:
    """A result of `verify --json` without its verdict, which is always today's rule's."""
    judged = {"verdict", "reason", "checks", "loss_ruled_out", "seeds_needed", "interval"}
    judged |= {"pass_mark", "margin", "far_above"}
    return {key: value for key, value in result.items() if key not in judged}


def peer_name(name: str) -> str:
    return f"{name}.sb3"


def read(name: str, folder: Path = RESULTS) -> dict[str, Any] | None:
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None
