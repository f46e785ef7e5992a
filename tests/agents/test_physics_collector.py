"""MuJoCo's rollouts as one op, against the plain collector."""

import numpy as np
import optree
import pytest
from agent_helpers import agent

from rlrepro.agents.collect.physics import PhysicsCollector
from rlrepro.agents.collect.rollouts import RolloutCollector

pytestmark = pytest.mark.usefixtures("native")

SMALL = {"n_envs": 3, "n_steps": 32, "noptepochs": 1, "steps_per_iteration": 96}


@pytest.mark.parametrize(
    "settings",
    [
        {"norm_obs": True, "norm_reward": True, "time_limit_is_terminal": False},
        {"norm_obs": True, "norm_obs_counts_ends": True, "clip_obs": 1.0},
        {"time_limit_is_terminal": True, "net_arch": [32, {"pi": [16]}], "act_fun": "relu"},
    ],
)
def test_two_rollouts_are_those_of_the_plain_collector(settings):
    """Episodes are short, since the networks' last bits differ, and a fall magnifies that."""
    with agent("ppo", "InvertedPendulum-v4", limit=7, **SMALL, **settings) as ppo:
        assert type(ppo.collector) is PhysicsCollector
        rng, found = np.random.default_rng(0), []
        theta = rng.normal(0, 0.2, len(ppo.train_state.learner.theta)).astype(np.float32)
        draws = ppo.collector.draw(rng, 2)
        for collector in PhysicsCollector, RolloutCollector:
            now, rollouts = ppo.collector.start(), []
            for draw in zip(*draws, strict=True):
                now, *rest = collector.collect(ppo.collector, theta, now, draw)
                rollouts.append((now, *rest))
            found.append(optree.tree_flatten(rollouts))
    (ours, structure), (plain, expected_structure) = found
    assert structure == expected_structure
    for array, expected in zip(ours, plain, strict=True):
        np.testing.assert_allclose(array, expected, rtol=1e-4, atol=1e-4, strict=True)
    log = rollouts[0][2]
    assert {7} < set(log.length[log.over].tolist())  # some were cut, and some fell


def test_weights_are_the_same_on_any_workers_and_instructions_and_across_a_stop(monkeypatch):
    settings = SMALL | {"norm_obs": True}
    with agent("ppo", "Hopper-v4", **settings) as unbroken:
        unbroken.step()
        saved = unbroken.state()
        assert saved["environments"][0]["lengths"].any()
        unbroken.step()
        expected = unbroken.policy().theta
    monkeypatch.setenv("RLREPRO_INSTRUCTIONS", "generic")
    with agent("ppo", "Hopper-v4", workers=2, **settings) as resumed:
        resumed.restore(saved)
        resumed.step()
        np.testing.assert_array_equal(resumed.policy().theta, expected)


@pytest.mark.parametrize(
    "settings", [{"frame_stack": 2}, {"policy": "MlpLstmPolicy"}, {"variance": "softplus"}]
)
def test_other_policies_act_a_step_at_a_time(settings):
    with agent("a2c", "Hopper-v4", **settings) as a2c:
        assert type(a2c.collector) is RolloutCollector
