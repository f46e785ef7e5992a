import codecs
import random
from contextlib import suppress

import pytest

from rlrepro.cli import main
from rlrepro.errors import InputError
from rlrepro.runs.config.resolve import load_experiment, shipped_names

TOML = """\
extends = "ga/frostbite"
name = "mine"
description = "Caf\u00e9"
steps = 5000
[env]
id = "space_invaders"
[settings]
population = 100
"""
JSON = """{"extends": "ga/frostbite", "name": "mine", "description": "Caf\u00e9", "steps": 5e3,
"env": {"id": "space_invaders"}, "settings": {"population": 100.0}}"""
UPSTREAM = """{"game": "frostbite", "model": "Model", "population_size": 50, "timesteps": 1e6,
"episode_cutoff_mode": 500, "mutation_power": 0.002, "num_test_episodes": 2,
"selection_threshold": 5, "validation_threshold": 2, "num_validation_episodes": 3}"""


@pytest.fixture
def write(tmp_path):
    def write(content, name=None):
        name = name or "my confég" + (".json" if content[:1] == "{" else ".toml")
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("mark.toml", codecs.BOM_UTF8 + TOML.encode()),
        ("windows.TOML", TOML.replace("\n", "\r\n")),
        ("mac.toml", TOML.replace("\n", "\r")),
        ("floats.toml", TOML.replace("5000", "5e3").replace("100", "100.0")),
        ("camel.toml", TOML.replace("space_invaders", "SpaceInvaders")),
        ("gym.toml", TOML.replace("space_invaders", "SpaceInvadersNoFrameskip-v4")),
        ("plain.json", JSON),
        ("mark.json", codecs.BOM_UTF8 + JSON.encode()),
    ],
    ids=range(8),
)
def test_a_config_means_the_same_however_it_was_saved(write, name, saved):
    assert load_experiment(write(saved, name)) == load_experiment(write(TOML))


@pytest.mark.parametrize("name", ["scores.csv", "ppo.ini", "agent.pkl", "config"])
def test_another_kind_of_file_is_told_what_a_config_is(write, refusal, name):
    line = refusal("show", write(b"\x80\x04a,b", name))
    assert "a config is a .toml or .json file" in line
    assert ("rlrepro evaluate" in line) == name.endswith(".pkl")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TOML.replace("population", "popluation"), ["popluation", "'population'"]),
        (TOML.replace("space_invaders", "frostbit"), ["env.id", "frostbit", "'frostbite'"]),
        (TOML.replace("= 100", "= 5"), ["population", "5", "20"]),
        (TOML.replace("= 100", "= 99.5"), ["settings.population = 99.5", "whole number"]),
        (TOML.replace("= 100", "= true"), ["population = True", "whole number"]),
        (TOML.replace("5000", "-1"), ["steps = -1"]),
        (TOML.replace("5000", "inf"), ["steps = inf"]),
        ("population = 7\n" + TOML, ["write it as settings.population"]),
        (TOML + "population = 200\n", ["duplicate key", "population = 200"]),
        (JSON.replace('"steps"', '"name": "x", "steps"'), ["duplicate key 'name'"]),
        (TOML.replace("steps = ", "steps =\u00a0"), ["`steps =\\xa05000`"]),
        (TOML.encode("latin-1"), ["save it as UTF-8"]),
        (TOML.encode("utf-16"), ["save it as UTF-8"]),
        (TOML.replace("ga/frostbite", "my confég.toml"), ["circle"]),
        (TOML.replace("ga/frostbite", "ga/frostbit"), ["extends", "'ga/frostbite'"]),
        ('algorithm = "pop"\nenv = "maze"', ["algorithm = 'pop'", "ppo"]),
        ("", ["algorithm is missing"]),
        ("format_version = 99\n" + TOML, ["upgrade"]),
        ("a = " + "[" * 5000, ["nested"]),
        ('{"a": ' * 50_000, ["nested"]),
        ("#" * 2**21, ["bytes"]),
        ("a" + ".a" * 100_000 + " = 1", ["nested"]),
        ("[a" + ' . "b"' * 100_000 + "]", ["nested"]),
        (TOML.replace("5000", "0x" + "f" * 10_000), ["steps is a number of over 100 digits"]),
        (TOML.replace("5000", "200.000"), ["steps", "write 200 or 200000"]),
        (JSON.replace("5e3", "200.000"), ["steps", "write 200 or 200000"]),
        (TOML + "population_sise = 3", ["unknown key"]),
    ],
    ids=range(27),
)
def test_a_bad_config_gets_one_line_and_no_run(write, refusal, tmp_path, content, words):
    line = refusal("train", write(content), "--out", tmp_path / "run")
    assert [word for word in ["my confég.", *words] if word not in line] == [], line
    assert not (tmp_path / "run").exists()


