"""Upstream's interface against its recordings and Gymnasium, in each way of running TensorFlow."""

import gymnasium
import numpy as np
import pytest

from rlrepro import gym_tensorflow
from rlrepro.errors import InputError
from rlrepro.system.runtime import tf
from support import DATA

GOLDEN = np.load(DATA / "native" / "atari_preprocess_gpu.npz")


class InASession:
    """Builds each function's ops once, on placeholders of unknown length."""

    def __init__(self, session):
        self.session = session

    def make(self, *arguments):
        env = gym_tensorflow.make(*arguments)
        self.session.run(tf.compat.v1.global_variables_initializer())
        return env

    def __call__(self, function, *specs):
        feeds = [tf.compat.v1.placeholder(dtype, shape) for dtype, shape in specs]
        return self.session.make_callable(function(*feeds), feeds)


class Eagerly:
    session, make = None, staticmethod(gym_tensorflow.make)

    def __call__(self, function, *specs):
        return function


class InFunctions(Eagerly):
    def __call__(self, function, *specs):
        signature = [tf.TensorSpec(shape, dtype) for dtype, shape in specs]
        return tf.function(function, input_signature=signature, autograph=False)


@pytest.fixture(params=["session", "eager", "function"])
def mode(request):
    if request.param != "session":
        yield Eagerly() if request.param == "eager" else InFunctions()
        return
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        yield InASession(session)


SLOTS = ("int32", [None])


def test_atari_replays_upstreams_recording_and_its_frame_limits(mode, either_backend):
    env = mode.make("frostbite", 3)
    assert (env.action_space, env.discrete_action, env.batch_size) == (18, True, 3)
    assert (env.observation_space, env.env_default_timestep_cutoff) == ((3, 84, 84, 4), 400_000)
    mode(lambda: env.reset([2, 0], max_frames=[42, 40], seeds=int(GOLDEN["noops"]) - 1))()
    step = mode(env.step, SLOTS, SLOTS)
    read = mode(lambda i: (env.observation(i), env.final_state(i), env.unwrapped.render(i)), SLOTS)
    running, lengths = np.array([0, 2]), np.zeros(3, int)
    while len(running):
        rewards, done = step([GOLDEN["actions"][lengths.max()]] * len(running), running)
        assert list(rewards) == [GOLDEN["rewards"][lengths.max()]] * len(running)
        lengths[running] += 1
        running = running[~np.asarray(done)]
    steps = GOLDEN["steps_with_max_frames_42"]
    assert lengths.tolist() == [GOLDEN["steps_with_max_frames_40"], 0, steps]
    observation, ram, screens = read([2])
    np.testing.assert_allclose(observation[0], GOLDEN["obs"][steps], atol=5e-5)
    np.testing.assert_array_equal(screens[0], GOLDEN["palette_rgb"][GOLDEN["screens"][steps]])
    np.testing.assert_array_equal(ram[0], GOLDEN["ram"][steps])


@pytest.mark.parametrize("name", ["CartPole-v1", "odd_envs:Drift-v0"])
def test_any_slots_of_a_gym_task_play_as_gymnasium_does(mode, name):
    env, rng = mode.make(f"gym.{name}" if ":" not in name else name, 3), np.random.default_rng(0)
    twins = [gymnasium.make(name, disable_env_checker=True) for _ in range(3)]
    space = twins[0].action_space
    assert env.observation_space == twins[0].observation_space.shape
    assert (env.action_space, env.env_default_timestep_cutoff) == (2, 1000)

    def step(actions, slots):
        results = env.step(actions, slots)
        with tf.control_dependencies(results):
            return *results, env.observation(slots), env.final_state(slots)

    step, ages = mode(step, (space.dtype, [None, *space.shape]), SLOTS), np.zeros(3)

    def reset():
        with tf.control_dependencies([env.reset()]):
            return env.reset(max_frames=4, seeds=[5, 6, 2**40])

    mode(reset)()
    for twin, seed in zip(twins, [5, 6, 2**40], strict=True):
        twin.reset(seed=seed)
    for slots in ([0, 1, 2], [2, 0], [2], [1, 2]):
        actions = rng.integers(2, size=(len(slots), *space.shape)).astype(space.dtype)
        rewards, done, observations, final = step(actions, slots)
        theirs = [twins[slot].step(a) for slot, a in zip(slots, actions, strict=True)]
        ages[slots] += 1
        np.testing.assert_allclose(observations, [row[0][None] for row in theirs], atol=1e-5)
        np.testing.assert_allclose(rewards, [row[1] for row in theirs], atol=1e-5)
        assert list(done) == list(ages[slots] == 4)
        np.testing.assert_array_equal(final, np.zeros((len(slots), 2)))


