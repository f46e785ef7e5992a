"""The TensorFlow 1 example, in a process of its own, since it turns eager mode off for good."""

import json
import subprocess
import sys

import pytest

import rlrepro
from support import ROOT, shared_file

pytestmark = pytest.mark.slow


def run_example(folder, *flags):
    command = [sys.executable, ROOT / "examples" / "classic_tensorflow.py", *map(str, flags)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "backend", ["native", pytest.param("portable", marks=pytest.mark.regression)]
)
def test_a_population_plays_to_its_frame_limit(native, backend, monkeypatch, tmp_path):
    monkeypatch.setenv("RLREPRO_BACKEND", backend)
    assert run_example(tmp_path, "--slots", 3, "--max-frames", 42)["lengths"] == [11, 11, 11]


@pytest.mark.regression
def test_the_published_genome_gets_the_scores_that_evaluate_gives(native, tmp_path):
    genome = shared_file("golden/neuroevolution/gpu_trained_frostbite.json")
    expected = rlrepro.evaluate(genome, episodes=2)
    assert min(expected.returns) > 1000
    played = run_example(tmp_path, "--genome", genome, "--slots", 2)
    assert played == {"returns": expected.returns, "lengths": expected.lengths}
