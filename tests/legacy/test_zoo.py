"""The zoo's hyperparameter files. Its own two are held to configs that were written apart."""

import codecs
import random
from contextlib import suppress

import pytest
import yaml

import rlrepro
from rlrepro.errors import InputError
from rlrepro.runs.config.resolve import load_experiment
from support import shared_file

ROW = "CartPole-v1:\n  n_timesteps: !!float 1e3\n  policy: 'MlpPolicy'\n"
DDPG = ROW.replace("CartPole-v1", "Pendulum-v0")


@pytest.fixture
def write(tmp_path):
    def write(text, name="ppo2.yml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def settings(write):
    def read(*lines, name="ppo2.yml", row=ROW, **flags):
        path = write(row + "".join(f"  {line}\n" for line in lines), name)
        return load_experiment(path, env=row.partition(":")[0], **flags).settings

    return read


@pytest.mark.parametrize(
    ("file", "env", "shipped"),
    [
        ("ppo2.yml", "CartPole-v1", "ppo/cartpole-quick"),
        ("ppo2.yml", "Pendulum-v0", "ppo/pendulum"),
        ("ppo2.yml", "Acrobot-v1", "ppo/acrobot"),
        ("ppo2.yml", "LunarLander-v2", "ppo/lunarlander"),
        ("ppo2.yml", "LunarLander-v3", "ppo/lunarlander"),
        ("ppo2.yml", "BreakoutNoFrameskip-v4", "ppo/atari-zoo"),
    ],
)
def test_a_row_is_the_config_that_was_written_from_it(file, env, shipped):
    found = load_experiment(shared_file(f"cases/zoo/{file}"), env=env)
    assert found.identity() == load_experiment(shipped).identity()


@pytest.mark.parametrize(
    ("file", "refused"),
    [
        (
            "ppo2.yml",
            dict.fromkeys(["Walker2DBulletEnv-v0", "HalfCheetahBulletEnv-v0"], "env_wrapper")
            | dict.fromkeys(["MiniGrid-DoorKey-5x5-v0", "MiniGrid-FourRooms-v0"], "env_wrapper"),
        ),
        ("dqn.yml", {"MountainCar-v0": "param_noise"}),
    ],
)
def test_every_row_is_read_or_refused_by_its_key(write, file, refused):
    rows = yaml.safe_load(shared_file(f"cases/zoo/{file}").read_text())
    for name, row in rows.items():
        env = "pong" if name == "atari" else "CartPole-v1"  # PyBullet and MiniGrid are absent
        path = write(yaml.safe_dump({"atari" if name == "atari" else env: row}), file)
        if name in refused:
            with pytest.raises(InputError, match=rf"\.{refused[name]} = "):
                load_experiment(path, env=env)
        else:
            assert load_experiment(path, env=env).steps == row["n_timesteps"]


@pytest.mark.slow
def test_a_row_trains_to_the_bits_of_the_same_settings_in_our_keys(write, tmp_path):
    path = write(ROW + "  n_steps: 64\n  learning_rate: lin_1e-3\n  normalize: true\n")
    ours = {"n_steps": 64, "learning_rate": 1e-3, "lr_schedule": "linear"}
    ours |= {"norm_obs": True, "norm_reward": True, "time_limit_is_terminal": True}
    config = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 1000, "settings": ours}
    flags = {"workers": 1, "progress": False}
    theirs = rlrepro.train(path, tmp_path / "a", env="CartPole-v1", **flags)
    assert theirs.weights_sha256 == rlrepro.train(config, tmp_path / "b", **flags).weights_sha256


def test_the_normaliser_has_its_own_discount_and_arguments(settings):
    found = settings("gamma: 0.9", "normalize: \"{'norm_reward': False, 'clip_obs': 5}\"")
    assert (found.norm_obs, found.norm_reward, found.clip_obs) == (True, False, 5)
    assert (found.gamma, found.norm_reward_gamma) == (0.9, 0.99)


def test_python_expressions_are_read_as_literals(settings):
    text = "dict(net_arch=[32, dict(pi=[8], vf=[4])], act_fun=tf.nn.relu)"
    found = settings(f"policy_kwargs: '{text}'", "frame_stack: 4", name="a2c.yml")
    assert found.model_dump(mode="json")["net_arch"] == [32, {"pi": [8], "vf": [4]}]
    assert (found.act_fun, found.frame_stack, found.learning_rate) == ("relu", 4, 7e-4)
    assert found.blank_history
    recurrent = settings(
        "policy_kwargs: dict(layers=[8])",
        overrides={"policy": "MlpLstmPolicy"} | {"nminibatches": 1},
    )
    assert recurrent.net_arch == (8, "lstm")


def test_ddpg_has_no_noise_unless_its_row_says_so(settings, caplog):
    assert settings(name="ddpg.yml", row=DDPG).noise_std == 0
    lines = ["noise_type: normal", "noise_std: 0.2", "memory_limit: 500", "normalize: true"]
    found = settings(*lines, "normalize_returns: False", name="ddpg.yml", row=DDPG)
    assert (found.noise_type, found.noise_std, found.buffer_size) == ("normal", 0.2, 500)
    assert not found.norm_obs
    assert "Pendulum-v0.normalize is ignored" in caplog.text


