"""stable-baselines' files give the actions that stable-baselines gave."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from odd_envs import Echo
from old_files import agent_members, box, discrete, pickled, recorded_agent, zipped

import rlrepro
from rlrepro.cli.main import run
from rlrepro.legacy.policies import read_start
from rlrepro.legacy.unpickle import Record, load_pickle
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


def beside(folder, files):
    path = shutil.copyfile(shared_file(f"{TRAINED}/ppo2/Acrobot-v1.pkl"), folder / "Acrobot-v1.pkl")
    for name, text in files.items():
        (folder / "Acrobot-v1").mkdir(exist_ok=True)
        original = shared_file(f"{TRAINED}/ppo2/Acrobot-v1") / name
        (folder / "Acrobot-v1" / name).write_bytes(text or original.read_bytes())
    return path


@pytest.mark.parametrize(
    "files",
    [
        {"ret_rms.pkl": None},
        {"config.yml": b"- - [n_envs, 16]\n  - [normalize, true]\n"},
        {"config.yml": b"- - - normalize\n    - '{''norm_obs'': True, ''norm_reward'': False}'\n"},
    ],
)
def test_statistics_that_are_known_to_be_lost_are_asked_for(files, tmp_path, refusal):
    assert "neither obs_rms.pkl nor vecnormalize" in refusal("evaluate", beside(tmp_path, files))


@pytest.mark.parametrize(
    "files",
    [
        {"obs_rms.pkl": None},
        {"config.yml": b"- - [normalize, false]\n  - [normalize_returns, true]\n"},
        {"config.yml": b"normalize: dict(norm_obs=False)\n", "ret_rms.pkl": None},
    ],
)
def test_nothing_stands_in_where_the_folder_settles_it(files, tmp_path):
    spec = rlrepro.load_policy(beside(tmp_path, files)).spec
    assert (spec.stand_ins, bool(spec.normaliser)) == ((), "obs_rms.pkl" in files)


def test_without_its_folder_the_result_says_what_stood_in(tmp_path, answer):
    result = answer("evaluate", beside(tmp_path, {}), "--episodes", 1, "--max-steps", 2)
    [sentence] = result["stand_ins"]
    assert "no statistics in Acrobot-v1/, so raw observations stand in" in sentence


@pytest.mark.parametrize(
    ("name", "actions"), [("a2c/CartPole-v1", "sampled"), ("ddpg/Pendulum-v0", "deterministic")]
)
def test_an_agent_plays_as_the_zoo_scored_it(name, actions):
    path = shared_file(f"{TRAINED}/{name}.pkl")
    assert rlrepro.evaluate(path, episodes=1, max_steps=2).actions == actions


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
        (lambda data, _: data.pop("noptepochs"), "only PPO2, A2C, DDPG and DQN"),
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


def test_an_agent_named_for_an_environment_that_is_missing_names_that_one(tmp_path, refusal):
    path = tmp_path / "cartpole" / "CartPoleBulletEnv-v1.pkl"
    path.parent.mkdir()
    shutil.copyfile(shared_file(f"{TRAINED}/ppo2/CartPole-v1.pkl"), path)
    line = refusal("evaluate", path)
    assert "--env PACKAGE:CartPoleBulletEnv-v1" in line
    assert "CartPole-v1" not in line + refusal("evaluate", path, "--env", "CartPoleBulletEnv-v1")


@pytest.mark.parametrize("kept", [("config.yml", "obs_rms.pkl"), ("obs_rms.pkl",)])
def test_stacked_frames_are_normalised_first_and_follow_zeros(kept, tmp_path):
    pytest.importorskip("Box2D")
    original = shared_file(f"{TRAINED}/a2c/BipedalWalkerHardcore-v2.pkl")
    path, folder = tmp_path / original.name, tmp_path / original.stem
    shutil.copyfile(original, path)
    folder.mkdir()
    for name in kept:
        shutil.copyfile(original.with_suffix("") / name, folder / name)
    policy, weights = rlrepro.load_policy(path), load_pickle(path)[1]
    assert policy.spec.env.id == "BipedalWalkerHardcore-v3"

    moments, stack = load_pickle(folder / "obs_rms.pkl").fields, np.zeros(96)
    for step, seen in enumerate(np.random.default_rng(0).normal(0.3, 0.5, (8, 24))):
        frame = np.clip((seen - moments["mean"]) / np.sqrt(moments["var"] + 1e-8), -10, 10)
        stack = np.concatenate([stack[24:] * (step != 6), frame])
        hidden = np.tanh(np.tanh(stack @ weights[0] + weights[1]) @ weights[4] + weights[5])
        outputs = policy.outputs([seen], episode_starts=[step == 6])
        np.testing.assert_allclose(outputs[0], hidden @ weights[10] + weights[11], atol=1e-4)


def test_a_stacking_agent_without_its_folder_is_told_from_its_environment(tmp_path, refusal):
    pytest.importorskip("Box2D")
    original = shared_file(f"{TRAINED}/a2c/BipedalWalkerHardcore-v2.pkl")
    line = refusal("evaluate", shutil.copyfile(original, tmp_path / original.name))
    assert "shape (96,)" in line
    assert "BipedalWalkerHardcore-v2/" in line


@pytest.mark.parametrize("named", [False, True])
def test_ddpg_with_layer_norm_and_its_own_statistics_follows_the_formulas(named, tmp_path):
    path = shared_file(f"{TRAINED}/ddpg/BipedalWalker-v2.pkl")
    data, weights = load_pickle(path)
    if named:
        parts = "fc0/kernel fc0/bias LayerNorm/beta LayerNorm/gamma fc1/kernel fc1/bias"
        parts += " LayerNorm_1/beta LayerNorm_1/gamma pi/kernel pi/bias"
        names = [f"model/pi/{part}:0" for part in parts.split()]
        names += [f"input/obs_rms/{part}:0" for part in ("runningsum", "runningsumsq", "count")]
        spaces = {"observation_space": box(-np.inf, np.inf, 24), "action_space": box(-1, 1, 4)}
        kept = {key: data[key] for key in data if not isinstance(data[key], Record)}
        arrays = dict(zip(names, weights[:10] + weights[-3:], strict=True))
        path = saved(tmp_path, kept | spaces | {"policy": data["policy"]}, arrays)
    seen = np.random.default_rng(0).normal(0.3, 1, (16, 24))
    total, squares, count = weights[-3:]
    variance = np.maximum(squares / count - (total / count) ** 2, 0.01)
    x = np.clip((seen - total / count) / np.sqrt(variance), -5, 5)
    for kernel, bias, beta, gamma in (weights[:4], weights[4:8]):
        y = x @ kernel + bias
        x = np.maximum((y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True) * gamma + beta, 0)
    expected = np.tanh(x @ weights[8] + weights[9])
    np.testing.assert_allclose(rlrepro.load_policy(path).act(seen), expected, atol=1e-4)


@pytest.mark.regression
@pytest.mark.parametrize(
    ("name", "sample", "published", "deviation"),
    [
        ("a2c/BipedalWalkerHardcore-v2", True, 102.8, 136),
        ("ddpg/BipedalWalker-v2", False, 94.2, 143),
    ],
)
def test_the_walkers_score_what_the_zoo_published(name, sample, published, deviation):
    pytest.importorskip("Box2D")
    result = rlrepro.evaluate(shared_file(f"{TRAINED}/{name}.pkl"), episodes=30, sample=sample)
    assert abs(result.mean - published) < 3 * deviation / np.sqrt(30)


def test_an_atari_agent_keeps_the_zoos_wrappers_on_any_game(tmp_path):
    data, weights, _ = recorded_agent("cnn")
    data |= {"observation_space": box(0, 255, (84, 84, 4)), "action_space": discrete(3)}
    weights["model/c1/w:0"] = np.zeros((8, 8, 4, 32), np.float32)
    weights["model/fc1/w:0"] = np.zeros((3136, 512), np.float32)
    rlrepro.load_policy(saved(tmp_path, data, weights), "freeway").save(tmp_path / "ours.h5")
    env = rlrepro.load_policy(tmp_path / "ours.h5", "skiing").spec.env
    assert (env.id, env.preprocessing) == ("skiing", "area")
    assert env.restart_after_lost_life
    assert not env.repeats_first_image


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("ppo2/Acrobot-v1", {"vf_fc0/w": 2, "vf_fc1/b": 7, "vf/w": 8}),
        ("ddpg/Pendulum-v0", {"qf/fc0/w": 6, "qf/fc1/w": 8, "qf/qf_output/b": 11}),
    ],
)
def test_a_warm_start_gets_the_critic_and_the_statistics(name, places):
    path = shared_file(f"{TRAINED}/{name}.pkl")
    critic, weights = read_start(path, "CartPole-v1").critic, load_pickle(path)[1]
    for key, place in places.items():
        np.testing.assert_array_equal(critic[key], weights[place])
    if name.startswith("ppo2"):
        assert (
            critic["ret_rms/var"] == load_pickle(path.with_suffix("") / "ret_rms.pkl").fields["var"]
        )
        assert critic["obs_rms/count"] > 900_000


def test_an_environment_that_stacks_by_itself_is_not_stacked_again(tmp_path):
    data, weights, _ = recorded_agent("mlp_multidiscrete")
    path = saved(tmp_path, data, weights)
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/config.yml").write_text("frame_stack: 5")
    stacking = partial(Echo, spaces.MultiDiscrete([3, 4]), spaces.Box(-1, 1, (5,)))
    assert rlrepro.load_policy(path).spec.stacked_frames == 5
    assert rlrepro.load_policy(path, stacking).spec.stacked_frames == 1
