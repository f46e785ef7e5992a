"""Every config trains, or is refused quickly and in one line."""

import json
import random
import resource
import subprocess

import pytest
from run_folders import environment, rlrepro_command

from rlrepro.cli import main
from rlrepro.runs.algorithms import ALGORITHMS, algorithm_class
from rlrepro.runs.config.resolve import shipped_names

# Moments of a run, counted in steps, episodes or generations. They size nothing.
DURATIONS = {"cutoff", "cutoff_growth.limit", "learning_starts", "mutation_schedule.duration"}
DURATIONS |= {"noise_fade_episodes", "noise_fade_steps", "noiseless_every", "patience"}
DURATIONS |= {"observation_generations", "policy_delay", "target_network_update_freq", "test_every"}


def choices_by_key(algorithm):
    """For each dotted key, the JSON schemas of what it takes."""
    schema = algorithm_class(algorithm).settings_type.model_json_schema()

    def walk(node, key):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        for choice in node.get("anyOf", ()):
            yield from walk(choice, key)
        for name, field in node.get("properties", {}).items():
            yield from walk(field, f"{key}.{name}".lstrip("."))
        if "anyOf" not in node and "properties" not in node:
            yield key, node

    found = {}
    for key, node in walk(schema, ""):
        found.setdefault(key, []).append(node)
    return found


def is_unbounded(node):
    if node.get("type") == "array" and "items" in node:
        return "maxItems" not in node or is_unbounded(node["items"])
    return node.get("type") == "integer" and node.get("maximum", node.get("le", 2**63)) > 10**9


def test_every_size_has_a_limit():
    unbounded = {
        key
        for algorithm in ALGORITHMS
        for key, nodes in choices_by_key(algorithm).items()
        if any(map(is_unbounded, nodes))
    }
    assert unbounded == DURATIONS


@pytest.mark.parametrize(
    ("config", "change"),
    [
        ("ddpg/pendulum", "buffer_size=1e9"),
        ("ppo/cartpole-quick", "n_steps=1e7"),
        ("ppo/cartpole-quick", "net_arch=[100000,100000]"),
        ("ga/cartpole-quick", "population=1e9"),
    ],
)
def test_a_size_past_its_limit_is_named(refusal, config, change):
    line = refusal("show", config, "--set", change)
    assert change.partition("=")[0] in line
    assert "give at most" in line


@pytest.mark.parametrize(
    ("gib", "config", "change", "words"),
    [
        (4, "ppo/cartpole-quick", "net_arch=[16384,16384]", "net_arch needs"),
        (4, "dqn/atari-zoo", "buffer_size=1e7", "buffer_size needs"),
        (1, "ppo/cartpole-quick", "gamma=0.9", "too little for TensorFlow"),
    ],
)
def test_a_run_too_large_for_the_process_is_refused(tmp_path, gib, config, change, words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (gib * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = rlrepro_command("train", config, "--out", tmp_path / "run", "--set", change)
    done = subprocess.run(
        command, env=environment(), preexec_fn=cap, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert f"may use {gib}.0 GiB" in done.stderr
    assert words in done.stderr
    assert not (tmp_path / "run").exists()


def odd_value(node, rng):
    if "enum" in node or "const" in node:
        return rng.choice(node.get("enum") or [node["const"]])
    if node.get("type") == "array":
        parts = node.get("prefixItems") or [node["items"]] * rng.randint(0, 3)
        return [odd_value(rng.choice(part.get("anyOf", [part])), rng) for part in parts]
    values = {
        "boolean": [True, False],
        "integer": [0, 1, 1, 2, 3, 7, 10**12],
        "number": [0, 1e-30, 0.5, 0.5, 1, 3, 1e30, -1],
        "null": ["none"],
    }
    return rng.choice(values.get(node.get("type"), ["", "nothing"]))


def odd_command(algorithm, rng):
    """A small config of the algorithm, with a few of its settings changed at random."""
    choices = choices_by_key(algorithm)
    names = [name for name in shipped_names() if name.startswith(f"{algorithm}/")]
    small = [n for n in names if any(word in n for word in ("cartpole", "pendulum", "maze"))]
    shrunk = {"population": 24, "parents": 2, "validation_candidates": 2, "validation_episodes": 1}
    shrunk |= {"test_episodes": 1, "min_steps": 0, "steps_per_iteration": 64, "learning_starts": 8}
    shrunk |= {"n_steps": 16, "n_envs": 2, "nminibatches": 2, "nb_train_steps": 2}
    changes = {key: value for key, value in shrunk.items() if key in choices}
    for key in rng.sample(sorted(choices), 4):
        changes[key] = odd_value(rng.choice(choices[key]), rng)
    flags = [f"--set=settings.{key}={json.dumps(value)}" for key, value in changes.items()]
    if rng.random() < 0.3:
        flags += ["--env", rng.choice(["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])]
    return ["train", rng.choice(small or names), "--iterations=1", "--workers=1", *flags]


QUICK = [("ga", 0), ("es", 0), ("ppo", 0)]
CASES = [
    pytest.param(name, seed, marks=[] if (name, seed) in QUICK else [pytest.mark.regression])
    for name in ALGORITHMS
    for seed in range(6)
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("algorithm", "seed"), CASES)
def test_any_settings_train_an_iteration_or_get_one_line(algorithm, seed, tmp_path, capsys):
    """Most draws are refused, so it draws until one passes validation."""
    rng = random.Random(f"{algorithm} {seed}")
    for _ in range(500):
        command = odd_command(algorithm, rng)
        code = main.run([*command, "--out", str(tmp_path / "run"), "--json"])
        output, errors = capsys.readouterr()
        if code != 2:
            break
        lines = [line for line in errors.splitlines() if not line.startswith("note: ")]
        assert [line[:7] for line in lines] == ["error: "], (command, errors)
    if code == 0:
        assert json.loads(output)["iterations"] == 1
    else:  # some numbers only training shows to be too large
        assert (code, "finite" in errors.splitlines()[-1]) == (1, True), (command, errors)
