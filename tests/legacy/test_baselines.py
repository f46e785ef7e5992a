"""stable-baselines' files give the actions that stable-baselines gave."""

import json
import shutil

import numpy as np
import pytest
from old_files import agent_members, box, pickled, recorded_agent, zipped

import rlrepro
from rlrepro.cli.main import run
from rlrepro.legacy.unpickle import Record
from support import shared_file

TRAINED = "golden/agents/trained"
CONTAINERS = {
    "zip": lambda data, weights: zipped(agent_members(data, weights)),
    "named pickle": lambda data, weights: pickled((data, weights)),
    "bare list": lambda data, weights: pickled((data, list(weights.values()))),
}


def saved(folder, data, weights, container="zip"):
    """Named as RLTrader names its zip archives."""
    (folder / "agent.pkl").write_bytes(CONTAINERS[container](data, weights))
    return folder / "agent.pkl"


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("ppo2/CartPole-v1", "CartPole-v1"),
        ("ppo2/Acrobot-v1", "Acrobot-v1"),
        ("ppo2/Pendulum-v0", "Pendulum-v1"),
        ("a2c/CartPole-v1", "CartPole-v1"),
        ("a2c/MountainCarContinuous-v0", "MountainCarContinuous-v0"),
        ("ddpg/Pendulum-v0", "Pendulum-v1"),
    ],
)
def test_a_published_agent_gives_its_recorded_actions(name, env):
    policy = rlrepro.load_policy(shared_file(f"{TRAINED}/{name}.pkl"))
    expected = np.load(shared_file(f"{TRAINED}/{name}.expected.npz"))
    assert policy.spec.env.id == env
    np.testing.assert_allclose(policy.act(expected["obs"]), expected["actions"], atol=1e-4, rtol=0)
    if "pi" in expected:
        np.testing.assert_allclose(policy.outputs(expected["obs"]), expected["pi"], atol=1e-4)


def test_the_recurrent_agent_gives_its_recorded_actions_across_episodes():
    path = shared_file(f"{TRAINED}/ppo2/CartPole-v1-lnlstm.zip")
    acting, scoring = rlrepro.load_policy(path), rlrepro.load_policy(path)
    expected = dict(np.load(path.with_suffix(".expected.npz")))
    for step, (seen, starts) in enumerate(zip(expected["obs"], expected["masks"], strict=True)):
        assert (
            acting.act(seen, episode_starts=starts).tolist() == expected["actions"][step].tolist()
        )
        outputs = scoring.outputs(seen, episode_starts=starts)
        np.testing.assert_allclose(outputs, expected["pi"][step], atol=1e-4)


def test_evaluate_knows_a_renamed_agent_by_its_spaces(tmp_path, capsys):
    shutil.copyfile(shared_file(f"{TRAINED}/ppo2/CartPole-v1.pkl"), tmp_path / "model")
    assert run(["evaluate", str(tmp_path / "model"), "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == [500, 500]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ["mlp_multidiscrete", "cnn"])
def test_each_container_gives_the_recorded_outputs(name, container, tmp_path):
    data, weights, recording = recorded_agent(name)
    policy = rlrepro.load_policy(saved(tmp_path, data, weights, container))
    outputs = policy.outputs(recording["batch/obs"])
    np.testing.assert_allclose(outputs, recording["out/pi"], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_plain_lstm_gives_the_recorded_outputs_from_each_episodes_start(container, tmp_path):
    data, weights, recording = recorded_agent("lstm")
    policy = rlrepro.load_policy(saved(tmp_path, data, weights, container))
    seen, starts, expected = (
        recording[key].reshape(4, 8, -1).swapaxes(0, 1)
        for key in ("batch/obs", "batch/masks", "out/pi")
    )
    outputs = [policy.outputs(x, episode_starts=s[:, 0]) for x, s in zip(seen, starts, strict=True)]
    known = starts[..., 0].cumsum(axis=0) > 0  # the recording begins in mid-episode
    assert known.sum() > 4
    np.testing.assert_allclose(np.array(outputs)[known], expected[known], atol=1e-5)


@pytest.mark.parametrize("norm_obs", [True, False])
def test_a_saved_vecnormalize_is_applied_frozen(norm_obs, tmp_path):
    data, weights, recording = recorded_agent("mlp_multidiscrete")
    path, seen = saved(tmp_path, data, weights), recording["batch/obs"]
    bare = rlrepro.load_policy(path)
    moments = Record("sb.RunningMeanStd", (), {"mean": np.ones(5), "var": np.full(5, 3.0)})
    fields = {"obs_rms": moments, "epsilon": 1.0, "clip_obs": 0.7, "norm_obs": norm_obs}
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/vecnormalize.pkl").write_bytes(
        pickled(Record("sb.VecNormalize", (), fields))
    )
    expected = bare.outputs(np.clip((seen - 1) / 2, -0.7, 0.7) if norm_obs else seen)
    np.testing.assert_allclose(rlrepro.load_policy(path).outputs(seen), expected, atol=1e-6)


def test_act_fun_and_rltraders_row_shaped_observations_are_followed(tmp_path):
    data, weights, recording = recorded_agent("mlp_multidiscrete")
    data["policy_kwargs"]["act_fun"] = Record("tensorflow.python.ops.gen_nn_ops.relu")
    data["observation_space"] = box(np.float16(0), np.float16(1), (1, 5))
    x = seen = recording["batch/obs"]
    for layer in ("shared_fc0", "pi_fc0"):
        x = np.maximum(x @ weights[f"model/{layer}/w:0"] + weights[f"model/{layer}/b:0"], 0)
    expected = x @ weights["model/pi/w:0"] + weights["model/pi/b:0"]
    outputs = rlrepro.load_policy(saved(tmp_path, data, weights)).outputs(seen[:, None])
    np.testing.assert_allclose(outputs, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data, _: data.pop("noptepochs"), "not PPO2, A2C or DDPG"),
        (lambda _, weights: weights["model/pi/w:0"].fill(np.nan), "'pi/w' holds values that are"),
        (lambda _, weights: weights.pop("model/pi_fc0/b:0"), "'pi_fc0/b' is missing"),
        (lambda data, _: data.update(action_space=Record("gym.Tuple")), "a space is a Tuple"),
        (lambda data, _: data["policy_kwargs"].update(act_fun=Record("my.swish")), "my.swish"),
        (lambda *_: None, "name it with --env"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(damage, reason, tmp_path, refusal):
    data, weights, _ = recorded_agent("mlp_multidiscrete")
    damage(data, weights)
    assert reason in refusal("evaluate", saved(tmp_path, data, weights))


def test_an_agent_that_does_not_fit_names_what_would(refusal):
    line = refusal(
        "evaluate", shared_file(f"{TRAINED}/ppo2/CartPole-v1.pkl"), "--env", "Acrobot-v1"
    )
    assert "likely for CartPole-v1" in line
