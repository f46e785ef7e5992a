"""stable-baselines' DQN agents choose the action of the largest Q, and score what the zoo did."""

from itertools import pairwise

import numpy as np
import pytest
from old_files import agent_members, box, discrete, pickled, recorded_agent, zipped

import rlrepro
from rlrepro.legacy.unpickle import Record, load_pickle
from rlrepro.system.runtime import tf
from support import shared_file

TRAINED = "golden/agents/trained/dqn"


def tower(x, kernel, bias, shift, gain, last_kernel, last_bias):
    y = x @ kernel + bias
    y = (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True) * gain + shift
    return np.maximum(y, 0) @ last_kernel + last_bias


def observations(policy):
    return np.random.default_rng(0).normal(0, 0.5, (300, *policy.spec.observation_space.shape))


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1"])
def test_a_dueling_agent_takes_the_action_of_the_largest_q(name):
    """Wang et al. 2016, equation 9, on both of the file's towers."""
    path = shared_file(f"{TRAINED}/{name}.pkl")
    policy, weights = rlrepro.load_policy(path), load_pickle(path)[1]
    seen = observations(policy)
    advantages, value = tower(seen, *weights[1:7]), tower(seen, *weights[7:13])
    q = value + advantages - advantages.mean(axis=1, keepdims=True)
    assert policy.act(seen).tolist() == q.argmax(axis=1).tolist()
    assert len(set(q.argmax(axis=1))) > 1
    np.testing.assert_allclose(policy.outputs(seen), advantages, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "published", "deviation"), [("CartPole-v1", 500, 0), ("Acrobot-v1", -88.103, 33.037)]
)
def test_it_scores_what_the_zoo_published(name, published, deviation):
    result = rlrepro.evaluate(shared_file(f"{TRAINED}/{name}.pkl"), episodes=20, progress=False)
    assert (result.env, result.actions) == (name, "deterministic")
    assert abs(result.mean - published) <= 3 * deviation / np.sqrt(20)


def test_it_is_filmed_and_exported(tmp_path, answer):
    path = shared_file(f"{TRAINED}/Acrobot-v1.pkl")
    [episode] = answer("viz", path, "--out", tmp_path / "a.mp4", "--max-steps", 3)["episodes"]
    assert episode["length"] == 3
    answer("export", path, "--out", tmp_path / "exported")
    policy, exported = rlrepro.load_policy(path), tmp_path / "exported" / "saved_model"
    seen = observations(policy).astype(np.float32)
    actions = tf.saved_model.load(str(exported))(seen)["actions"]
    assert actions.numpy().tolist() == policy.act(seen).tolist()


def saved(path, container, policy, observation, actions, towers):
    """With ε first, and a target network of other weights last."""
    data = {
        "target_network_update_freq": 500,
        "policy": Record(f"stable_baselines.deepq.policies.{policy}"),
        "observation_space": observation,
        "action_space": discrete(actions),
    }
    weights = {"deepq/eps:0": np.array(0.02, np.float32)}
    for scope, sign in (("model", 1), ("target_q_func/model", -1)):
        weights |= {f"deepq/{scope}/{name}:0": sign * array for name, array in towers.items()}
    bare = pickled((data, list(weights.values())))
    path.write_bytes(zipped(agent_members(data, weights)) if container == "zip" else bare)
    return path


def dense_tower(rng, scope, widths):
    arrays = {}
    for number, shape in enumerate(pairwise(widths)):
        layer = f"{scope}/fully_connected" + (f"_{number}" if number else "")
        arrays[f"{layer}/weights"] = rng.normal(size=shape).astype(np.float32)
        arrays[f"{layer}/biases"] = rng.normal(size=shape[1]).astype(np.float32)
    return arrays


@pytest.mark.parametrize("container", ["zip", "bare list"])
@pytest.mark.parametrize("dueling", [True, False])
@pytest.mark.parametrize("widths", [(5, 8, 8, 3), (5, 3), (3, 8, 3), (5, 3, 3)])
def test_each_layout_of_dense_layers_is_read(container, dueling, widths, tmp_path):
    rng = np.random.default_rng(0)
    arrays = dense_tower(rng, "action_value", widths)
    x = seen = rng.normal(size=(9, widths[0]))
    parts = iter(arrays.values())
    for number, (kernel, bias) in enumerate(zip(parts, parts, strict=True)):
        x = (np.maximum(x, 0) if number else x) @ kernel + bias
    arrays |= dense_tower(rng, "state_value", (*widths[:-1], 1)) if dueling else {}
    path = saved(tmp_path / "agent", container, "MlpPolicy", box(-9, 9, widths[0]), 3, arrays)
    np.testing.assert_allclose(rlrepro.load_policy(path).outputs(seen), x, atol=1e-4)


@pytest.mark.parametrize("container", ["zip", "bare list"])
def test_a_convolutional_agent_has_the_recorded_trunk(container, tmp_path):
    """PPO2's recording has the same trunk, and its logits stand for the advantages."""
    data, weights, recording = recorded_agent("cnn")
    names = {name: name for name in ("c1", "c2", "c3", "fc1")} | {"pi": "fully_connected"}
    arrays = {
        f"action_value/{theirs}/{part}": weights[f"model/{ours}/{part}:0"]
        for ours, theirs in names.items()
        for part in "wb"
    } | dense_tower(np.random.default_rng(0), "state_value", (512, 64, 64, 1))
    path = saved(tmp_path / "agent", container, "CnnPolicy", data["observation_space"], 3, arrays)
    outputs = rlrepro.load_policy(path).outputs(recording["batch/obs"])
    np.testing.assert_allclose(outputs, recording["out/pi"], atol=1e-5, rtol=1e-5)
