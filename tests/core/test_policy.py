from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from toys import cartpole_policy

import rlrepro
from rlrepro.core.network.actions import choose
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.forward import NumpyPass
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.network.tf_forward import forward, split_weights
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.system.runtime import tf

LOPSIDED = Space(kind="box", shape=(2,), low=(0.0, -4.0), high=(1.0, 2.0))


def test_a_policy_normalises_and_clips_its_own_input():
    normaliser = Normaliser(np.ones(4), np.full(4, 2.0), clip=1.5)
    policy = cartpole_policy([1, 0, 0, 1, 0, 0, 0, 0, 10, 20], normaliser=normaliser)
    assert policy.outputs([[2, 9, 0, 0]]).tolist() == [[10.5, 21.5]]
    assert policy.act([[2, 9, 0, 0]]).tolist() == [1]


def test_the_flat_vector_is_a_copy_and_takes_effect_when_set():
    policy = cartpole_policy()
    assert policy.act([[0, 0, 1, 0]]) == [1]
    theta = policy.get_trainable_flat()
    theta *= -1
    assert policy.act([[0, 0, 1, 0]]) == [1]
    policy.set_trainable_flat(theta)
    assert policy.act([[0, 0, 1, 0]]) == [0]
    with pytest.raises(InputError, match="10 weights"):
        policy.set_trainable_flat(theta[:-1])


def test_a_changed_policy_is_saved_with_its_normaliser(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    policy = cartpole_policy(normaliser=Normaliser(np.ones(4), np.full(4, 2.0), clip=1.5))
    policy.set_trainable_flat(np.arange(10))
    policy.save("~/mine.h5")
    loaded = rlrepro.load_policy(tmp_path / "mine.h5")
    assert loaded.outputs([[2, 9, 1, 1]]).tolist() == [[8 + 3, 9 + 0.5 + 4.5]]


def test_what_could_not_be_opened_again_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        cartpole_policy().save(tmp_path)
    with pytest.raises(InputError, match="not finite"):
        cartpole_policy([np.nan] * 10).save(tmp_path / "nan.h5")
    assert list(tmp_path.iterdir()) == []


def test_a_file_of_another_program_is_not_saved_over(tmp_path):
    (tmp_path / "model.h5").write_text("kept")
    with pytest.raises(InputError, match="rlrepro did not write it"):
        cartpole_policy().save(tmp_path / "model.h5")
    assert (tmp_path / "model.h5").read_text() == "kept"


@pytest.mark.parametrize("name", ["best.h5", "snapshots/3.h5", "metrics.jsonl"])
def test_a_runs_own_files_are_not_saved_over(tmp_path, name):
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "manifest.json").touch()
    (tmp_path / name).write_text("kept")
    with pytest.raises(InputError, match="one of a run's own files"):
        cartpole_policy().save(tmp_path / name)
    assert (tmp_path / name).read_text() == "kept"
    for _ in range(2):
        cartpole_policy().save(tmp_path / "mine.h5")


def test_a_rollout_works_while_the_caller_is_building_a_graph():
    with tf.Graph().as_default():
        assert cartpole_policy().rollout(timestep_limit=70)[1] == 70


def test_one_observation_without_its_batch_axis_is_refused():
    with pytest.raises(InputError, match=r"\(4,\).*\(n, 4\)"):
        cartpole_policy().act(np.zeros(4))


@pytest.mark.parametrize("env", [None, "CartPole-v0", gymnasium.make("CartPole-v1")])
def test_a_rollout_is_always_rewards_length_and_behaviour(env):
    rewards, length, behaviour = cartpole_policy().rollout(env, timestep_limit=70)
    assert (rewards.tolist(), length, behaviour.shape) == ([1.0] * 70, 70, (4,))


def test_a_rollout_on_other_shapes_names_both():
    with pytest.raises(InputError, match=r"\(4,\).*\(6,\).*trained on CartPole-v1"):
        cartpole_policy().rollout("Acrobot-v1")


