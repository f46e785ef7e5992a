"""The five classic-control tasks against Gymnasium's."""

from functools import cache

import gymnasium
import numpy as np
import pytest

from rlrepro.gym_tf.envs.starts import start_draws
from rlrepro.gym_tf.envs.trigonometry import sin_cos, wrap_angle
from rlrepro.gym_tf.make import make_dynamics
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf

TASKS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


@cache
def random_play(name, steps=4000):
    """Actions are held for a while, which reaches the goals, the walls and the speed limits."""
    env, rng, rows = gymnasium.make(name).unwrapped, np.random.default_rng(0), []
    env.reset(seed=0)
    for step in range(steps):
        if step % 40 == 0 or (name == "Acrobot-v1" and step % 5 == 0) or rng.random() < 0.02:
            discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
            action = rng.integers(env.action_space.n) if discrete else rng.normal(0, 2, 1)
        state = np.array(env.state)
        if name == "Pendulum-v1":
            state[0] = (state[0] + np.pi) % (2 * np.pi) - np.pi
        observation, reward, terminated, _, _ = env.step(action)
        rows.append((state, action, observation, reward, terminated))
        if terminated:
            env.reset(seed=step)
    return [np.array(column) for column in zip(*rows, strict=True)]


def advanced(name, rows=slice(None)):
    dynamics = make_dynamics(EnvConfig(id=name))
    states, actions = (column[rows] for column in random_play(name)[:2])

    def step(state, action):
        state, reward, terminated = dynamics.advance(state, action)
        return dynamics.observe(state), reward, terminated

    actions = actions.astype("i4" if actions.ndim == 1 else "f4")
    return [result.numpy() for result in compiled(step)(states.astype("f4"), actions)]


@pytest.mark.parametrize("name", TASKS)
def test_every_step_of_random_play_agrees_with_gymnasium(name):
    *_, observations, rewards, terminated = random_play(name)
    ours = advanced(name)
    np.testing.assert_allclose(ours[0], observations, atol=5e-5 if "Acrobot" in name else 2e-6)
    np.testing.assert_allclose(ours[1], rewards, atol=1e-5)
    np.testing.assert_array_equal(ours[2], terminated)
    assert terminated.any() == (name != "Pendulum-v1")


@pytest.mark.parametrize("name", ["Pendulum-v1", "Acrobot-v1"])
def test_a_row_gets_the_same_bits_in_any_batch(name):
    for whole, part in zip(advanced(name, slice(67)), advanced(name, slice(62, 67)), strict=True):
        np.testing.assert_array_equal(whole[62:], part)


def test_start_draws_are_those_of_numpys_generator():
    seeds = [0, 1, 2**31, 2**32, 2**63 - 1, *np.random.default_rng(0).integers(2**62, size=200)]
    expected = np.array([np.random.default_rng(seed).random(4) for seed in seeds])
    draws = compiled(lambda seeds: start_draws(seeds, 4))(np.array(seeds))
    np.testing.assert_array_equal(draws, np.floor(expected * 2**24) / 2**24)


def test_the_polynomials_are_sine_and_cosine():
    angles = np.linspace(-40, 40, 100_001, dtype=np.float32)
    exact = angles.astype(np.float64)
    np.testing.assert_allclose(sin_cos(angles), [np.sin(exact), np.cos(exact)], atol=4e-7)
    wrapped = wrap_angle(angles).numpy()
    assert np.abs(wrapped).max() < np.pi + 1e-5
    np.testing.assert_allclose(np.exp(1j * wrapped), np.exp(1j * exact), atol=1e-6)
