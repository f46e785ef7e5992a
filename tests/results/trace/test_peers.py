"""Traces against code that shares nothing with ours: Stable-Baselines3, and a PPO in PyTorch."""

import json
import subprocess
from pathlib import Path

import pytest

from rlrepro.results.trace import reference
from rlrepro.results.trace.comparison import compare_traces

ROOT = Path(__file__).parents[3]
PYTHON, EXAMPLES = ROOT / ".venv-bench/bin/python", ROOT / "examples/trace"
pytestmark = pytest.mark.skipif(
    not PYTHON.exists(), reason="PyTorch is in .venv-bench: make .venv-bench/installed"
)

# PyTorch takes seconds to load, so one process runs every script that it is sent.
RUNNER = """
import json, runpy, sys
for line in sys.stdin:
    sys.argv = json.loads(line)
    runpy.run_path(sys.argv[0])
    print("done", flush=True)
"""

# By name: the sound code, the fault, the array that shows it, and words of the explanation.
FAULTS = {
    "log_probs averaged over the action": (
        "log_prob(actions).sum(-1)",
        "log_prob(actions).mean(-1)",
        "log_probs",
        "0.3333 times ours",
    ),
    "advantages ignore episodes' ends": (
        "next_values[t] * ~terminal[t] - values[t]\n"
        "        following = advantages[t] = error + gamma * lam * following * ~ended[t]",
        "torch.cat([values, next_values[-1:]])[t + 1] - values[t]\n"
        "        following = advantages[t] = error + gamma * lam * following",
        "advantages",
        "episodes' ends are ignored",
    ),
    "a time limit ends the task": (
        "~terminal[t]",
        "~ended[t]",
        "advantages",
        "limit ends the task",
    ),
    "returns without values": ("= advantages + values", "= advantages + rewards", "returns", None),
    "ratio upside down": ("log_probs - old_log_probs", "old_log_probs - log_probs", "ratios", None),
    "the better surrogate": ("torch.minimum", "torch.maximum", "policy_loss", None),
    "values broadcast against returns": (
        "observations) - returns)",
        "observations) - returns[:, None])",
        "value_loss",
        None,
    ),
    "entropy's sign": (
        '- settings["ent_coef"]',
        '+ settings["ent_coef"]',
        "loss",
        "the entropy has the wrong sign",
    ),
    "deviation detached": (
        'weights["head/logstd"].exp()',
        'weights["head/logstd"].detach().exp() + 0 * weights["head/logstd"]',
        "gradients/head/logstd",
        None,
    ),
    "gradients never zeroed": ("adam.zero_grad()", "pass", "final_weights/pi_fc0/w", None),
}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Runs a script on a trace in the peers' Python, and compares what it wrote."""
    mine = tmp_path_factory.mktemp("peer") / "mine.npz"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PYTHON, "-c", RUNNER], **pipes) as peer:

        def run(script, trace, *flags):
            mine.unlink(missing_ok=True)
            print(json.dumps([*map(str, (script, trace, mine)), *flags]), file=peer.stdin)
            peer.stdin.flush()
            assert peer.stdout.readline() == "done\n"
            return compare_traces(trace, mine)

        yield run


@pytest.fixture(scope="module")
def ppo(tmp_path_factory):
    pytest.importorskip("mujoco")
    path = tmp_path_factory.mktemp("trace") / "ppo.npz"
    reference.trace(
        "ppo/mujoco", path, overrides={"ent_coef": 0.01, "time_limit_is_terminal": False}
    )
    return path


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """With only the variants that a test names, since each takes a second."""
    every_variant = reference._variants

    def make(config, *wanted, **overrides):
        def variants(*arguments):
            kept = *wanted, "episodes' ends are ignored"
            return (variant for variant in every_variant(*arguments) if variant[0] in kept)

        monkeypatch.setattr(reference, "_variants", variants)
        reference.trace(config, tmp_path / "ref.npz", overrides=overrides)
        return tmp_path / "ref.npz"

    return make