@pytest.mark.parametrize(("env", "seen"), [("pong", 1), ("mine:Grid", 255)])
def test_only_an_atari_policy_takes_bytes_for_255ths(env, seen):
    layers = (Layer(kind="dense", name="out", units=2),)
    architecture = Architecture(input_shape=(1, 1, 1), layers=layers, head=Head(kind="argmax"))
    space = Space(kind="box", shape=(1, 1, 1), low=(0,), high=(1,))
    changes = {"architecture": architecture, "observation_space": space, "env": EnvConfig(id=env)}
    policy = Policy(replace(cartpole_policy().spec, **changes), [1, 0, 0, 0])
    assert policy.outputs(np.full((1, 1, 1, 1), 255, np.uint8)).tolist() == [[seen, 0]]


def test_stacked_frames_start_as_copies_and_restart_by_row():
    layers = (Layer(kind="dense", name="out", units=2),)
    architecture = Architecture(input_shape=(2, 4), layers=layers, head=Head(kind="argmax"))
    spec = replace(cartpole_policy().spec, architecture=architecture, stacked_frames=2)
    kernel = np.zeros((8, 2))
    kernel[0, 0] = kernel[4, 1] = 1  # the first entry of the older frame, and of the newer
    policy = Policy(spec, [*kernel.ravel(), 0, 0])
    assert policy.outputs(np.full((2, 4), 1)).tolist() == [[1, 1], [1, 1]]
    later = policy.outputs(np.full((2, 4), 2), episode_starts=[False, True])
    assert later.tolist() == [[1, 2], [2, 2]]

    shifted = Normaliser(np.full(4, -1.0), np.ones(4), clip=9)
    blank = Policy(replace(spec, blank_history=True, normaliser=shifted), policy.theta)
    assert blank.outputs(np.full((2, 4), 1)).tolist() == [[0, 2], [0, 2]]
    later = blank.outputs(np.full((2, 4), 2), episode_starts=[False, True])
    assert later.tolist() == [[2, 3], [0, 3]]


def test_layer_norm_in_a_dense_layer_by_hand_in_numpy_and_in_tensorflow():
    layers = (Layer(kind="dense", name="out", units=2, norm="layer", activation="relu"),)
    architecture = Architecture(input_shape=(1,), layers=layers, head=Head(kind="argmax"))
    theta, x = np.float32([1, 2, 0, 5, 10, 1, 3, 4]), np.float32([[1], [-9]])  # w, b, beta, gamma
    expected = [[7, 5], [13, 0]]
    np.testing.assert_allclose(NumpyPass(architecture, theta)(x), expected)
    np.testing.assert_allclose(forward(layers, split_weights(theta, architecture), x), expected)


@pytest.mark.parametrize(
    ("head", "outputs", "expected"),
    [
        (Head(kind="identity"), [5, 5], [5, 5]),
        (Head(kind="gaussian"), [5, -1], [1, -1]),
        (Head(kind="squashed"), [0, 1], [0.5, 2]),
        (Head(kind="bins", bins=(0, 0.5, 1)), [0, 0, 9, 0, 9, 0], [1, -1]),
        (Head(kind="gaussian_softplus"), [0.5, -9, 3, 3], [0.5, -4]),
    ],
)
def test_each_head_by_hand(head, outputs, expected):
    assert choose(head, LOPSIDED, np.array([outputs], np.float32)).tolist() == [expected]


def test_samples_follow_the_heads_distribution():
    rng = np.random.default_rng(0)
    logits = np.log(np.tile([0.2, 0.8, 0.5, 0.25, 0.25], (20_000, 1)))
    groups = Space(kind="multi_discrete", choices=(2, 3))
    drawn = choose(Head(kind="categorical"), groups, logits, rng)
    assert (drawn == 0).mean(axis=0) == pytest.approx([0.2, 0.5], abs=0.01)
    means = np.tile(np.float32([0.5, -1]), (20_000, 1))
    drawn = choose(Head(kind="gaussian"), LOPSIDED, means, rng, np.log([0.1, 0.4]))
    assert drawn.std(axis=0) == pytest.approx([0.1, 0.4], rel=0.03)
