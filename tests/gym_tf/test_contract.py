"""The batched contract, held by the in-graph and the hosted environments alike."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

from rlrepro.errors import RunError
from rlrepro.gym_tf.host.hosted import own_errors
from rlrepro.gym_tf.host.pool import GymnasiumPool
from rlrepro.gym_tf.make import make_batched
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf

SIZE, LIMIT = 3, 12
ALL = np.arange(SIZE, dtype=np.int32)
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def stepper(env):
    """One graph for any subset."""
    space = env.info.action
    actions = tf.TensorSpec([None, *space.shape], "float32" if space.kind == "box" else "int32")

    def step(slots, actions):
        return *env.step(slots, actions), env.observation(slots), env.final_state(slots)

    signature = [tf.TensorSpec([None], tf.int32), actions]
    return tf.function(step, input_signature=signature, autograph=False)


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
def test_any_subset_of_slots_plays_as_gymnasium_does_from_the_same_seeds(name, workers):
    rng = np.random.default_rng(0)
    twins = [gymnasium.make(name, LIMIT, disable_env_checker=True) for _ in ALL]
    with closing(make_batched(EnvConfig(id=name, max_episode_steps=LIMIT), SIZE, workers)) as env:
        step, ended, endings = stepper(env), ALL, 0
        for _ in range(60):
            if len(ended):
                seeds = rng.integers(2**40, size=len(ended))
                env.reset(ended, seeds)
                first = [twins[s].reset(seed=int(n))[0] for s, n in zip(ended, seeds, strict=True)]
                np.testing.assert_allclose(env.observation(ended), first, atol=1e-6)
            slots = rng.permutation(ALL)[: rng.integers(1, SIZE + 1)]
            actions = random_actions(env.info.action, len(slots), rng)
            reward, terminated, truncated, observation, behaviour = step(slots, actions)
            theirs = [twins[s].step(a.copy())[:4] for s, a in zip(slots, actions, strict=True)]
            for column, ours in enumerate((observation, reward, terminated, truncated)):
                np.testing.assert_allclose(ours, [row[column] for row in theirs], atol=1e-4)
            np.testing.assert_array_equal(behaviour, np.reshape(observation, (len(slots), -1)))
            ended = slots[terminated | truncated]
            endings += len(ended)
    assert endings >= 6


@pytest.mark.parametrize("name", ["Pendulum-v1", "odd_envs:Drift", "Hopper-v4", "LunarLander-v3"])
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
            np.testing.assert_array_equal(*(env.step(started, actions) for env in (first, second)))
        np.testing.assert_equal(first.state(), second.state())


def test_an_unseeded_environment_starts_again_and_says_so(caplog):
    first, second = (GymnasiumPool(EnvConfig(id="odd_envs:Unseeded"), SIZE) for _ in range(2))
    first.reset(ALL, ALL)
    first.step(ALL[:2], np.zeros((2, 2)))
    second.restore(first.state())
    assert "did not repeat 2 half-played episodes" in caplog.text
    assert second.state()["lengths"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "action", "problem"),
    [
        ("odd_envs:raises", 0.0, "step 3 .* ValueError: out of fuel"),
        ("Pendulum-v1", np.nan, "step 1: the policy's action is not finite"),
    ],
)
def test_an_error_inside_a_graph_comes_out_as_it_was(name, action, problem):
    env = make_batched(EnvConfig(id=name), SIZE)
    step, actions = stepper(env), np.full((SIZE, *env.info.action.shape), action, np.float32)
    env.reset(ALL, ALL)
    with pytest.raises(RunError, match=f"^environment {name}, {problem}"), own_errors():
        [step(ALL, actions) for _ in range(3)]
