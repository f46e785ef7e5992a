"""A run that is killed again and again ends with the bits and the metrics of an unbroken one."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import pytest
from run_folders import job, record, rlrepro_command, wait_until

import rlrepro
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


SLOTS = {
    "ppo": ("ppo/cartpole-quick", 30, {"noptepochs": 4, "steps_per_iteration": 1024}),
    "ddpg": ("ddpg/pendulum", 10, {"steps_per_iteration": 200, "batch_size": 32}),
    "a3c": ("a3c/cartpole", 30, {"steps_per_iteration": 2000}),
    # An environment so slow that a generation outlasts every slot.
    "ga": ("ga/cartpole-quick", 2, {"env": "slow_env:SlowEnv", "population": 24, "parents": 4}),
    "es": ("es/cartpole-quick", 2, {"env": "slow_env:SlowEnv", "population": 24}),
}
FEW_EPISODES = {
    "ga": {"validation_candidates": 2, "validation_episodes": 1, "test_episodes": 1},
    "es": {"test_episodes": 1},
}


@pytest.mark.regression
@pytest.mark.parametrize("name", SLOTS)
def test_one_command_in_short_slots_ends_as_the_unbroken_run(name, tmp_path, monkeypatch):
    if name in FEW_EPISODES:
        monkeypatch.setenv("RLREPRO_BACKEND", "portable")  # which starts sooner
    config, iterations, overrides = SLOTS[name]
    overrides = overrides | FEW_EPISODES.get(name, {})
    whole, broken = RunFolder(tmp_path / "whole"), RunFolder(tmp_path / "broken")
    rlrepro.train(config, whole.path, iterations=iterations, overrides=overrides, workers=1)
    first, *_, last = (row["seconds"] for row in whole.metrics())
    generation = (last - first) / (iterations - 1)
    longest = 0.6 * generation if name in FEW_EPISODES else 0.6 * (last - first)

    def progress():
        """Changes with a process's first episode, or its first iteration, which is always saved."""
        with suppress(FileNotFoundError):
            return max(broken.checkpoints(), default=0), broken.journal_path.stat().st_size
        return max(broken.checkpoints(), default=0), 0

    train = ["train", config, "--out", broken.path, "--iterations", iterations, "--resume"]
    train += [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]
    rng, stops = random.Random(name), 0
    for number in islice(cycle([signal.SIGKILL, signal.SIGTERM]), 40):
        before = progress()
        with job(rlrepro_command(*train, "--workers", 1)) as process:
            # The slot is counted from the first work, since starting up takes longer than it.
            wait_until(lambda: progress() != before, process)  # noqa: B023
            time.sleep(rng.uniform(longest / 3, longest))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            errors = process.communicate(timeout=300)[1]
        if broken.is_finished():
            break
        assert process.returncode == (143 if number == signal.SIGTERM else -number), errors
        stops += 1
    assert stops >= (2 if name in FEW_EPISODES else 1)
    assert record(broken) == record(whole)
