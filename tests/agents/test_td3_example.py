"""examples/td3.py, which uses only public names."""

import shutil
import sys

import pytest

import rlrepro
from support import ROOT

QUIET = {"workers": 1, "progress": False}


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    for file in (ROOT / "examples").glob("td3*"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("td3", None)


def test_it_learns_pendulum_and_resumes_to_the_same_bits():
    whole = rlrepro.train("td3.toml", "whole", **QUIET)
    scores = rlrepro.load_metrics("whole")["score"]
    assert scores[0] < -1000
    assert rlrepro.evaluate("whole", episodes=10).mean > -300

    rlrepro.train("td3.toml", "parts", iterations=3, **QUIET)
    resumed = rlrepro.resume("parts", steps=whole.steps, trust="td3", **QUIET)
    assert resumed.weights_sha256 == whole.weights_sha256


@pytest.mark.regression
def test_it_is_judged_against_our_ddpg():
    rlrepro.train("td3-ddpg.toml", "ddpg", **QUIET)
    verification = rlrepro.verify("td3.toml", against="ddpg", seeds=3, out="td3", workers=1)
    print(verification)
    assert verification, verification
