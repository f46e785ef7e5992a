"""Training within a program that uses TensorFlow itself. Each has a process of its own."""

import subprocess
import sys

import pytest

from support import ROOT

TRAIN = """
import sys
import rlrepro

# Products as large as these are split over any threads that TensorFlow has.
wide = {"n_envs": 64, "n_steps": 128, "noptepochs": 2, "net_arch": [256, 256]}
run = rlrepro.train("ppo/cartpole-quick", sys.argv[1], iterations=1, overrides=wide, progress=False)
print(run.weights_sha256)
"""
BUSY_CALLER = """
import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(4)
tf.ones((2, 2)) @ tf.ones((2, 2))
"""
GRAPH_CALLER = """
import tensorflow as tf

tf.compat.v1.disable_eager_execution()
"""


def weights_after(program, out):
    return subprocess.check_output([sys.executable, "-c", program + TRAIN, out], cwd=ROOT)


@pytest.mark.regression
def test_the_weights_are_the_same_after_an_op_and_without_eager_execution(tmp_path):
    alone = weights_after("", tmp_path / "alone")
    assert weights_after(BUSY_CALLER, tmp_path / "busy") == alone
    assert weights_after(GRAPH_CALLER, tmp_path / "graph") == alone
