from contextlib import closing

import numpy as np
import pytest
from agent_helpers import Counter, agent, assert_close, named
from gymnasium import wrappers
from gymnasium.envs.classic_control import PendulumEnv

from rlrepro.agents.a2c import A2C, A2CSettings
from rlrepro.agents.collect.environments import TrainingEnv
from rlrepro.agents.collect.metrics import StepProgress
from rlrepro.agents.ppo import Coefficients, Samples
from rlrepro.agents.settings import AgentSettings, NormalisationSettings
from rlrepro.core.algorithm import Context
from rlrepro.errors import RunError
from rlrepro.gym_tf.envs import classic
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.arrays import NUMPY, tree_map
from rlrepro.system.runtime import tf

NOOP, DOWN = 0, 5


@pytest.mark.parametrize(
    ("algorithm", "ends_at", "settings", "expected"),
    [
        # V(s) = 10 s and γ = ½. An episode of 3 steps, then one step that is cut at V(1).
        ("a2c", None, {}, [5.5, 9, 16, 6]),
        ("a2c", None, {"time_limit_is_terminal": True}, [1.75, 1.5, 1, 6]),
        ("a2c", 3, {"terminal_reward": -8}, [-0.5, -3, -8, 6]),
        ("a3c", None, {"terminal_reward": -8, "n_workers": 1}, [5.5, 9, 16]),
    ],
    ids=["bootstraps", "as-upstream", "failure", "time-limit-is-no-failure"],
)
def test_returns_by_hand(algorithm, ends_at, settings, expected):
    env = named(lambda: Counter(ends_at))
    with agent(algorithm, env, limit=3, net_arch=[], n_steps=4, gamma=0.5, **settings) as learner:
        theta = np.float32([0, 0, 0, 0, 10, 0])
        draws = [rows[0] for rows in learner.draw(np.random.default_rng(0), 1)]
        _, rollout, log = learner.collector.collect(theta, learner.collector.start(), draws)
        returns = learner.returns(theta, rollout).numpy()
    assert_close(returns[rollout.steps.played], expected)
    assert (log.length[log.over], log.score[log.over]) == (3, 3)


def test_the_compiled_iteration_equals_the_same_steps_beside_gymnasium(monkeypatch):
    class FromOneStart(PendulumEnv):
        def reset(self, *, seed=None, options=None):
            self.state = np.array([2.0, 0.5])
            return self._get_obs(), {}

    monkeypatch.setattr(classic.Pendulum, "initial_state", lambda _, u: 0 * u + [2.0, 0.5])
    settings = {"n_envs": 3, "norm_obs": True, "norm_reward": True, "frame_stack": 2}
    results = []
    for env in ("Pendulum-v1", named(FromOneStart)):
        with agent("a2c", env, limit=12, steps_per_iteration=120, **settings) as a2c:
            start = a2c.policy().theta
            metrics, policy = a2c.step(), a2c.policy()
        assert np.abs(policy.theta - start).max() > 1e-4
        normaliser = policy.spec.normaliser
        results.append([policy.theta, normaliser.mean, normaliser.std, metrics["episode_returns"]])
    assert len(results[0][-1]) == 9
    for compiled, stepped in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, stepped, rtol=1e-4, atol=1e-6)


def test_on_atari_the_learner_sees_lives_and_signs_and_the_score_is_the_whole_raw_game():
    env, rng = EnvConfig(id="frostbite"), np.random.default_rng(0)
    settings = AgentSettings(life_loss_is_terminal=True, clip_rewards_to_sign=True)
    with closing(TrainingEnv(settings, Context(env), describe(env), lambda steps: None)) as game:
        now, log, rewards, terminals = game.start(), None, [], 0
        while not (log and log.over[0]):
            action = np.int32(rng.choice([NOOP, DOWN], 1))
            now, step, _ = game.step(now, action, np.array([0]), with_reached=False)
            stats, (reward, log) = game.account(NUMPY, now.stats, step)
            now, terminals = now._replace(stats=stats), terminals + step.terminal[0]
            rewards.append(reward[0])
    assert set(rewards) == {0, 1}
    assert terminals == 4  # Frostbite's lives
    assert log.score == 10 * sum(rewards)  # an ice floe pays 10
    assert log.length == len(rewards)


@pytest.mark.parametrize("ends_at", [3, None], ids=["terminated", "truncated"])
def test_cleanrls_normalisation_is_that_of_gymnasiums_wrappers(ends_at):
    env = EnvConfig(id=named(lambda: Counter(ends_at)), max_episode_steps=4)
    details = {"norm_obs_counts_ends": True, "norm_reward_restart": "at_termination"}
    settings = NormalisationSettings(norm_obs=True, norm_reward=True, clip_reward=1e9, **details)
    theirs = wrappers.TimeLimit(Counter(ends_at), 4)
    theirs = wrappers.NormalizeReward(wrappers.NormalizeObservation(theirs))
    with closing(TrainingEnv(settings, Context(env), describe(env), lambda steps: None)) as ours:
        now, (seen, _) = ours.start(), theirs.reset()
        for _ in range(10):
            assert_close(now.inputs[0], seen)
            now, step, _ = ours.step(now, np.int32([0]), np.array([0]), with_reached=False)
            stats, (reward, _) = ours.account(NUMPY, now.stats, step)
            now = now._replace(stats=stats)
            seen, expected, terminated, truncated, _ = theirs.step(0)
            assert_close(reward[0], expected)
            if terminated or truncated:
                seen, _ = theirs.reset()