def test_the_maze_pays_on_its_last_step_whatever_the_frame_limit():
    env = gym_tensorflow.make("maze", 1)
    assert (env.action_space, env.discrete_action, env.observation().shape) == (
        2,
        False,
        (1, 1, 11),
    )
    env.reset(max_frames=8)
    rewards, done = np.concatenate([env.step([[0, 0]]) for _ in range(400)], axis=1)
    assert (np.flatnonzero(done).tolist(), env.env_default_timestep_cutoff) == ([399], 400)
    assert rewards.sum() == pytest.approx(-np.hypot(36 - 31, 184 - 20))
    assert env.final_state([0]).numpy().tolist() == [[36, 184]]


def test_starts_come_from_tensorflows_random_stream():
    def starts(seed):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.compat.v1.set_random_seed(seed)
            env = InASession(session).make("gym.CartPole-v1", 2)
            reset, observation = env.reset(), env.observation()
            return [session.run(reset) or session.run(observation).tolist() for _ in range(2)]

    first, second = starts(1)
    assert first != second
    assert first[0] != first[1]
    assert starts(1) == [first, second] != starts(2)


def test_a_reference_batch_is_random_play_across_episodes(mode):
    def make(size):
        return gym_tensorflow.make("gym.CartPole-v1", size)

    batch = gym_tensorflow.get_ref_batch(make, mode.session, 120)
    assert (batch.shape, batch.dtype) == ((120, 1, 4), np.float32)
    assert 0.2 < np.abs(batch[:, 0, 2]).max() < 0.3  # the pole fell, and was put up again
    assert 0.2 < (np.diff(batch[:, 0, 1]) > 0).mean() < 0.8


def test_an_id_with_sticky_actions_has_them(native):
    def memories(game):
        env = gym_tensorflow.make(game, 2, workers=1)
        env.reset(seeds=[0, 30])  # the same no-ops
        for step in range(60):
            env.step([2 + step % 4] * 2)
        return {ram.tobytes() for ram in env.final_state().numpy()}

    assert (len(memories("BoxingNoFrameskip-v4")), len(memories("ALE/Boxing-v5"))) == (1, 2)


def test_indexed_matmul_by_hand(either_backend):
    a, b = np.float32([[[1, 2]], [[3, 4]]]), np.float32([[[1], [0]], [[10], [100]]])
    assert gym_tensorflow.ops.indexed_matmul(a, b, [1, 0]).numpy().tolist() == [[[210]], [[3]]]


@pytest.mark.parametrize(
    ("actions", "slots", "problem"),
    [
        ([0, 0], [1, 1], "given twice"),
        ([2], [0], r"not among \(2,\)"),
        ([0], [0, 1], "one action for each index"),
        ([0], [2], r"2 is not in \[0, 2\)"),
    ],
)
def test_a_wrong_step_is_named_and_changes_nothing(actions, slots, problem):
    env = gym_tensorflow.make("gym.CartPole-v1", 2)
    before = env.observation().numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        env.step(actions, slots)
    np.testing.assert_array_equal(env.observation(), before)


@pytest.mark.parametrize(
    ("game", "size", "problem"),
    [("frostbit", 1, "frostbite"), ("maze", 0, "batch_size is 0"), ("maze", 1e9, "to 65,536")],
)
def test_a_wrong_game_or_size_is_refused(game, size, problem):
    with pytest.raises(InputError, match=problem):
        gym_tensorflow.make(game, size)
