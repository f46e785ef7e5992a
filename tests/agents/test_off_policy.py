"""The right behaviour for each of the originals' faults, and the settings' refusals."""

import gymnasium
import numpy as np
import optree
import pytest
from agent_helpers import agent, assert_close, cue, env_shaped, named
from gymnasium import spaces
from scipy import stats

from rlrepro.agents.parts import sum_tree
from rlrepro.agents.parts.optimisers import gradient_of
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.system.arrays import NUMPY

BOUNDS = spaces.Box(np.float32([0, -10]), np.float32([4, -9]))
TWO = spaces.Discrete(2)
TINY = {"layers": [4], "batch_size": 4, "steps_per_iteration": 12}
NEVER = {"learning_starts": 10**6}


def counting(action_space, *, reward=1.0, ends_at=None, actions=None):
    """Shows the steps played. Its time limit is 4, and it adds what it is told to `actions`."""

    class Counting(gymnasium.Env):
        def __init__(self):
            self.observation_space, self.action_space = spaces.Box(0, 9, (1,)), action_space

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return np.zeros(1, np.float32), {}

        def step(self, action):
            self.steps += 1
            if actions is not None:
                actions.append(action.copy())
            return np.float32([self.steps]), reward, self.steps == ends_at, False, {}

    return EnvConfig(id=named(Counting), max_episode_steps=4)


def played(algorithm, env, **settings):
    """The first twelve transitions in the replay, with no learning."""
    with agent(algorithm, env, steps=10**7, **TINY | NEVER | settings) as learner:
        learner.step()
        return learner.train_state.collector.buffer.filled().rows


def noise(**settings):
    """[episode, step] of DDPG's first action, from an actor whose output is 0."""
    settings |= {"nb_rollout_steps": 12, "output_init_range": 1e-30}
    return played("ddpg", counting(BOUNDS), **settings).actions[:, 0].reshape(3, 4)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_time_limit_keeps_the_final_observation_and_its_bootstrap(terminal):
    rows = played("dqn", counting(TWO), time_limit_is_terminal=terminal)
    assert rows.inputs[:5, 0].tolist() == [0, 1, 2, 3, 0]
    assert rows.reached[:5, 0].tolist() == [1, 2, 3, 4, 1]
    assert rows.terminal[:5].tolist() == [False, False, False, terminal, False]


def test_the_failure_reward_is_not_given_at_the_time_limit():
    punished = {"terminal_reward": -100, "time_limit_is_terminal": True}
    assert played("dqn", counting(TWO), **punished).rewards[:4].tolist() == [1, 1, 1, 1]
    rewards = played("dqn", counting(TWO, ends_at=3), **punished).rewards
    assert rewards[:4].tolist() == [1, 1, -100, 1]


def test_noise_fades_by_a_true_fraction_of_the_episodes():
    assert_close(noise(noise_fade_episodes=4) / noise(), np.repeat([[1], [0.75], [0.5]], 4, 1))
    assert (np.abs(noise(noiseless_every=2)) > 1e-9).all(axis=1).tolist() == [False, True, False]


def test_ornstein_uhlenbeck_noise_is_pulled_back_and_starts_each_episode_at_0():
    normals = noise(noise_type="normal", noise_std=0.01) / 0.01
    expected, x = [], np.zeros(3)
    for step in range(4):
        x = x - 0.5 * 0.25 * x + 0.1 * 0.5 * max(0, 1 - step / 2) * normals[:, step]
        expected.append(x)
    ours = noise(noise_theta=0.5, noise_dt=0.25, noise_std=0.1, noise_fade_steps=2)
    assert_close(ours, np.transpose(expected))


def test_a_replay_smaller_than_a_batch_is_drawn_from_once_it_is_full():
    settings = TINY | {"buffer_size": 6, "batch_size": 99, "nb_rollout_steps": 4}
    with agent("ddpg", counting(BOUNDS), nb_train_steps=1, **settings) as ours:
        assert ours.step()["updates"] == 2  # after 8 steps and 12


