"""The agents on the native ops: against their plain twins, and on any number of threads."""

from contextlib import closing

import numpy as np
import pytest

from rlrepro.agents.collect.atari import AtariCollector
from rlrepro.agents.collect.rollouts import RolloutCollector
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

SMALL = {"cnn_extractor": "nips", "steps_per_iteration": 48, "env.max_episode_steps": 40}
OFF_POLICY = {"learning_starts": 16, "steps_per_iteration": 24, "buffer_size": 100}
CASES = {
    "ppo/atari": SMALL | {"n_envs": 3, "n_steps": 16, "noptepochs": 1},
    "a2c/atari-zoo": SMALL | {"n_envs": 3},
    "a3c/atari": SMALL | {"n_workers": 3},
    "a3c/atari-lstm": SMALL | {"n_workers": 3},
    "dqn/atari-zoo": SMALL | OFF_POLICY | {"batch_size": 16},
    "ddpg/mujoco-cleanrl": OFF_POLICY
    | {"env.id": "Hopper-v4", "batch_size": 64, "steps_per_iteration": 40},
}


def agent(config, workers=1, **overrides):
    experiment = load_experiment(config, overrides=CASES[config] | overrides)
    return closing(make_algorithm(experiment, Resources(workers=workers)))


def trained(config, workers, iterations=2, **overrides):
    with agent(config, workers, **overrides) as one:
        updates = sum(one.step()["updates"] for _ in range(iterations))
        assert updates > 0
        return one.policy().theta


@pytest.mark.parametrize(
    "config",
    [
        c if c[:3] in ("ppo", "ddp") else pytest.param(c, marks=pytest.mark.regression)
        for c in CASES
    ],
)
def test_the_weights_do_not_depend_on_the_workers(native, config):
    np.testing.assert_array_equal(trained(config, 3), trained(config, 1))


@pytest.mark.regression
@pytest.mark.parametrize("config", ["ppo/atari", "a3c/atari"])
def test_a_run_that_resumes_on_other_workers_keeps_its_bits(native, config):
    with agent(config, 2) as first, agent(config, 3) as second:
        first.step()
        second.restore(first.state())
        first.step()
        second.step()
        np.testing.assert_array_equal(first.policy().theta, second.policy().theta)


@pytest.mark.regression
@pytest.mark.parametrize("config", CASES)
def test_the_weights_move_as_on_the_portable_backend(native, monkeypatch, config):
    with agent(config) as untrained:
        assert untrained.compiler.threads == 1
        start = untrained.policy().theta
    ours = trained(config, 2) - start
    monkeypatch.setenv("RLREPRO_BACKEND", "portable")
    plain = trained(config, 1) - start
    assert np.linalg.norm(ours - plain) < 0.02 * np.linalg.norm(plain)


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("ppo/atari", {"n_steps": 48, "n_envs": 2, "time_limit_is_terminal": False}),
        pytest.param(
            "a3c/atari",
            {"n_steps": 48, "env.preprocessing": "bilinear", "life_loss_is_terminal": True},
            marks=pytest.mark.regression,
        ),
    ],
)
def test_a_native_rollout_is_the_stepwise_one(native, config, overrides):
    with agent(config, 2, **overrides) as one:
        fast, rng = one.collector, np.random.default_rng(0)
        assert isinstance(fast, AtariCollector)
        plain = RolloutCollector(one.env, one.network, one.compiler)
        theta, draws = one.network.initial_theta(rng), [x[0] for x in fast.draw(rng, 1)]
        results = []
        for collector in fast, plain:
            after, rollout, log = collector.collect(theta, collector.start(), draws)
            bootstrap = one.compiler(
                lambda theta, rollout, c=collector: c.bootstrap(c.network.variables(theta), rollout)
            )
            steps = rollout.steps
            inputs = steps.inputs / np.float32(255 if steps.inputs.dtype == np.uint8 else 1)
            exact = inputs, steps.actions, steps.ended, steps.played, steps.first & steps.played
            exact += *log, after.inputs, after.first, *after.stats[:2]
            results.append((exact, (steps.outputs, steps.values, *bootstrap(theta, rollout))))
    (exact, close), (plain_exact, plain_close) = results
    for ours, theirs in zip(exact, plain_exact, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    for ours, theirs in zip(close, plain_close, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert steps.ended.any()
    assert (
        not steps.played.all()
        if fast.stops
        else (steps.truncated.any() and not log.over[steps.ended].all())
    )


def test_turns_played_at_once_end_at_the_budget_as_turns_played_one_by_one(native, monkeypatch):
    def state_after_the_budget(workers):
        with agent("a3c/atari", workers, steps=73, **{"env.max_episode_steps": 12}) as one:
            while one.steps < 73:
                one.step()
            state = one.state()
        played = [batch["actions"].tobytes() for batch in state["environments"]]
        return state["clock"], played, {k: v.tobytes() for k, v in state["arrays"].items()}

    at_once = state_after_the_budget(3)
    monkeypatch.setattr("rlrepro.agents.collect.turns.Turns.schedule", lambda _, plain: plain)
    assert at_once == state_after_the_budget(1)
