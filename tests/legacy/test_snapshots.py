"""The snapshots of Uber's two programs give what those programs gave."""

import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
from old_files import RECORDED

import rlrepro
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.legacy.environments import choose_environment
from rlrepro.legacy.policies import read_policy, read_start
from support import shared_file

GOLDEN = "golden/neuroevolution"
EXPECTED = dict(np.load(RECORDED / "expected.npz"))
EXPECTED_GPU = json.loads((RECORDED / "expected_gpu.json").read_text())


def assert_scaled(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", ["mujoco_continuous", "mujoco_uniform", "humanoid"])
def test_a_mujoco_policy_gives_its_recorded_actions(name):
    path = RECORDED / f"{name}.h5"
    if name == "humanoid":
        folder = f"{GOLDEN}/vine/mujoco_final_xy/snapshots/snapshot_gen_0097"
        path = shared_file(f"{folder}/snapshot_parent_0097.h5")
    actions = rlrepro.load_policy(path).act(EXPECTED[f"{name}.obs"])
    assert_scaled(actions, EXPECTED[f"{name}.actions"], 1e-4)


@pytest.mark.parametrize(("name", "tolerance"), [("ga_atari", 1e-4), ("es_atari", 1e-3)])
def test_an_atari_policy_gives_its_recorded_outputs(name, tolerance, tmp_path):
    inputs = np.load(shared_file(f"{GOLDEN}/es_inputs.npz"))
    seen, reference = (inputs[key].astype("f4") / 255 for key in ("frostbite_u8", "ref_batch_u8"))
    shutil.copyfile(shared_file(f"{GOLDEN}/snapshots/{name}.h5"), tmp_path / "parent.h5")
    (tmp_path / "parent_rb.p").write_bytes(pickle.dumps(list(reference), 3))
    policy = rlrepro.load_policy(tmp_path / "parent.h5", env="FrostbiteNoFrameskip-v4")
    assert (policy.spec.env.preprocessing, policy.spec.stand_ins) == ("antialiased", ())
    assert_scaled(policy.outputs(seen), EXPECTED[f"{name}.outputs"], tolerance)
    np.testing.assert_array_equal(policy.act(seen), EXPECTED[f"{name}.actions"])


def test_without_its_reference_batch_a_snapshot_needs_its_game(refusal):
    path = shared_file(f"{GOLDEN}/snapshots/es_atari.h5")
    assert "such as --env frostbite" in refusal("evaluate", path)
    assert rlrepro.load_policy(path, "frostbite").spec.reference_batch.shape[0] == 128


def test_a_stand_in_for_the_reference_batch_is_in_the_result(answer):
    path = shared_file(f"{GOLDEN}/snapshots/es_atari.h5")
    result = answer("evaluate", path, "--env", "frostbite", "--episodes", 1, "--max-steps", 2)
    [sentence] = result["stand_ins"]
    assert "128 steps of random play stand in" in sentence


def test_a_genome_with_batch_norm_says_so_too(tmp_path):
    genome = {"seeds": [1], "model": "ModelVirtualBN", "game": "frostbite"}
    (tmp_path / "genome.json").write_text(json.dumps(genome))
    assert "reference batch" in rlrepro.load_policy(tmp_path / "genome.json").spec.stand_ins[0]


def test_a_vine_parent_that_has_lost_its_reference_batch_is_refused(tmp_path, refusal):
    path = tmp_path / "snapshot_parent_0003.h5"
    shutil.copyfile(shared_file(f"{GOLDEN}/snapshots/es_atari.h5"), path)
    line = refusal("evaluate", path, "--env", "frostbite")
    assert "snapshot_parent_0003_rb.p, which is missing" in line


@pytest.mark.parametrize(
    ("name", "theta", "given"),
    [
        ("gpu_es_snapshot.pkl", "theta", {}),
        ("gpu_ga_snapshot.pkl", "elite_theta", {"env": "CartPole-v1", "model": "SimpleClassifier"}),
    ],
)
def test_a_training_state_gives_its_recorded_weights_and_actions(name, theta, given):
    policy, expected = rlrepro.load_policy(RECORDED / name, **given), EXPECTED_GPU[name]
    seen = np.load(RECORDED / "cartpole_inputs.npy")
    assert_scaled(policy.get_trainable_flat(), expected[theta], 1e-6)
    assert_scaled(policy.outputs(seen), expected["outputs"], 1e-4)
    assert policy.act(seen).tolist() == expected["actions"]


def test_a_population_is_read_best_first():
    population = read_start(RECORDED / "gpu_ga_snapshot.pkl", "CartPole-v1").population
    expected = EXPECTED_GPU["gpu_ga_snapshot.pkl"]["population"]
    assert [genome.seeds() for genome in population] == [member["seeds"] for member in expected]


def test_statistics_saved_as_nan_become_0_and_1_with_a_note(tmp_path, caplog):
    path = shutil.copyfile(RECORDED / "mujoco_continuous.h5", tmp_path / "ga.h5")
    with h5py.File(path, "r+") as file:
        file["MujocoPolicy/ob_mean:0"][:] = file["MujocoPolicy/ob_std:0"][:] = np.nan
    spec = rlrepro.load_policy(path).spec
    assert spec.normaliser(np.arange(5)).tolist() == [0, 1, 2, 3, 4]
    assert "no observation statistics" in spec.stand_ins[0]
    read_start(path, "Pendulum-v1")  # a warm start has no result to say it in
    assert "no observation statistics" in caplog.text


@pytest.mark.parametrize(
    ("name", "flags", "remedy"),
    [
        ("gpu_ga_snapshot.pkl", [], "give --env and --model"),
        ("gpu_es_snapshot.pkl", ["--env", "Acrobot-v1"], "it was trained on CartPole-v1"),
        ("gpu_es_snapshot.pkl", ["--model", "LinearClassifier"], "leave out --model"),
        ("mujoco_uniform.h5", ["--env", "Pendulum-v1"], "Pendulum-v1 has observations of shape"),
    ],
)
def test_a_wrong_or_missing_flag_is_named(name, flags, remedy, refusal):
    assert remedy in refusal("evaluate", RECORDED / name, *flags)


@pytest.mark.parametrize("name", ["Pendulum-v1", "kung_fu_master"])
def test_a_path_can_name_the_environment(name, tmp_path):
    path = tmp_path / "es_kung_fu_master_3" / "snapshots" / "Pendulum-v0_final.h5"
    info = describe(EnvConfig(id=name))
    assert choose_environment(path, None, info.observation, info.action).id == name


@pytest.mark.parametrize(
    ("name", "env", "sticky"),
    [
        ("snapshot.h5", "ALE/Frostbite-v5", 0.25),
        ("FrostbiteNoFrameskip-v0.h5", None, 0.25),
        ("FrostbiteNoFrameskip-v0.h5", "frostbite", None),
        ("FrostbiteNoFrameskip-v4.h5", None, None),
    ],
)
def test_an_atari_id_keeps_its_sticky_actions(name, env, sticky, tmp_path):
    info = describe(EnvConfig(id="frostbite"))
    config = choose_environment(tmp_path / name, env, info.observation, info.action)
    assert (config.id, config.repeat_action_probability) == ("frostbite", sticky)


def test_a_genomes_game_keeps_its_sticky_actions(tmp_path):
    genome = {"seeds": [1], "model": "Model", "game": "frostbite"}
    (tmp_path / "genome.json").write_text(json.dumps(genome))
    policy = read_policy(tmp_path / "genome.json", "ALE/Frostbite-v5")
    assert policy.spec.env.repeat_action_probability == 0.25
