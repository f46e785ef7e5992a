"""What users stored with an earlier release still opens, whole."""

import json
import shutil

import numpy as np
import pytest

import rlrepro
from rlrepro.runs.folder.layout import RunFolder
from support import DATA

STORED = DATA / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_evaluates_and_resumes(name, tmp_path):
    folder = RunFolder(shutil.copytree(STORED / name, tmp_path / name))
    expected, rows = EXPECTED[name], folder.metrics()
    outputs = rlrepro.load_policy(folder.path).outputs([expected["observation"]])
    np.testing.assert_allclose(outputs[0], expected["outputs"], rtol=1e-4, atol=1e-7)
    played = rlrepro.evaluate(folder.path, episodes=1, max_steps=5)
    assert played.returns == pytest.approx(expected["five_steps"], rel=1e-3)
    if folder.clouds():
        assert rlrepro.evaluate(folder.path, generation=2, offspring=1).lengths[0] > 0

    resumed = rlrepro.resume(folder.path, iterations=3)
    assert folder.metrics()[:2] == rows
    assert resumed.steps == pytest.approx(expected["steps_after_a_third_iteration"], rel=0.2)
    assert list(folder.checkpoints()) == [2, 3]
