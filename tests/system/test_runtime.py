import json
import subprocess
import sys

import pytest
from run_folders import environment

import rlrepro
from rlrepro.system import runtime
from rlrepro.system.runtime import select_device, tf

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
from rlrepro.system import runtime
from rlrepro.system.runtime import select_device, tf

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


@pytest.fixture
def hidden_gpu(monkeypatch):
    """A machine with one, after a run on the CPU has hidden it."""
    tf.constant(0)
    monkeypatch.setattr(runtime, "_device", "cpu")  # so that it is put back
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [gpu])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    return gpu


def test_a_gpu_after_a_run_on_the_cpu_is_refused_with_the_true_cause(hidden_gpu, monkeypatch):
    def too_late(devices, kind):
        raise RuntimeError("Visible devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config, "set_visible_devices", too_late)
    with pytest.raises(rlrepro.InputError, match=r"already used .* start a new process"):
        select_device("gpu")


def test_a_gpu_that_was_hidden_is_shown_while_that_is_still_possible(hidden_gpu, monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: calls.append(given))
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *x: calls.append(x))
    select_device("gpu")
    assert calls == [([hidden_gpu], "GPU"), (hidden_gpu, True)]


@pytest.mark.slow
def test_keras_3_is_loaded_only_when_the_user_asks_for_it():
    program = """
import sys
from rlrepro.system.runtime import tf

tf.constant(1)
assert not [name for name in sys.modules if name.partition(".")[0] == "keras"]
optimiser = tf.keras.optimizers.SGD(0.5)
import keras.src.optimizers

assert isinstance(optimiser, keras.optimizers.SGD) and keras.__version__.startswith("3.")
weight = tf.Variable(3.0)
optimiser.apply_gradients([(tf.constant(2.0), weight)])
assert weight == 2
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