def test_the_replay_holds_the_stacks_that_were_seen_when_a_lost_life_restarts_them():
    game = EnvConfig(id="breakout", preprocessing="area", restart_after_lost_life=True)
    settings = {"layers": [], "life_loss_is_terminal": True, "steps_per_iteration": 1, **NEVER}
    with agent("dqn", game, steps=10**7, buffer_size=200, **settings) as dqn:
        seen = []
        for _ in range(80):
            seen.append(dqn.train_state.collector.rollout.inputs[0])
            dqn.step()
        held = dqn.collector.replay.take(NUMPY, dqn.train_state.collector.buffer, np.arange(80))
    assert held.terminal[:-1].any()
    assert np.array_equal(held.inputs, seen)


def test_an_uncounted_warm_up_comes_before_step_0_and_before_the_metrics():
    settings = TINY | {"learning_starts": 24, "budget_counts_warm_up": False, "nb_rollout_steps": 4}
    with agent("ddpg", counting(BOUNDS), steps=20, nb_train_steps=1, **settings) as ours:
        assert (ours.step()["episode_lengths"], ours.steps) == ([4, 4, 4], 12)
        assert (ours.step()["updates"], ours.steps) == (2, 20)
        assert ours.train_state.collector.buffer.added == 44


def test_tests_come_on_time_and_leave_training_as_it_was():
    settings = TINY | {"nb_rollout_steps": 4, "nb_train_steps": 1, "noise_std": 5.0}
    env, rows = cue(BOUNDS), {}
    for every in (None, 20):
        with agent("ddpg", env, test_every=every, test_episodes=3, **settings) as ours:
            rows[every] = [ours.step() for _ in range(4)]
            policy = ours.policy()
    tests = [row.pop("test_returns") for row in rows[20]]
    assert rows[20] == rows[None]
    assert [test and len(test) for test in tests] == [None, 3, None, 3]
    without_noise = [policy.rollout(seed=seed)[0].sum() for seed in range(8)]
    assert all(np.isclose(score, without_noise).any() for score in tests[-1])


def test_ddpg_replays_raw_observations_and_learns_from_them_normalised():
    settings = TINY | {"norm_obs": True, "observation_range": (-1, 1), "nb_rollout_steps": 12}
    with agent("ddpg", counting(BOUNDS), **settings | NEVER) as ours:
        ours.step()
        replay, normaliser = ours.train_state.collector, ours.policy().spec.normaliser
        show = ours.collector.updater(lambda x, row: (x, row[0].inputs), ours.compiler)
        warm = replay._replace(buffer=replay.buffer._replace(added=10**6))
        _, shown = show(np.zeros(1), warm, np.arange(4)[None])
    assert replay.buffer.rows.inputs[:4, 0].tolist() == [0, 1, 2, 3]
    expected = [-1, -0.5 / 1.25**0.5, 0.5 / 1.25**0.5, 1]  # the mean is 1.5, the variance 1.25
    np.testing.assert_allclose(shown.ravel(), expected, atol=1e-4)
    assert_close(normaliser(np.arange(4)), shown.ravel())


@pytest.mark.parametrize(
    ("env", "settings", "clip"),
    [
        ("Pendulum-v1", {}, 5),
        (counting(BOUNDS), {}, None),
        (counting(BOUNDS), {"norm_obs": True}, 5),
        (counting(BOUNDS), {"observation_range": (-2, 2)}, 2),
    ],
    ids=["papers-task", "own-task", "in-deviations", "when-asked"],
)
def test_ddpg_clips_observations_unasked_only_where_its_source_did(env, settings, clip):
    with agent("ddpg", env, **settings) as ours:
        normaliser = ours.policy().spec.normaliser
    assert (normaliser and normaliser.clip) == clip


def test_targets_start_as_copies():
    with agent("ddpg", counting(BOUNDS), **TINY) as learner:
        for network in learner.train_state.learner:
            assert np.array_equal(network.target, network.theta)


def test_actions_are_clipped_and_stored_on_one_scale_whatever_the_bounds():
    sent = []
    loud = {"noise_type": "normal", "noise_std": 1.0, "nb_rollout_steps": 12}
    stored = played("ddpg", counting(BOUNDS, actions=sent), **loud).actions
    assert (stored.min(), stored.max()) == (-1, 1)
    assert_close(sent, [2, -9.5] + stored * [2, 0.5])


