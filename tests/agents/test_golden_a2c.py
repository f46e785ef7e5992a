import numpy as np
import pytest
from agent_helpers import (
    Recording,
    agent,
    assert_close,
    env_shaped,
    stable_baselines_name,
    time_major,
)
from gymnasium import spaces

from rlrepro.agents.a2c import AdvantageLearner
from rlrepro.agents.collect.rollouts import Rollout, Steps
from rlrepro.agents.parts.returns import discounted_returns
from rlrepro.runs.config.resolve import load_experiment


def shipped(config, **changes):
    return load_experiment(config).settings.model_dump() | changes


def one_worker_rollout(inputs, actions, rewards, ended, last_inputs, length):
    """Padded to `length`, as a rollout is that stops at an episode's end."""
    count = len(inputs)
    last = np.arange(count) == count - 1
    rows = inputs, np.zeros(count, bool), actions, rewards, last & ended, np.ones(count, bool)
    padded = (np.concatenate([x, np.zeros_like(x[: length - count])])[:, None] for x in rows)
    return Rollout(Steps(*padded), {}, last_inputs[None], {})


@pytest.mark.parametrize(
    ("name", "actions"), [("discrete", spaces.Discrete(3)), ("continuous", spaces.Box(-1, 1, (2,)))]
)
def test_three_updates_match_stable_baselines(name, actions):
    golden = Recording(f"sb_a2c_{name}")
    keys = "obs", "actions", "rewards", "dones", "old_values", "returns"
    inputs, taken, rewards, dones, values, returns = (
        time_major(golden[f"batch/{key}"], 4) for key in keys
    )
    ended, played = dones.astype(bool), np.ones((5, 4), bool)
    steps = Steps(inputs, ~played, taken, rewards, ended, played, values=values)
    rollout = Rollout(steps, {}, None, {})
    settings = {"net_arch": [{"pi": [16, 12], "vf": [16, 12]}], "n_envs": 4}

    with agent("a2c", env_shaped((5,), actions), **settings) as a2c:
        layout = stable_baselines_name, a2c.network.actor, a2c.network.critic

        @a2c.compiler
        def update(theta, slots, rollout, last_values):
            ours = discounted_returns(*rollout.steps[3:5], last_values, a2c.settings.gamma)
            gradient = a2c.gradient(theta, rollout, ours, "both")
            return *a2c.apply(theta, slots, gradient, golden["hp/lr"]), gradient, ours

        theta = golden.theta("init", *layout)
        slots = a2c.optimiser.initial(len(theta))
        for step in (1, 2, 3):
            theta, slots, tally, gradient, ours = update(
                theta, slots, rollout, golden["batch/last_values"]
            )
            keys = "policy", "value", "entropy", "grad_norm", "total"
            assert_close([*tally[2:], gradient.loss], [golden[f"loss/{k}"][step - 1] for k in keys])
            if step != 2:
                golden.check_weights(f"step{step}", theta, *layout)
            if step == 1:
                assert_close(ours, returns)
                golden.check_gradient("grad1", gradient.vector, *layout)


@pytest.mark.parametrize("piece_steps", [16, 5], ids=["at-once", "in-pieces"])
def test_three_updates_match_what_deep_rl_keras_meant(piece_steps, monkeypatch):
    """Not what it did: it broadcast its value errors, and summed its policy loss N times."""
    monkeypatch.setattr("rlrepro.agents.a2c.PIECE_STEPS", piece_steps)
    golden = Recording("drk_a2c")
    layers = "shared_fc0", "shared_fc1", "pi_fc0", "pi", "vf_fc0", "vf"
    inputs, actions, rewards = (golden[f"batch/{key}"] for key in ("obs", "actions", "rewards"))
    rollout = one_worker_rollout(inputs, actions, rewards, True, inputs[0], length=16)

    def rename(layer, part):
        return f"dense_{layers.index(layer) + 1}/{'kernel' if part == 'w' else 'bias'}"

    with agent("a2c", env_shaped((4,), spaces.Discrete(3)), **shipped("a2c/cartpole-drk")) as a2c:
        layout = rename, a2c.network.actor, a2c.network.critic

        @a2c.compiler
        def update(theta, slots, rollout):
            returns = a2c.returns(theta, rollout)
            actor = a2c.gradient(theta, rollout, returns, "actor")
            learner, tallies = a2c.learn(AdvantageLearner(theta, slots), rollout, 0)
            return *learner, tallies, returns, actor

        theta = golden.theta("init", *layout)
        slots = a2c.train_state.learner.slots
        for step in (1, 2, 3):
            theta, slots, tallies, returns, actor = update(theta, slots, rollout)
            assert_close(actor.loss, golden["intended/loss/actor"][step - 1])
            assert_close(tallies[1, 3], golden["intended/loss/critic"][step - 1])
            if step != 2:
                golden.check_weights(f"intended/step{step}", theta, *layout)
            if step == 1:
                assert_close(returns[:12, 0], golden["intended/out/returns"])
                golden.check_gradient("intended/actor_grad1", actor.vector, *layout)
        assert np.abs(theta - golden.theta("upstream/step3", *layout)).max() > 1e-4


def test_three_rollouts_match_yrlus_a3c():
    golden = Recording("yrlu_a3c")
    layers = {"shared_fc0": "fc1", "shared_fc1": "fc2", "pi": "policy", "vf": "value"}
    settings = shipped("a3c/cartpole-yrlu", net_arch=[16, 12], n_workers=1)

    def rename(layer, part):
        return f"global/{layers[layer]}/{'W' if part == 'w' else 'b'}"

    with agent("a3c", env_shaped((4,), spaces.Discrete(3)), **settings) as a3c:
        layout = rename, a3c.network.actor, a3c.network.critic

        @a3c.compiler
        def update(shared, own, rollout):
            gradient = a3c.local_gradient(shared.theta, rollout)
            received = a3c.receive(shared, own, (gradient, rollout.steps.played), 0)
            return *received, gradient, a3c.returns(shared.theta, rollout)

        shared = AdvantageLearner(golden.theta("init", *layout), None)
        own = (a3c.optimiser.initial(len(shared.theta)),)
        for step in (1, 2, 3):
            keys = "obs", "actions", "rewards", "done", "last_obs"
            batch = [golden[f"batch{step}/{key}"] for key in keys]
            rollout, count = one_worker_rollout(*batch, length=5), len(batch[0])
            shared, (_, own), tally, gradient, returns = update(shared, own, rollout)
            assert_close(returns[:count, 0], golden[f"batch{step}/returns"])
            ours = tally[2], 0.5 * tally[3], -count * tally[4], gradient.loss
            keys = "policy", "value", "neg_entropy", "total"
            assert_close(ours, [golden[f"loss/{key}"][step - 1] for key in keys])
            if step != 2:
                golden.check_weights(f"step{step}", shared.theta, *layout)
            if step == 1:
                golden.check_gradient("grad1", gradient.vector, *layout)
