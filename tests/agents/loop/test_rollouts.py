from contextlib import closing

import numpy as np
import pytest
from agent_helpers import Counter, agent, assert_close, named
from gymnasium.envs.classic_control import PendulumEnv

from rlrepro.agents.a2c import A2C, A2CSettings
from rlrepro.agents.loop.environments import Pulse
from rlrepro.agents.loop.settings import AgentSettings
from rlrepro.agents.loop.training_env import Task
from rlrepro.core.algorithm import Context
from rlrepro.errors import RunError
from rlrepro.gym_tf.envs import classic
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf

NOOP, DOWN = 0, 5


@pytest.mark.parametrize(
    ("algorithm", "ends_at", "settings", "expected"),
    [
        # V(s) = 10 s and γ = ½. An episode of 3 steps, then one step that is cut at V(1) (K3).
        ("a2c", None, {}, [5.5, 9, 16, 6]),
        ("a2c", None, {"time_limit_is_terminal": True}, [1.75, 1.5, 1, 6]),
        ("a2c", 3, {"terminal_reward": -8}, [-0.5, -3, -8, 6]),
        ("a3c", None, {"terminal_reward": -8, "n_workers": 1}, [5.5, 9, 16]),
    ],
    ids=["t1-bootstraps", "t1-as-upstream", "y8-failure", "y5-y8-time-limit"],
)
def test_returns_by_hand(algorithm, ends_at, settings, expected):
    env = named(lambda: Counter(ends_at))
    with agent(algorithm, env, limit=3, net_arch=[], n_steps=4, gamma=0.5, **settings) as learner:
        theta = np.float32([0, 0, 0, 0, 10, 0])
        draws = [rows[0] for rows in learner.draw(np.random.default_rng(0), 1)]
        _, segment, report = learner.play(theta, learner.initial_actor(), draws)
        returns = learner.returns(theta, segment).numpy()
    assert_close(returns[segment.steps.played], expected)
    assert (report.length[report.over], report.score[report.over]) == (3, 3)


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
    task = Task(settings, Context(env), describe(env), size=1)
    with closing(task.envs):
        now, steps = task.start(), []
        while not (steps and steps[-1].report.over[0]):
            now, step = task.step(now, np.int32(rng.choice([NOOP, DOWN], 1)), np.array([0]))
            steps.append(step._replace(reached=None))
    rewards = [step.reward[0] for step in steps]
    assert set(rewards) == {0, 1}
    assert sum(step.terminal[0] for step in steps) == 4  # Frostbite's lives
    assert steps[-1].report.score == 10 * sum(rewards)  # an ice floe pays 10
    assert steps[-1].report.length == len(steps)


def test_linear_schedules_are_stable_baselines():
    linear = {"lr_schedule": "linear", "learning_rate": 1.0, "n_envs": 2, "n_steps": 10}
    with agent("ppo", "CartPole-v1", steps=90, cliprange_schedule="linear", **linear) as ppo:
        assert_close(ppo.scheduled(20), [0.75, 0.15, 0.15])  # the second of four whole rollouts
    with agent("a2c", "CartPole-v1", steps=100, **linear) as a2c:
        assert_close(a2c.rate(tf.constant(20, tf.int64), np.ones((10, 2), bool)), 0.61)


def test_y0_progress_shows_within_an_iteration(monkeypatch):
    monkeypatch.setattr(Pulse, "seconds", 0)
    seen, mishaps = [], {4: ([0], np.nan)}  # ends the iteration before anything is compiled
    env = EnvConfig(id=named(lambda: Counter(mishap=mishaps.get)))
    context = Context(env, progress=lambda *report: seen.append(report))
    with closing(A2C(A2CSettings(steps_per_iteration=50), context)) as a2c, pytest.raises(RunError):
        a2c.step()
    assert seen == [("step", done, 50, done) for done in (1, 2, 3)]
