import json
import subprocess
import sys

import pytest
from run_folders import environment

import rlrepro

TINY_GA = {"population": 4, "parents": 2, "cutoff": 30, "validation_candidates": 2}
RUNS = {
    "es/pendulum-quick": {"population": 16},
    "ga/frostbite-quick": TINY_GA | {"validation_episodes": 1, "test_episodes": 0},
    "ppo/cartpole-quick": {"steps_per_iteration": 256, "noptepochs": 2},
}
PROGRAM = """
import json, sys
import tensorflow.compat.v1 as tf
import rlrepro

tf.disable_v2_behavior()
hashes = []
for config, changes in json.loads(sys.argv[1]).items():
    run = rlrepro.train(config, config, iterations=1, overrides=changes, workers=2)
    hashes.append(run.weights_sha256)
assert not tf.executing_eagerly() and not tf.get_default_graph().get_operations()
print(json.dumps(hashes))
"""


@pytest.mark.regression
def test_a_tensorflow_1_program_trains_to_the_same_weights_and_stays_one(tmp_path):
    command = [sys.executable, "-c", PROGRAM, json.dumps(RUNS)]
    hashes = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment()))
    runs = [
        rlrepro.train(config, tmp_path / "here" / config, iterations=1, overrides=changes)
        for config, changes in RUNS.items()
    ]
    assert hashes == [run.weights_sha256 for run in runs]
