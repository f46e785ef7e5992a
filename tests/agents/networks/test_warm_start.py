import numpy as np
import pytest
from agent_helpers import agent, assert_close, cue
from gymnasium import spaces

import rlrepro
from rlrepro.core.algorithm import Start
from rlrepro.errors import InputError
from rlrepro.legacy.policies import read_start
from support import shared_file

TWO, BOX = spaces.Discrete(2), spaces.Box(-1, 1, (2,))
SEEN = np.random.default_rng(0).normal(size=(5, 2))


def policy_of(algorithm, actions, **settings):
    with agent(algorithm, cue(actions), seed=1, steps=10**4, **settings) as source:
        return source.policy()


@pytest.mark.parametrize(
    ("source", "algorithm", "actions"),
    [
        ("ppo", "ppo", BOX),
        ("ppo", "a2c", TWO),
        ("a2c", "a3c", TWO),
        ("ppo", "reinforce", BOX),
        ("ddpg", "ddpg", BOX),
        ("dqn", "dqn", TWO),
    ],
)
def test_an_agent_starts_as_the_policy_that_it_is_given(source, algorithm, actions):
    policy = policy_of(source, actions)
    with agent(algorithm, cue(actions), steps=10**4, init_from="x") as ours:
        assert not np.array_equal(ours.policy().theta, policy.theta)
        ours.start_from("init_from", Start("x", policy))
        assert np.array_equal(ours.policy().outputs(SEEN), policy.outputs(SEEN))
        copies = [x for name, x in ours.state()["arrays"].items() if name.endswith("target")]
    assert not copies or np.array_equal(copies[0], policy.theta)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"net_arch": [64, 32]}, r"pi_fc1/w has the shape \[64, 64\], but here .* \[64, 32\]"),
        ({"act_fun": "relu"}, "layer pi_fc0 has the activation 'tanh' in the file, but 'relu'"),
        ({"frame_stack": 3}, r"\[2, 64\], but here pi_fc0/w has \[6, 64\]"),
        ({"norm_obs": True}, "set it to false"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_by_layer(settings, words):
    with agent("ppo", cue(TWO), **settings) as ours, pytest.raises(InputError, match=words):
        ours.start_from("init_from", Start("x", policy_of("ppo", TWO)))


def test_the_normaliser_comes_along_and_is_still_there_after_a_resume(tmp_path):
    small = {"n_envs": 1, "net_arch": [], "steps_per_iteration": 20}
    options = {"env": cue(TWO).id, "iterations": 1, "workers": 1, "progress": False}
    rlrepro.train("a2c/cartpole", tmp_path / "a", overrides=small | {"norm_obs": True}, **options)
    first = rlrepro.load_policy(tmp_path / "a")
    small |= {"init_from": str(tmp_path / "a"), "learning_rate": 0}
    rlrepro.train("a2c/cartpole", tmp_path / "b", overrides=small, seed=5, **options)
    (tmp_path / "a").rename(tmp_path / "gone")
    rlrepro.resume(tmp_path / "b", iterations=2, workers=1, progress=False)
    assert first.spec.normaliser.mean.any()
    second = rlrepro.load_policy(tmp_path / "b" / "last.h5")
    assert np.array_equal(second.outputs(SEEN), first.outputs(SEEN))


@pytest.mark.parametrize(
    ("name", "algorithm", "env", "settings", "last_bias"),
    [
        ("ppo2/Acrobot-v1", "ppo", "Acrobot-v1", {"norm_obs": True, "norm_reward": True}, "vf/b"),
        ("ddpg/Pendulum-v0", "ddpg", "Pendulum-v1", {}, "qf/qf_output/b"),
    ],
)
def test_stable_baselines_files_bring_their_critic(name, algorithm, env, settings, last_bias):
    start = read_start(shared_file(f"golden/agents/trained/{name}.pkl"), env)
    with agent(algorithm, env, **settings) as ours:
        ours.start_from("init_from", start)
        policy, arrays = ours.policy(), ours.state()["arrays"]
    seen = np.random.default_rng(0).normal(size=(5, *policy.spec.observation_space.shape))
    assert_close(policy.outputs(seen), start.policy.outputs(seen))
    theta = arrays.get("learner.theta", arrays.get("learner.critic.theta"))
    assert theta[-1] == start.critic[last_bias][0] != 0
    if settings:
        assert arrays["collector.observed.count"] == start.critic["obs_rms/count"]
        assert (
            arrays["collector.stats.reward_scale.moments.variance"] == start.critic["ret_rms/var"]
        )
