import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from run_folders import environment, record
from toys import RandomWalk

import rlrepro
from rlrepro.algorithm import Algorithm
from rlrepro.cli import main
from rlrepro.runs.folder.layout import RunFolder
from support import ROOT

WALK = {"env": "CartPole-v1", "steps": 30}


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The working folder holds a copy of the example, which has not been imported."""
    for file in (ROOT / "examples").glob("hill_climber.*"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("hill_climber", None)


def test_the_example_learns_resumes_and_is_judged(example, answer, refusal, as_another_user):
    whole = answer("train", "hill_climber.toml", "--out", "whole")
    answer("train", "hill_climber.toml", "--out", "parts", "--iterations", 3)
    assert answer("resume", "parts", "--iterations", 4)["iterations"] == 4
    del sys.modules["hill_climber"]

    as_another_user()
    assert "--trust hill_climber" in refusal("resume", "parts", "--steps", 20_000)
    assert "--trust hill_climber" in refusal("train", "parts", "--out", "copy")
    assert "--trust hill_climber" in refusal("show", "parts/config.json")
    assert answer("evaluate", "whole", "--episodes", 3)["mean"] > 300
    assert main.run(["verify", "whole"]) == 3  # nothing is published for it
    assert "hill_climber" not in sys.modules

    resumed = answer("resume", "parts", "--steps", 20_000, "--trust", "hill_climber")
    assert resumed["weights_sha256"] == whole["weights_sha256"]
    assert record(RunFolder("parts")) == record(RunFolder("whole"))


def test_its_settings_are_checked_like_ours(example, refusal):
    assert "did you mean 'noise'" in refusal("show", "hill_climber.toml", "--set", "nois=1")
    assert "at most 100,000" in refusal("show", "hill_climber.toml", "--set", "episodes=1e9")
    assert "no module 'hill'" in refusal("show", "hill_climber.toml", "--algo", "hill:Climber")
    assert "'HillClimber'" in refusal(
        "show", "hill_climber.toml", "--algo", "hill_climber:HillClimer"
    )


def test_a_class_from_python_needs_no_module(tmp_path):
    class Local(RandomWalk):
        pass

    assert rlrepro.train(WALK, tmp_path / "run", algo=Local, steps=10).steps == 10
    longer = rlrepro.train(WALK | {"algorithm": Local}, tmp_path / "run", resume=True)
    assert (longer.steps, list(RunFolder(longer.run).clouds())) == (30, [1, 2, 3])


def test_a_class_of_the_users_script_reaches_the_workers(tmp_path):
    program = """
import json, toys, types
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.runner import Resources, start_run
from rlrepro.runs.together import train_together

class Settings(toys.WalkSettings):
    pace: int = 7

class Mine(toys.RandomWalk):
    settings_type = Settings
    def step(self):
        return super().step() | {"score": self.settings.pace}

experiment = load_experiment({"algorithm": Mine, "env": "CartPole-v1", "steps": 10})
runs = [types.SimpleNamespace(folder=RunFolder(name)) for name in "ab"]
train = lambda run, each: start_run(experiment, run.folder.path, each).score
print(json.dumps(train_together(train, runs, Resources(2), env="CartPole-v1", out=None)))
"""
    env = environment(RLREPRO_BACKEND="portable")
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
    assert json.loads(printed) == [7, 7]


def variant(**methods):
    return type("Variant", (RandomWalk,), methods)


@pytest.mark.parametrize(
    ("algorithm", "words"),
    [
        (json.loads, "it is not a class"),
        (variant(settings_type=dict), "it lacks settings_type"),
        (variant(restore=None, close=None), "it lacks restore(self, state), close(self);"),
        (variant(__init__=lambda self, env: None), "it lacks __init__(self, settings, context)"),
        (type("Empty", (Algorithm,), {}), "__init__(self, settings, context), step(self), state"),
        (variant(__init__=lambda self, settings, context: None), "it lacks steps"),
        (variant(step=lambda self: None), "step() returned NoneType, not dict"),
        (variant(step=lambda self: {"score": "high"}), "a score that is not a number"),
        (variant(step=lambda self: {"steps": 1}), "'steps', which the runner writes"),
        (variant(step=lambda self: {"loss": {1.0}}), "step()['loss'] is set"),
        (variant(state=lambda self: {"rng": [np.random.default_rng()]}), "['rng'][0] is Generator"),
        (variant(state=lambda self: {"q": {1: 2}}), "state()['q'] has the key 1"),
        (variant(policy=lambda self: self.theta), "policy() returned ndarray, not Policy"),
        (variant(step=lambda self: {}), "steps has not grown"),
    ],
    ids=range(14),
)
def test_a_class_that_breaks_the_contract_is_told_what_it_lacks(
    algorithm, words, tmp_path, monkeypatch
):
    monkeypatch.setattr("rlrepro.runs.algorithms.MAX_IDLE_ITERATIONS", 3)
    with pytest.raises(rlrepro.InputError) as refused:
        rlrepro.train(WALK, tmp_path / "run", algo=algorithm)
    assert words in str(refused.value)
    assert "\n" not in str(refused.value)
