"""The batched contract, held by the in-graph and the hosted environments alike."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

from rlrepro.gym_tf.batched import begin, make_batched, step_and_reset
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.arrays import GRAPH, tree_map
from rlrepro.system.runtime import tf

SIZE, LIMIT = 3, 12
ALL = np.arange(SIZE, dtype=np.int32)
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def random_actions(space, count, rng):
    if space.kind == "box":
        return rng.uniform(-1, 1, (count, *space.shape)).astype(np.float32)
    return rng.integers(space.choices[0], size=count, dtype=np.int32)


@pytest.mark.parametrize(
    ("name", "workers"),
    [
        ("CartPole-v1", 1),
        ("Pendulum-v1", 1),
        ("Acrobot-v1", 1),
        ("MountainCar-v0", 1),
        ("MountainCarContinuous-v0", 1),
        ("FrozenLake-v1", 1),
        ("odd_envs:Drift-v0", 2),
    ],
)
def test_a_batch_plays_on_as_gymnasium_does_from_the_same_seeds(name, workers):
    rng = np.random.default_rng(0)
    twins = [gymnasium.make(name, LIMIT, disable_env_checker=True) for _ in ALL]
    with closing(make_batched(EnvConfig(id=name, max_episode_steps=LIMIT), SIZE, workers)) as env:

        def step(state, actions, seeds):
            return step_and_reset(env, state, actions, env.starts(seeds))

        step, endings = tf.function(step, autograph=False) if env.xp is GRAPH else step, 0
        state, observation = begin(env, env.starts(ALL))
        expected = [twin.reset(seed=seed)[0] for seed, twin in enumerate(twins)]
        for _ in range(30):
            np.testing.assert_allclose(observation, expected, atol=1e-4)
            actions, seeds = random_actions(env.info.action, SIZE, rng), rng.integers(2**40, size=3)
            state, (*transition, reached, observation, _) = step(state, actions, seeds)
            theirs = [twin.step(a.copy())[:4] for twin, a in zip(twins, actions, strict=True)]
            for column, ours in enumerate((reached, *transition)):
                np.testing.assert_allclose(ours, [row[column] for row in theirs], atol=1e-4)
            expected = [row[0] for row in theirs]
            for slot in np.flatnonzero(transition[1] | transition[2]):
                expected[slot], endings = twins[slot].reset(seed=int(seeds[slot]))[0], endings + 1
    assert endings >= 6


@pytest.mark.parametrize("name", ["Pendulum-v1", "odd_envs:Drift"])
def test_any_rows_of_a_state_are_a_state(name):
    whole, part = (make_batched(EnvConfig(id=name), SIZE) for _ in range(2))
    actions, rows = random_actions(whole.info.action, SIZE, np.random.default_rng(0)), [2, 0]
    state, _ = whole.step(begin(whole, whole.starts(ALL))[0], actions)
    some = tree_map(lambda x: x[rows], begin(part, part.starts(ALL))[0])
    some, _ = part.step(some, actions[rows])
    expected = np.take(whole.observation(state), rows, axis=0)
    np.testing.assert_allclose(part.observation(some), expected, atol=1e-6)
    np.testing.assert_allclose(part.final_state(some), expected, atol=1e-6)


def test_a_lost_life_is_reported_and_the_last_one_ends_the_game():
    with closing(make_batched(EnvConfig(id="breakout"), 1)) as env:
        state, _ = begin(env, seeds := np.array([0]))
        lost = 0
        for _ in range(1000):
            state, step = step_and_reset(env, state, np.array([1]), seeds)
            lost += step.life_lost[0]
            if step.terminated[0]:
                break
        assert (lost, step.life_lost[0]) == (4, False)


@pytest.mark.parametrize("name", ["odd_envs:Drift", "Hopper-v4", "LunarLander-v3"])
def test_a_restored_state_goes_on_bit_for_bit_at_another_worker_count(name):
    if extra := {"Hopper-v4": "mujoco", "LunarLander-v3": "Box2D"}.get(name):
        pytest.importorskip(extra)
    config, rng, started = EnvConfig(id=name), np.random.default_rng(0), ALL[:2]
    with (
        closing(make_batched(config, SIZE, workers=1)) as first,
        closing(make_batched(config, SIZE, workers=2)) as second,
    ):
        for seed in (0, 5):  # the second episodes must not depend on the first
            first.reset(started, np.array([seed, seed + 1]))
            for slots in (started, started, started[1:]):
                first.step(slots, random_actions(first.info.action, len(slots), rng))
        second.restore(first.state())
        for _ in range(3):
            actions = random_actions(first.info.action, 2, rng)
            np.testing.assert_array_equal(
                *(env.step(started, actions)[1] for env in (first, second))
            )
        np.testing.assert_equal(first.state(), second.state())


def test_an_unseeded_environment_starts_again_and_says_so(caplog):
    first, second = (GymnasiumPool(EnvConfig(id="odd_envs:Unseeded"), SIZE) for _ in range(2))
    first.reset(ALL, ALL)
    first.step(ALL[:2], np.zeros((2, 2)))
    second.restore(first.state())
    assert "did not repeat 2 half-played episodes" in caplog.text
    assert second.state()["lengths"].tolist() == [0, 0, 0]