@pytest.mark.parametrize(
    ("env", "layers", "value_layers", "normalised"),
    [("CartPole-v1", (64,), (64,), True), ("PongNoFrameskip-v4", (), (64, 64), False)],
)
def test_dqn_gives_the_value_layers_of_its_own(env, layers, value_layers, normalised):
    found = load_experiment(shared_file("cases/zoo/dqn.yml"), env=env).settings
    assert (found.layers, found.value_layers, found.layer_norm) == (
        layers,
        value_layers,
        normalised,
    )
    assert (found.dueling, found.double_q, found.max_grad_norm) == (True, True, 10)


def test_set_takes_the_zoos_keys_and_ours(write):
    changes = {"n_timesteps": 5e4, "cliprange": "lin_0.3", "norm_obs": True, "env_wrapper": "none"}
    path = write(ROW + "  env_wrapper: a.B\n", "renamed.yaml")
    found = load_experiment(path, algo="ppo2", env="CartPole-v1", overrides=changes)
    assert (found.horizon, found.settings.cliprange, found.settings.norm_obs) == (50_000, 0.3, True)
    assert found.settings.cliprange_schedule == "linear"


def test_a_file_means_the_same_however_it_was_saved(write):
    clean = load_experiment(write(ROW), env="CartPole-v1")
    saved = write(codecs.BOM_UTF8 + ROW.replace("\n", "\r\n").encode())
    assert load_experiment(saved, env="CartPole-v1") == clean


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("ppo2.yml", ROW + "  n_step: 5", ["CartPole-v1.n_step = 5", "'n_steps'"]),
        ("ppo2.yml", ROW + "  gamma: 7", ["CartPole-v1.gamma = 7"]),
        ("ppo2.yml", ROW + "  cliprange: exp_0.1", ["CartPole-v1.cliprange = 'exp_0.1'"]),
        ("ppo2.yml", ROW + "  cliprange_vf: lin_0.5", ["CartPole-v1.cliprange_vf"]),
        ("ppo2.yml", ROW + "  normalize: open('mark', 'w')", ["normalize", "nothing is evaluated"]),
        ("ppo2.yml", ROW + "  policy_kwargs: dict(layers=[8]*2)", ["nothing is evaluated"]),
        ("ppo2.yml", ROW + "  policy_kwargs: dict(depth=2)", ["depth is not supported"]),
        ("ppo2.yml", ROW + "  x: !!python/object/apply:os.mkdir [mark]", ["not valid YAML"]),
        ("ppo2.yml", ROW + "  env_wrapper: os.mkdir", ["env_wrapper", "env.wrappers"]),
        ("ppo2.yml", ROW.replace("Mlp", "My"), ["CartPole-v1.policy = 'MyPolicy'"]),
        ("ppo2.yml", "CartPole-v1: {policy: MlpPolicy}", ["n_timesteps is missing"]),
        ("ppo2.yml", DDPG, ["no row for CartPole-v1", "Pendulum-v0"]),
        ("ppo2.yml", ROW + "\tgamma: 1", ["not valid YAML", "line 4"]),
        ("ppo2.yml", "a: &a [1]\nb: [*a, *a]", ["alias"]),
        ("ppo2.yml", "algorithm: ppo", [".toml"]),
        ("ppo2.yml", ROW + "#" * 2**16, ["bytes"]),
        ("dqn.yml", ROW + "  param_noise: True", ["--set param_noise=false"]),
        ("a2c.yml", ROW + "  gae_lambda: 0.9", ["Stable-Baselines3"]),
        ("sac.yml", ROW, ["ppo2.yml, a2c.yml", "--algo"]),
    ],
    ids=range(19),
)
def test_what_cannot_be_honoured_is_refused_by_name(
    write, refusal, tmp_path, monkeypatch, name, text, words
):
    monkeypatch.chdir(tmp_path)
    line = refusal("show", write(text, name), "--env", "CartPole-v1")
    assert [word for word in [name, *words] if word not in line] == [], line
    assert not (tmp_path / "mark").exists()


def test_the_environment_is_asked_for(write, refusal):
    assert "give --env, and choose from CartPole-v1" in refusal("show", write(ROW))


@pytest.mark.parametrize("name", ["ppo2.yml", "ddpg.yml", "dqn.yml"])
def test_a_row_of_odd_values_loads_or_is_refused(settings, name):
    rng, row = random.Random(0), DDPG if name == "ddpg.yml" else ROW
    keys = ["policy", "policy_kwargs", "normalize", "frame_stack", "n_envs", "learning_rate", "1"]
    keys += ["cliprange_vf", "noise_type", "memory_limit", "n_timesteps", "gamma", "null"]
    values = ["[]", "{}", "[1]", "''", "null", "true", "-1", ".nan", "2001-01-01", "lin_", "4"]
    values += [
        "dict(layers=3)",
        "'{**a}'",
        "'[1]'",
        "dict(**a)",
        "!!int x",
        "!!bool x",
        "'{[]: 1}'",
    ]
    refused = 0
    for _ in range(150):
        refused += 1
        with suppress(InputError):
            settings(f"{rng.choice(keys)}: {rng.choice(values)}", name=name, row=row)
            refused -= 1
    assert 0 < refused < 150