def test_ddpg_uses_its_gamma_and_stable_baselines_steps_both_networks_at_once():
    rng = np.random.default_rng(0)
    inputs, actions = rng.normal(size=(4, 1)).astype("f4"), rng.normal(size=(4, 2)).astype("f4")
    batch = Transitions(inputs, actions, np.ones(4, "f4"), inputs + 1, np.arange(4) == 3)
    with agent("ddpg", counting(BOUNDS), gamma=0.5, critic_lr=1.0, **TINY) as ours:

        @ours.compiler
        def run(learner, batch):
            (actor, critic), after = learner, ours.update(learner, (batch,))[0]
            following = ours.critic(
                critic.target, batch.reached, ours.actor(actor.target, batch.reached)
            )
            loss = ours.actor_loss(actor.theta, critic.theta, batch.inputs)
            return ours.targets(learner, batch), following, after, gradient_of(loss, actor.theta)

        targets, following, after, gradient = run(ours.train_state.learner, batch)
    np.testing.assert_allclose(targets, 1 + 0.5 * following * [1, 1, 1, 0], rtol=1e-6)
    assert np.abs(following).min() > 1e-5
    np.testing.assert_allclose(10 * after.actor.slots.velocity, gradient, rtol=1e-4, atol=1e-12)


def test_priorities_use_the_action_taken_honour_the_end_and_weigh_the_loss():
    settings = {"layers": [], "batch_size": 2, "gamma": 0.5, "loss": "mse", "learning_rate": 0}
    settings |= {"prioritized_replay": True, "prioritized_replay_alpha": 0.5}
    settings |= {"prioritized_replay_eps": 0.25, "prioritized_replay_beta0": 0.5}
    settings |= {
        "first_priority": "error",
        "learning_starts": 0,
        "exploration_schedule": "per_episode",
    }
    with agent("dqn", counting(TWO), **settings) as ours:
        theta = np.float32([0, 0, 1, 4])  # Q is [1, 4] everywhere
        learner = ours.train_state.learner._replace(theta=theta, target=theta)
        buffer, state = ours.collector.replay.empty(), np.zeros((1, 1), "f4")
        for action, reward, terminal in ((1, 0.25, True), (0, 14.75, False)):
            one = Transitions(
                state, np.int32([action]), np.float32([reward]), state, np.array([terminal])
            )
            buffer = ours.collector.replay.add(
                NUMPY, buffer, one, False, ours.first_priority(learner, one)
            )
        slots, shares = np.array([[0, 1]]), np.array([[0.0, 0.99]])
        # The errors are 0.25 - 4 and 14.75 + 0.5 * 4 - 1.
        assert_close(sum_tree.read(NUMPY, buffer.priorities, slots), [[2, 4]])
        replay = ours.train_state.collector._replace(buffer=buffer)
        _, _, tallies = ours.learn(learner, replay, shares)
        assert_close(tallies[0, 0, 2], (3.75**2 + 0.5**0.5 * 15.75**2) / 2)

        learner = learner._replace(theta=np.float32([0, 0, 8, 1]))
        learner, (_, buffer, *_), _ = ours.learn(learner, replay, shares)
        # Now 0.25 - 1, and 14.75 + 0.5 * 1 - 8: the online network picks the target's worse action.
        assert_close(sum_tree.read(NUMPY, buffer.priorities, slots), [[1, 7.5**0.5]])
        assert_close(learner.largest_priority, 7.5**0.5)

        _, shares = ours.draw(np.random.default_rng(0), 50)
        assert (np.sort(shares * 2).astype(int) == [0, 1]).all()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("mse_all_actions", [2**2 / 2, (0.5**2 + 2**2) / 2]), ("huber", [1.5, 1.5])],
)
def test_a_second_minibatch_learns_from_the_first_ones_targets(loss, expected):
    settings = {"layers": [], "batch_size": 2, "nminibatches": 2, "learning_rate": 0.5}
    state = np.zeros((2, 1), "f4")
    batch = Transitions(state, np.int32([0, 1]), np.float32([3, 2]), state, np.ones(2, bool))
    with agent("dqn", counting(TWO), steps=1000, loss=loss, **settings) as ours:
        # Q is [1, 4], and Adam's first step moves it to [1.5, 4].
        learner = ours.train_state.learner._replace(theta=np.float32([0, 0, 1, 4]))
        _, (tallies, _) = ours.compiler(ours.update)(learner, (batch, None))
    assert_close(tallies[:, 2], expected)


