"""The agents in examples/, which use only public names."""

import shutil
import sys

import numpy as np
import pytest
from agent_helpers import agent, assert_close

import rlrepro
from support import ROOT

pytestmark = pytest.mark.slow

EXAMPLES = ("td3", "dual_clip", "policy_gradient")
QUIET = {"workers": 1, "progress": False}


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    for name in EXAMPLES:
        for file in (ROOT / "examples").glob(f"{name}*"):
            shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in EXAMPLES:
        sys.modules.pop(name, None)


def test_td3_learns_pendulum_and_resumes_to_the_same_bits():
    rlrepro.train("td3.toml", "whole", **QUIET)
    logged = rlrepro.load_metrics("whole")
    assert logged["score"][0] < -1000
    assert rlrepro.evaluate("whole", episodes=10).mean > -300

    rlrepro.train("td3.toml", "parts", iterations=3, **QUIET)
    rlrepro.resume("parts", iterations=5, trust="td3", **QUIET)
    hashes = list(rlrepro.load_metrics("parts")["weights_hash"])
    assert hashes == list(logged["weights_hash"][:5])
    assert len(set(hashes[1:])) == 4


@pytest.mark.regression
def test_td3_is_judged_against_our_ddpg():
    rlrepro.train("td3-ddpg.toml", "ddpg", **QUIET)
    verification = rlrepro.verify("td3.toml", against="ddpg", seeds=3, out="td3", workers=1)
    print(verification)
    assert verification, verification


def test_dual_clip_floors_bad_actions_and_trains_on_ppos_config():
    changed = {"dual_clip": 1.01, "steps_per_iteration": 256}
    call = {"algo": "dual_clip:DualClipPPO", "iterations": 1, "overrides": changed}
    rlrepro.train("ppo/cartpole-quick", "dual", **call, **QUIET)
    assert rlrepro.load_metrics("dual")["updates"][0]
    with agent("dual_clip:DualClipPPO", "CartPole-v1") as ours:
        ratios, advantages = np.float32([5, 2, 5]), np.float32([-1, -1, 1])
        assert_close(ours.surrogate(ratios, advantages, 0.2), [-3, -2, 1.2])


def test_the_policy_gradient_learns_cartpole():
    rlrepro.train("policy_gradient.toml", "plain", **QUIET)
    scores = rlrepro.load_metrics("plain")["score"]
    assert scores[0] < 40
    assert max(scores) > 100


def test_a_users_gradient_does_not_run_through_the_actions_that_were_played():
    """It would cancel: the probability of a Gaussian's own draw does not depend on its mean."""
    rlrepro.train("policy_gradient.toml", "box", env="Pendulum-v1", iterations=1, **QUIET)
    with agent("policy_gradient:PolicyGradient", "Pendulum-v1") as untrained:
        start = untrained.policy().theta
    assert np.median(np.abs(rlrepro.load_policy("box/last.h5").theta - start)) > 1e-4