def test_a_blank_history_stacks_frames_as_they_were_standardised_and_starts_with_zeros():
    env = EnvConfig(id=named(Counter), max_episode_steps=2, rescale=False)
    settings = NormalisationSettings(norm_obs=True, frame_stack=2, blank_history=True)
    with closing(TrainingEnv(settings, Context(env), describe(env), lambda steps: None)) as ours:
        now, seen, reached = ours.start(), [], []
        for _ in range(3):
            now, _, left = ours.step(now, np.int32([0]), np.array([0]), with_reached=True)
            seen.append(now.inputs.ravel())
            reached.append(left.ravel())
    # The statistics count 1, then 0 after the reset, then 1. The cut episode had reached 2.
    np.testing.assert_allclose(seen, [[0, 0], [0, -1], [-1, 0.5**0.5]], atol=0.01)
    np.testing.assert_allclose(reached[1], [0, 3], atol=0.01)


def test_a_blank_history_trains_in_the_graph_and_its_snapshot_stacks_alike():
    settings = {"frame_stack": 2, "blank_history": True, "norm_obs": True}
    with agent("a2c", "CartPole-v1", steps_per_iteration=40, **settings) as a2c:
        assert a2c.step()["updates"] == 8
        spec = a2c.policy().spec
    assert (spec.blank_history, spec.normaliser.mean.shape) == (True, (4,))


def test_in_the_graph_too_the_statistics_count_each_episodes_last_observation():
    settings = {"n_envs": 2, "steps_per_iteration": 256, "norm_obs_counts_ends": True}
    with agent("ppo", "CartPole-v1", norm_obs=True, **settings) as ppo:
        episodes = len(ppo.step()["episode_returns"])
        assert episodes > 2
        assert round(float(ppo.train_state.collector.observed.count)) == 2 + ppo.steps + episodes


@pytest.mark.parametrize(("unbiased", "deviation"), [(False, 1), (True, 2**0.5)])
def test_the_advantages_deviation_may_divide_by_one_fewer(unbiased, deviation):
    with agent("ppo", named(Counter), net_arch=[], unbiased_advantage_std=unbiased) as ppo:
        # Advantages of ±1, of which the first has a ratio of 2 and the second of 1.
        zeros, old = np.zeros((1, 2), "f4"), np.log(np.float32([[4, 2]]))
        batch = Samples(
            zeros[..., None], zeros > 0, zeros.astype("i4"), old, zeros, np.float32([[1, -1]])
        )
        _, (policy_loss, *_) = ppo.loss(np.zeros(6, "f4"), batch, {}, Coefficients(0, 10.0, None))
    assert_close(policy_loss, -(2 - 1) / 2 / deviation)


def test_advantages_may_be_standardised_over_the_rollout_and_not_in_each_minibatch():
    settings = {"n_steps": 2, "nminibatches": 2, "gamma": 1, "lam": 1, "net_arch": []}
    with agent("ppo", named(Counter), standardise_advantages="rollout", **settings) as ppo:
        theta = np.zeros(6, "f4")  # V is 0, so the advantages are 2 and 1
        draws = [rows[0] for rows in ppo.collector.draw(np.random.default_rng(0), 1)]
        _, rollout, _ = ppo.collector.collect(theta, ppo.collector.start(), draws)
        samples = ppo.targets(theta, rollout)
        first = tree_map(lambda column: column[:, :1], samples)
        _, (policy_loss, *_) = ppo.loss(theta, first, {}, Coefficients(0, 0.2, None))
    assert_close(samples.advantages, [[1, -1]])
    assert_close(policy_loss, -1)


def test_linear_schedules_are_stable_baselines():
    linear = {"lr_schedule": "linear", "learning_rate": 1.0, "n_envs": 2, "n_steps": 10}
    with agent("ppo", "CartPole-v1", steps=90, cliprange_schedule="linear", **linear) as ppo:
        assert_close(ppo.scheduled(20)[:3], [0.75, 0.15, 0.15])  # the second of four whole rollouts
    with agent("a2c", "CartPole-v1", steps=100, **linear) as a2c:
        assert_close(a2c.rate(tf.constant(20, tf.int64), np.ones((10, 2), bool)), 0.61)


def test_progress_shows_within_an_iteration(monkeypatch):
    monkeypatch.setattr(StepProgress, "seconds", 0)
    seen, mishaps = [], {4: ([0], np.nan)}  # ends the iteration before anything is compiled
    env = EnvConfig(id=named(lambda: Counter(mishap=mishaps.get)))
    context = Context(env, progress=lambda *report: seen.append(report))
    with closing(A2C(A2CSettings(steps_per_iteration=50), context)) as a2c, pytest.raises(RunError):
        a2c.step()
    assert seen == [("step", done, 50, done) for done in (1, 2, 3)]