def test_dueling_towers_with_layer_norm_by_hand_and_their_snapshot_picks_the_best_q():
    settings = {"layers": [3], "value_layers": [5], "dueling": True, "layer_norm": True}
    with agent("dqn", env_shaped((2,), spaces.Discrete(4)), steps=10**4, **settings) as ours:
        rng, (acting, value) = np.random.default_rng(0), ours.q.parts
        theta = ours.train_state.learner.theta
        theta += rng.normal(0, 0.3, theta.shape)
        seen = rng.standard_normal((50, 2), "f4")
        q, policy = ours.q(theta, seen).numpy(), ours.policy()
    w = acting.unflatten(theta) | value.unflatten(theta[acting.num_params :])

    def tower(hidden, last):
        x = stats.zscore(seen @ w[f"{hidden}/w"] + w[f"{hidden}/b"], axis=1)
        x = np.maximum(x * w[f"{hidden}/gamma"] + w[f"{hidden}/beta"], 0)
        return x @ w[f"{last}/w"] + w[f"{last}/b"]

    a, v = tower("hidden0", "q"), tower("value0", "v")
    assert_close(q, v + a - a.mean(axis=1, keepdims=True))
    assert np.array_equal(policy.act(seen), q.argmax(axis=1))


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("dqn", cue(TWO), {"dueling": True, "value_layers": [4]}),
        (
            "dqn",
            EnvConfig(id="pong", preprocessing="area"),
            {"dueling": True, "value_layers": [4], "policy": "CnnPolicy", "layers": []},
        ),
        ("ddpg", cue(BOUNDS), {"nb_rollout_steps": 4, "nb_train_steps": 1}),
    ],
    ids=["towers", "towers-on-atari", "ddpg"],
)
def test_every_variable_of_a_normalised_network_is_trained(algorithm, env, settings):
    settings = TINY | {"layer_norm": True, "learning_starts": 0, "act_fun": "tanh"} | settings
    with agent(algorithm, env, steps=10**4, **settings) as ours:
        before = ours.state()["arrays"]
        ours.step()
        after = ours.state()["arrays"]
        name, parts = (
            ("theta", ours.q.parts) if algorithm == "dqn" else ("critic.theta", ours.critic.parts)
        )
    moved = after[f"learner.{name}"] - before[f"learner.{name}"]
    for part in parts:
        assert all(change.any() for change in part.unflatten(moved).values())
        moved = moved[part.num_params :]


def test_a_dqn_snapshot_acts_greedily():
    with agent("dqn", env_shaped((3,), spaces.Discrete(5)), steps=10**4, dueling=True) as ours:
        policy = ours.policy()
    seen = np.random.default_rng(0).normal(size=(200, 3))
    for sample in (False, True):
        assert np.array_equal(policy.act(seen, sample=sample), policy.outputs(seen).argmax(axis=1))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("linear", 0.8 - 0.7 * 12 / 100), ("per_episode", 0.8 - 3 * 0.1), ("per_batch", 0.8 * 0.9**3)],
)
def test_exploration_follows_its_schedule(schedule, expected):
    settings = {"exploration_initial_eps": 0.8, "exploration_final_eps": 0.1, "nminibatches": 2}
    settings |= {"exploration_schedule": schedule, "exploration_decay": 0.1, **TINY, **NEVER}
    with agent("dqn", counting(TWO), steps=10**7, exploration_fraction=1e-5, **settings) as ours:
        ours.step()
        learner, experience = ours.train_state
        learner = learner._replace(slots=learner.slots._replace(updates=6))
        assert ours.exploration_rate(learner, experience) == pytest.approx(expected)


