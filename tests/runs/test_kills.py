"""A run that is killed again and again ends with the bits and the metrics of an unbroken one."""

import json
import random
import signal
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import pytest

import rlrepro
from rlrepro.core.policy import weights_sha256
from rlrepro.runs.folder.layout import RunFolder

DOOMED = Path(__file__).with_name("doomed.py")
RUNS = {
    "ga": (
        "ga/frostbite-quick",
        {"population": 4, "parents": 2, "cutoff": 60, "validation_candidates": 2}
        | {"validation_episodes": 2, "test_episodes": 0},
    ),
    "es": ("es/pendulum-quick", {"population": 64}),
    "ppo": ("ppo/pendulum", {"n_steps": 64, "noptepochs": 2, "steps_per_iteration": 1024}),
    "ddpg": ("ddpg/pendulum", {"steps_per_iteration": 300}),
}


def record(folder):
    """All that a run leaves, except for its timings."""
    rows = [
        {
            key: value
            for key, value in row.items()
            if "time" not in key.lower() and "second" not in key
        }
        for row in folder.metrics()
    ]
    weights = [weights_sha256(rlrepro.load_policy(path)) for path in (folder.best, folder.last)]
    return rows, weights, list(folder.snapshots()), list(folder.clouds())


def survive(name, kills, tmp_path):
    config, overrides = RUNS[name]
    iterations = 3 * kills + 3
    rlrepro.train(config, tmp_path / "whole", iterations=iterations, overrides=overrides)
    whole, broken = RunFolder(tmp_path / "whole"), RunFolder(tmp_path / "broken")
    first, *_, last = (row["seconds"] for row in whole.metrics())
    pace = (last - first) / (iterations - 1)
    train = ["train", config, "--out", broken.path, "--iterations", str(iterations)]
    train += [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]

    rng = random.Random(name)
    for moment in islice(cycle(["write", "step", "rename", "step"]), kills):
        number = rng.randint(2, 3) if moment == "step" else rng.randint(1, 12)
        command = ["resume", broken.path] if broken.exists() else train
        plan = [moment, str(number), str(rng.uniform(0, pace))]
        workers = ["--workers", str(rng.randint(1, 2))]
        done = subprocess.run(
            [sys.executable, DOOMED, *plan, *command, *workers], capture_output=True, text=True
        )
        assert done.returncode == -signal.SIGKILL, done.stderr
    rlrepro.resume(broken.path)
    assert record(broken) == record(whole)
    assert [row["iteration"] for row in broken.metrics()] == list(range(1, iterations + 1))
    assert not list(broken.path.rglob(".partial*"))


def test_a_kill_in_a_save_and_one_in_a_step_change_nothing(tmp_path):
    survive("ga", 2, tmp_path)


@pytest.mark.regression
@pytest.mark.parametrize(("name", "kills"), [("ga", 13), ("es", 13), ("ppo", 12), ("ddpg", 12)])
def test_fifty_kills_change_nothing(name, kills, tmp_path):
    survive(name, kills, tmp_path)
