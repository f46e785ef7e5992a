"""Each family, sound and broken. `make regression-quick` runs the rows that take minutes.

Every run has one core, so that it stays in this process and meets the fault that is patched in.
"""

from pathlib import Path

import numpy as np
import pytest

import rlrepro
from benchmarks.verdicts import pools
from rlrepro.agents import a2c, ddpg, ppo
from rlrepro.neuroevolution import es
from rlrepro.neuroevolution.search.generation import Generation
from rlrepro.results.verify.baselines import baseline_text
from rlrepro.results.verify.comparison import compare_with_published
from rlrepro.results.verify.curves import Curve, Measure
from rlrepro.results.verify.evidence import Seed, group_of
from rlrepro.results.verify.result import Measurement
from rlrepro.runs.config.resolve import load_experiment

pytestmark = pytest.mark.regression

# A2C stands for A3C, whose targets, loss and update it shares. Nothing is published on evolution
# that takes only minutes, so those two rows are held against the committed pools of seeds.
QUICK = {
    "ddpg/pendulum": {},
    "ppo/mujoco": {"env": "InvertedPendulum-v4", "steps": 50_000},
    "a2c/cartpole": {},
    "es/cartpole-quick": {"pool": "es-cartpole"},
    "ga/cartpole-quick": {"pool": "ga-acrobot"},
}
# The papers' networks and games, at ten minutes or more for each seed.
SLOW = {
    "ga/frostbite": {"env": "asterix", "iterations": 1},
    "a2c/atari-zoo": {
        "env": "seaquest",
        "steps": 250_000,
        "overrides": {"published.source": "baselines"},
    },
    "ddpg/mujoco-tianshou": {"env": "HalfCheetah-v4", "steps": 25_000},
}
ROWS = [*(pytest.param(config, marks=pytest.mark.quick) for config in QUICK), *SLOW]


def negated(function):
    return lambda *arguments: -function(*arguments)


# Selection of the worst, a wrong sign, or no bootstrap.
FAULTS = {
    "ga": (Generation, "fitness", property(negated(Generation.fitness.fget))),
    "es": (es.ESSettings, "utilities", negated(es.ESSettings.utilities)),
    "a2c": (a2c, "discounted_returns", negated(a2c.discounted_returns)),
    "ddpg": (ddpg.DDPG, "targets", lambda self, learners, batch: batch.rewards),
    "ppo": (ppo.PPO, "standardised", negated(ppo.PPO.standardised)),
}


def saved_pool(name, file):
    task = pools.TASKS[name]
    experiment = load_experiment(task.config, **task.flags)
    generations = np.linspace(0, experiment.iterations, pools.POINTS + 1)[1:]
    whole = generations == generations.round()
    seeds = [
        Seed(
            label="",
            path=Path(),
            run=Measurement(number, iterations=experiment.iterations),
            curves={Measure.BY_GENERATION: Curve(generations[whole], scores[whole])},
        )
        for number, scores in enumerate(pools.read(name)[pools.SOUND])
    ]
    file.write_text(baseline_text([compare_with_published(group_of(experiment, seeds))]))
    return task.flags | {"against": file, "seed": 1000}  # none of the pool's seeds


def verdict_on(config, out):
    flags = (QUICK | SLOW)[config]
    if "pool" in flags:
        flags = saved_pool(flags["pool"], out / "pool.json")
    verification = rlrepro.verify(config, out=out, workers=1, progress=False, **flags)
    print(verification)
    assert verification.results[0].checks, verification  # or the rule was never applied
    return verification.verdict


@pytest.mark.parametrize("config", ROWS)
def test_a_sound_family_passes(config, tmp_path):
    assert verdict_on(config, tmp_path) == "pass"


@pytest.mark.parametrize("config", ROWS)
def test_a_broken_family_fails(config, tmp_path, monkeypatch):
    monkeypatch.setattr(*FAULTS[config.partition("/")[0]])
    assert verdict_on(config, tmp_path) == "fail"
