"""muupan's published A3C agent."""

import h5py
import numpy as np
import pytest
from scipy.signal import correlate

import rlrepro
from rlrepro.legacy.policies import read_start
from support import shared_file

AGENT = "golden/agents/trained/a3c/80000000_finish.h5"


def test_it_computes_what_its_channels_first_layers_do():
    path = shared_file(AGENT)
    seen = np.random.default_rng(0).random((4, 84, 84), np.float32)
    with h5py.File(path) as file:
        x = seen
        for layer, stride in (("0/0", 4), ("0/1", 2)):
            maps = [correlate(x, w, "valid")[0, ::stride, ::stride] for w in file[layer]["W"]]
            x = np.maximum(np.array(maps) + file[layer]["b"][:][:, None, None], 0)
        x = np.maximum(file["0/2/W"][:] @ x.ravel() + file["0/2/b"], 0)
        expected, value_kernel = file["1/0/W"][:] @ x + file["1/0/b"], file["2/0/W"][:]
    policy = rlrepro.load_policy(path, "breakout")
    outputs = policy.outputs(np.moveaxis(seen, 0, -1)[None])[0]
    np.testing.assert_allclose(outputs, expected, atol=1e-4 * np.abs(expected).max())
    assert (policy.spec.env.preprocessing, policy.spec.env.fire_at_start) == (
        "opencv_linear",
        False,
    )
    np.testing.assert_array_equal(read_start(path, "breakout").critic["vf/w"], value_kernel.T)


def test_another_chainer_model_is_refused(tmp_path, refusal):
    with h5py.File(tmp_path / "lstm.h5", "w") as file:
        file["0/0/W"] = file["3/lateral/W"] = np.zeros((2, 2))
    assert "feed-forward A3C" in refusal("evaluate", tmp_path / "lstm.h5", "--env", "breakout")


@pytest.mark.regression
def test_it_plays_breakout_as_well_as_published():
    result = rlrepro.evaluate(
        shared_file(AGENT), env="breakout", episodes=3, sample=True, max_steps=3000
    )
    assert np.median(result.returns) > 300  # published: 417.8, with a deviation of 21.6