def explained(comparison):
    return {each.array.partition("/")[0]: each.explanations for each in comparison.differences}


def test_the_small_ppo_agrees_in_every_array(compared, ppo):
    comparison = compared(EXAMPLES / "small_ppo.py", ppo)
    assert comparison.agrees, comparison
    assert comparison.not_given == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_at_its_array(compared, ppo, tmp_path, name):
    sound, fault, array, words = FAULTS[name]
    source = (EXAMPLES / "small_ppo.py").read_text()
    assert source.count(sound) == 1
    (tmp_path / "faulty.py").write_text(source.replace(sound, fault))

    comparison = compared(tmp_path / "faulty.py", ppo)
    assert comparison.first_difference == array
    explanations = comparison.differences[0].explanations
    assert [words in each for each in explanations] == ([True] if words else [])


def test_stable_baselines3s_ppo_differs_in_the_deviation_and_the_half(compared, ppo):
    found = explained(compared(EXAMPLES / "sb3.py", ppo))
    assert list(found.items())[:2] == [
        ("policy_loss", ["yours is what results when unbiased_advantage_std is true"]),
        ("value_loss", ["yours is 2 times ours"]),
    ]


@pytest.mark.parametrize("config", ["ppo/pendulum", "ppo/cartpole"])
def test_stable_baselines3s_ppo_agrees_after_the_remedies(compared, traced, config):
    remedies = {"time_limit_is_terminal": False, "unbiased_advantage_std": True, "cliprange_vf": -1}
    comparison = compared(EXAMPLES / "sb3.py", traced(config, **remedies), "--like-ours")
    assert comparison.agrees, comparison
    assert {"advantages", "loss", "gradients", "final_weights"} <= set(comparison.agreeing)


def test_stable_baselines3_clips_values_in_another_way(compared, traced):
    trace = traced("ppo/pendulum", time_limit_is_terminal=False, unbiased_advantage_std=True)
    assert compared(EXAMPLES / "sb3.py", trace, "--like-ours").first_difference == "value_loss"


def test_stable_baselines3s_a2c_bootstraps_at_a_time_limit(compared, traced):
    trace = traced("a2c/pendulum", "a time limit does not end the task")
    found = explained(compared(EXAMPLES / "sb3.py", trace))
    assert next(iter(found.items())) == (
        "returns",
        ["yours is what results when a time limit does not end the task"],
    )


def test_stable_baselines3s_a2c_otherwise_differs_only_in_its_rmsprop(compared, traced):
    trace = traced(
        "a2c/cartpole",
        "optimiser is rmsprop_outer_epsilon",
        time_limit_is_terminal=False,
        ent_coef=0.01,
    )
    assert explained(compared(EXAMPLES / "sb3.py", trace)) == {
        "new_weights": ["yours is what results when optimiser is rmsprop_outer_epsilon"]
    }
    comparison = compared(EXAMPLES / "sb3.py", trace, "--like-ours")
    assert comparison.agrees, comparison


def test_stable_baselines3s_ddpg_follows_its_new_critic_and_else_agrees(compared, traced):
    remedies = {"time_limit_is_terminal": False, "actions_join_at": "input"}
    trace = traced("ddpg/pendulum", "actor_follows_critic is true", **remedies)
    assert next(iter(explained(compared(EXAMPLES / "sb3.py", trace, "--like-ours")).items())) == (
        "actor_loss",
        ["yours is what results when actor_follows_critic is true"],
    )
    epsilon = "Adam adds ε after correcting its bias, as PyTorch's does"
    trace = traced("ddpg/pendulum", epsilon, actor_follows_critic=True, **remedies)
    assert next(iter(explained(compared(EXAMPLES / "sb3.py", trace)).items())) == (
        "new_critic_weights",
        [f"yours is what results when {epsilon}"],
    )
    comparison = compared(EXAMPLES / "sb3.py", trace, "--like-ours")
    assert comparison.agrees, comparison
    assert "new_target_actor_weights" in comparison.agreeing