def test_dqn_trains_after_each_episode_and_copies_its_target_on_time():
    settings = {"train_freq": "episode", "gradient_steps": 5, "learning_starts": 4, **TINY}
    settings |= {"target_network_update_freq": 18, "nminibatches": 2}
    with agent("dqn", counting(TWO, ends_at=3), steps=100, **settings) as ours:
        start = ours.policy().theta
        assert (ours.step()["updates"], ours.steps) == (2 * 5 * 2, 9)
        assert np.array_equal(ours.train_state.learner.target, start)
        ours.step()
        assert np.array_equal(ours.train_state.learner.target, ours.policy().theta)
        assert not np.array_equal(ours.policy().theta, start)


@pytest.mark.parametrize(
    ("algorithm", "actions", "settings"),
    [
        ("ddpg", BOUNDS, {**TINY, "nb_rollout_steps": 4, "nb_train_steps": 1}),
        ("dqn", TWO, {**TINY, "learning_starts": 0, "prioritized_replay": True, "loss": "mse"}),
        ("reinforce", TWO, {"net_arch": [4], "steps_per_iteration": 12}),
    ],
)
def test_an_overflowing_loss_reaches_nothing_and_is_reported(algorithm, actions, settings):
    with agent(algorithm, counting(actions, reward=3e38), steps=1000, **settings) as ours:
        before = ours.train_state.learner
        for _ in range(2):
            metrics = ours.step()
            assert (metrics["updates"], metrics["skipped_updates"] > 0) == (0, True)
        after = ours.train_state.learner
        if algorithm == "dqn":  # the errors themselves are finite
            after = after._replace(largest_priority=before.largest_priority)
        optree.tree_map(np.testing.assert_array_equal, after, before)
        assert all(np.isfinite(array).all() for array in ours.state()["arrays"].values())
        with pytest.raises(RunError, match="diverged"):
            ours.step()


def test_reinforce_adds_the_baselines_value_of_what_a_time_limit_cut_off():
    with agent("reinforce", counting(TWO), net_arch=[], gamma=0.5) as ours:
        theta = np.float32([0, 0, 0, 0, 2, 0])  # V is twice the steps played
        draws = optree.tree_map(lambda x: x[0], ours.draw(np.random.default_rng(0), 1))
        _, episode, _ = ours.collector.collect(theta, ours.collector.start(), draws)
        returns = ours.compiler(ours.targets)(theta, episode).returns
    assert returns[:, 0].tolist() == [2.375, 2.75, 3.5, 1 + 0.5 * 8]


@pytest.mark.parametrize(
    ("config", "changes", "words"),
    [
        ("ddpg/pendulum", {"env": "CartPole-v1"}, "ddpg needs continuous actions, but CartPole-v1"),
        ("ddpg/pendulum", {"env": counting(spaces.Box(0, np.inf)).id}, "needs bounded actions"),
        ("ddpg/pendulum", {"steps": 100}, "steps is 100, less than batch_size"),
        ("ddpg/pendulum", {"overrides": {"nb_rollout_steps": 181.99}}, "give a whole number"),
        ("ddpg/pendulum", {"overrides": {"layers": []}}, "layers is empty"),
        ("ddpg/pendulum", {"overrides": {"observation_range": [0, 5]}}, "observation_range is"),
        ("ddpg/pendulum", {"overrides": {"noise_dt": 10}}, "noise_theta × noise_dt is 1.5"),
        ("dqn/cartpole", {"env": "Pendulum-v1"}, "dqn needs Discrete actions"),
        ("dqn/cartpole-yrlu", {"overrides": {"value_layers": [8]}}, "set dueling to true"),
        ("dqn/cartpole", {"steps": 999}, "less than learning_starts"),
        ("dqn/cartpole", {"overrides": {"nminibatches": 3}}, "does not divide batch_size"),
        ("dqn/cartpole", {"overrides": {"policy": "CnnPolicy"}}, "needs images"),
        (
            "reinforce/cartpole",
            {"overrides": {"policy": "MlpLstmPolicy", "update_per": "step"}},
            "learns from whole episodes",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(config, changes, words):
    with pytest.raises(InputError, match=words):
        load_experiment(config, **changes)
