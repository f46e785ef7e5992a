"""Pools of real seeds, sound and with planted faults, on which the rule is measured.

    python -m benchmarks.verdicts.pools [TASK...]

trains them again, which takes about half an hour of one core, and goes on where it stopped.
"""

import csv
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import rlrepro
from rlrepro.results.verify.comparison import baseline_measure
from rlrepro.results.verify.gather import gather
from rlrepro.runs.config.resolve import load_experiment

FOLDER = Path(__file__).with_name("pools")
POINTS = 50  # of each curve, evenly spaced up to the budget
SOUND = "sound"
SOUND_SEEDS, FAULTY_SEEDS = range(40), range(100, 120)


@dataclass(frozen=True)
class Task:
    config: str
    chose_the_rule: bool  # or else it was held out until the rule was fixed
    flags: dict[str, Any] = field(default_factory=dict)
    # Most doses were sought on four other seeds, to cost about a quarter of the whole curve.
    faults: tuple[str, ...] = ()

    @property
    def env(self) -> str:
        return load_experiment(self.config, **self.flags).env.id


TASKS = {
    "ppo-cartpole": Task("ppo/cartpole-quick", True, {}, ("vf_coef=0.001",)),
    "a2c-acrobot": Task(
        "a2c/acrobot", True, {"steps": 200_000}, ("learning_rate=0.0002", "learning_rate=0.00028")
    ),
    "es-cartpole": Task(
        "es/cartpole-quick", True, {}, ("population=36", "population=64", "weight_decay=0.089")
    ),
    "es-cartpole-40": Task("es/cartpole-quick", True, {"iterations": 40}),
    "ppo-invertedpendulum": Task(
        "ppo/mujoco", False, {"env": "InvertedPendulum-v4", "steps": 50_000}, ("noptepochs=2",)
    ),
    "a2c-cartpole": Task(
        "a2c/cartpole", False, {}, ("ent_coef=0.033", "gamma=0.94", "max_grad_norm=0.13")
    ),
    "ga-acrobot": Task("ga/cartpole-quick", False, {"env": "Acrobot-v1", "iterations": 10}),
}


def read(name: str) -> dict[str, np.ndarray]:
    """[seeds, POINTS] for the sound code, and for each fault."""
    pools: dict[str, list[list[float]]] = {}
    for variant, _, *scores in csv.reader((FOLDER / f"{name}.csv").read_text().splitlines()):
        pools.setdefault(variant, []).append(list(map(float, scores)))
    return {variant: np.array(curves) for variant, curves in pools.items()}


def train(task: Task, variant: str, seeds: range, out: Path) -> list[list[str]]:
    """The rows of one pool: the variant, the seed, and its curve."""
    key, _, value = variant.partition("=")
    overrides = {key: json.loads(value)} if value else {}
    flags = {"seed": seeds.start, "seeds": len(seeds), "overrides": overrides, **task.flags}
    rlrepro.verify(task.config, out=out, progress=False, **flags)
    (group,) = (comparison.group for comparison in gather(out))
    measure = baseline_measure(group, group)
    budget = group.experiment.iterations if measure.counts_generations else group.experiment.steps
    marks = np.linspace(0, budget, POINTS + 1)[1:]
    return [
        [variant, str(seed.run.seed), *(f"{seed.curve(measure).at(mark):.0f}" for mark in marks)]
        for seed in group.seeds
    ]


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        task, rows = TASKS[name], []
        for variant in (SOUND, *task.faults):
            seeds = SOUND_SEEDS if variant == SOUND else FAULTY_SEEDS
            rows += train(task, variant, seeds, Path("runs", "pools", name, variant))
        (FOLDER / f"{name}.csv").write_text("".join(",".join(row) + "\n" for row in rows))
