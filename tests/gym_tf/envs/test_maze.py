"""Both mazes against the recording of upstream's."""

import numpy as np
import pytest

from rlrepro.gym_tf.batched import make_batched
from rlrepro.gym_tf.envs import maze
from rlrepro.gym_tf.make import make_dynamics, make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf
from support import DATA

RECORDING = dict(np.load(DATA / "envs" / "maze.npz"))
CASES = RECORDING["cases"].tolist()
CONFIG = EnvConfig(id="maze")


def recorded(key):
    """[case, step, ...]"""
    return np.stack([RECORDING[f"{case}.{key}"] for case in CASES])


def test_the_walls_are_the_recorded_ones():
    np.testing.assert_array_equal(maze.WALLS, RECORDING["walls"])
    np.testing.assert_array_equal([maze.START, maze.GOAL], [RECORDING["start"], RECORDING["goal"]])


@pytest.mark.parametrize("case", CASES)
def test_the_plain_maze_replays_a_whole_episode(case):
    env = make_gymnasium(CONFIG)
    first = env.reset()[0]
    steps = [env.step(action) for action in RECORDING[f"{case}.actions"]]
    observations, rewards, terminated, _, infos = zip(*steps, strict=True)
    np.testing.assert_allclose([first, *observations], RECORDING[f"{case}.obs"], atol=1e-3)
    np.testing.assert_allclose(rewards, RECORDING[f"{case}.rewards"], atol=1e-2)
    np.testing.assert_array_equal(terminated, RECORDING[f"{case}.dones"])
    assert [info["collided"] for info in infos] == RECORDING[f"{case}.collided"].tolist()


def test_each_compiled_step_from_a_recorded_state_gives_the_next():
    dynamics, states = make_dynamics(CONFIG), recorded("state")
    counts = np.broadcast_to(np.arange(400)[:, None], (len(CASES), 400, 1))
    before = np.concatenate([states[:, :-1], counts], axis=2, dtype="f4").reshape(-1, 6)

    @tf.function(jit_compile=True, autograph=False)
    def step(state, action):
        state, reward, terminated = dynamics.advance(state, action)
        return state[:, :5], dynamics.observe(state), reward, terminated

    results = step(before, recorded("actions").reshape(-1, 2).astype("f4"))
    wanted = states[:, 1:], recorded("obs")[:, 1:], recorded("rewards"), recorded("dones")
    for result, expected in zip(results, wanted, strict=True):
        np.testing.assert_allclose(np.reshape(result, expected.shape), expected, atol=1e-4)


def test_the_batched_maze_replays_every_episode():
    env, rewards, observations = make_batched(CONFIG, len(CASES)), [], []
    step, observe = tf.function(env.step), tf.function(env.observation)
    state = env.reset(env.blank(), env.starts(np.arange(len(CASES))))
    for actions in recorded("actions").swapaxes(0, 1).astype("f4"):
        state, transition = step(state, actions)
        rewards.append(transition.reward)
        observations.append(observe(state))
    np.testing.assert_allclose(np.stack(observations, 1), recorded("obs")[:, 1:], atol=1e-3)
    np.testing.assert_allclose(np.stack(rewards, 1), recorded("rewards"), atol=1e-2)
    np.testing.assert_allclose(env.final_state(state), recorded("state")[:, -1, :2], atol=1e-2)


def test_a_shorter_limit_moves_the_reward_to_its_last_step():
    env = make_gymnasium(EnvConfig(id="maze", max_episode_steps=2))
    env.reset()
    assert [env.step([0, 0])[1] for _ in range(2)] == pytest.approx([0, -np.hypot(5, 164)])
