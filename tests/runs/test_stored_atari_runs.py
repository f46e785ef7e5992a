"""Atari's run folders are too large to commit, so the release itself writes them, from git."""

import json
import os
import subprocess
import sys

import pytest

import rlrepro
from support import ROOT

RELEASE = "33817d0"
RUNS = {
    "ppo/atari": {"n_envs": 2, "n_steps": 16, "steps_per_iteration": 32},
    "a3c/atari": {"n_workers": 2, "steps_per_iteration": 20},
    "dqn/atari-zoo": {"buffer_size": 100, "learning_starts": 40, "steps_per_iteration": 48},
}
WRITE = """
import json, sys, rlrepro
for config, overrides in json.loads(sys.argv[1]).items():
    rlrepro.train(config, f"stored/{config}", iterations=1, overrides=overrides, workers=1)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    tree = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    command = [sys.executable, "-c", WRITE, json.dumps(RUNS)]
    subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, check=True)
    return tree / "stored"


@pytest.mark.regression
@pytest.mark.parametrize("config", RUNS)
def test_it_resumes_with_the_behaviour_that_it_was_trained_with(config, stored):
    folder = stored / config
    assert "restart_after_lost_life" not in (folder / "config.json").read_text()
    resumed = rlrepro.resume(folder, iterations=2, workers=1)
    assert resumed.iterations == 2
    assert rlrepro.load_metrics(folder)["updates"][-1] > 0
    assert not rlrepro.load_policy(folder).spec.env.restart_after_lost_life