def test_set_takes_bare_and_dotted_keys(refusal):
    bare = load_experiment("ga/frostbite", overrides={"population": 64})
    assert bare.settings.population == 64
    assert bare == load_experiment("ga/frostbite", overrides={"settings.population": 64})
    assert "'population'" in refusal("show", "ga/frostbite", "--set", "populaton=64")
    assert "is 'population'" in refusal("show", "ga/frostbite", "--set", "population_size=64")
    assert "--set population = 'x'" in refusal("show", "ga/frostbite", "--set", "population=x")


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        ("ddpg/pendulum", "--set batch_sise=64", "did you mean 'batch_size'"),
        ("ppo/cartpole", "--set n_timesteps=1e5", "is 'steps' here"),
        ("ddpg/pendulum", "--set learning_rate=1e-3", "is 'actor_lr' or 'critic_lr' here"),
        ("rs/cartpole-quick", "--set mutation_power=1", "it belongs to ga, "),
        ("ppo/cartpole", "--set normalize=true", "is 'norm_obs' or 'norm_reward' here"),
        ("ppo/cartpole", "--set gae_lambda=0.9", "is 'lam' here"),
        ("ppo/cartpole", "--steps 200.000", "write 200 or 200000"),
        ("ppo/cartpole", "--set steps=200.000", "write 200 or 200000"),
        ("ppo/cartpole", "--steps 200,000", "give a whole number"),
        ("ppo/cartpole", "--steps 1e999999999", "give a whole number"),
        ("ppo/cartpole", "--set steps=0x" + "f" * 10_000, "give a whole number"),
    ],
    ids=range(11),
)
def test_a_flag_from_another_program_or_country_is_told_what_works(refusal, config, flags, words):
    assert words in refusal("show", config, *flags.split())


def test_only_a_count_can_be_read_two_ways(write):
    config = write('extends = "ppo/cartpole"\nsettings.gamma = 1.000')
    assert load_experiment(config).settings.model_dump_json(include={"gamma"}) == '{"gamma":1.0}'


def test_upstreams_file_is_set_and_refused_in_its_own_keys(write, refusal):
    assert load_experiment(write(UPSTREAM), overrides={"timesteps": 77}).steps == 77
    assert "timesteps" in refusal("show", write(UPSTREAM.replace("1e6", "-3")))
    assert "game" in refusal("show", write(UPSTREAM.replace('"game": "frostbite",', "")))


def test_a_shorter_budget_leaves_the_schedules_alone():
    assert load_experiment("ppo/cartpole-quick", steps=10_000).horizon == 100_000
    assert load_experiment("ppo/cartpole-quick", steps=300_000).horizon == 300_000
    assert load_experiment("ppo/cartpole-quick", overrides={"steps": 10_000}).horizon == 10_000


@pytest.mark.parametrize("name", shipped_names())
def test_what_show_prints_is_the_same_config(name, write, capsys):
    assert main.run(["show", name]) == 0
    again, shipped = load_experiment(write(capsys.readouterr().out)), load_experiment(name)
    assert again.model_dump(exclude={"departures"}) == shipped.model_dump(exclude={"departures"})
    assert shipped.source
    assert shipped.pins


@pytest.mark.parametrize("sound", [TOML, JSON, UPSTREAM], ids=["toml", "json", "upstream"])
def test_a_mangled_config_loads_or_is_refused(write, sound):
    rng = random.Random(0)
    values = ["[]", "{}", "[1]", '""', "null", "true", "-1", "1e999", "nan", "9" * 30, '"\\u0000"']
    refused = 0
    for _ in range(400):
        words = sound.replace(",", " ,").replace("\n", " \n ").split(" ")
        words[rng.randrange(len(words))] = rng.choice(values + words)
        refused += 1
        with suppress(InputError):
            load_experiment(write(" ".join(words)))
            refused -= 1
    assert 0 < refused < 400


def test_settings_by_env_follow_the_environment_in_any_spelling(write, refusal):
    write(TOML + "[settings_by_env.SeaquestNoFrameskip-v4]\npopulation = 200\n", "base.toml")
    child = write('extends = "base.toml"')

    def population(**flags):
        return load_experiment(child, **flags).settings.population

    assert (population(), population(env="seaquest")) == (100, 200)
    assert population(env="Seaquest", overrides={"population": 300}) == 300
    misspelt = write(TOML + "[settings_by_env.seaqest]\npopulation = 200\n")
    assert "settings_by_env.seaqest" in refusal("show", misspelt)


def test_a_key_is_the_same_in_either_spelling(write):
    base = load_experiment("es/humanoid").settings.optimizer
    child = write('extends = "es/humanoid"\n[settings.optimiser]\nlearning_rate = 0.5')
    wanted = base.model_copy(update={"learning_rate": 0.5})
    assert load_experiment(child).settings.optimizer == wanted
    changed = load_experiment("es/humanoid", overrides={"optimiser.learning_rate": 0.5})
    assert changed.settings.optimizer == wanted
    agent = load_experiment({"algorithm": "a2c", "env": "maze", "settings": {"optimizer": "adam"}})
    assert agent.settings.optimiser == "adam"
