"""Scoring a policy or a file, and which code a file may run."""

import json
import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import odd_envs
import pytest
from toys import cartpole_policy

import rlrepro
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.evaluation import evaluate
from rlrepro.system import user_code

TRIPLED = {"entry_point": "odd_envs:Scaled", "kwargs": {"by": 3}}
CARTPOLE_OF_ONES_OWN = EnvConfig(id="gymnasium.envs.classic_control:CartPoleEnv")


def still(**env):
    """A policy that does nothing on odd_envs:Sized, or on whatever `env` says."""
    with user_code.trusting("odd_envs"):
        info = describe(EnvConfig(id="odd_envs:Sized"))
    layer = Layer(kind="dense", name="out", units=2)
    network = Architecture(input_shape=(2,), layers=(layer,), head=Head(kind="identity"))
    config = EnvConfig(**{"id": "odd_envs:Sized"} | env)
    return Policy(PolicySpec(network, config, info.observation, info.action), np.zeros(6))


def test_a_policy_is_scored_as_its_file_is_and_numbers_may_be_floats(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    policy = still(id="odd_envs:Drift")
    policy.save(tmp_path / "policy.h5")
    result = evaluate(policy, episodes=1e1, seed=2.0, max_steps=5e0)
    assert (result.lengths, result.cut) == ([5] * 10, 10)
    assert result == evaluate("~/policy.h5", seed=2, max_steps=5, trust="odd_envs")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"episodes": 1e9}, "episodes is 1000000000.0; give a whole number from 1 to 1,000,000"),
        ({"episodes": 2.5}, "give a whole number"),
        ({"generation": 3}, "leave them out"),
        ({"env": odd_envs.Sized()}, "a class or function"),
    ],
)
def test_a_bad_argument_is_refused(arguments, problem):
    with pytest.raises(rlrepro.InputError, match=problem):
        evaluate(still(), **arguments)


def test_another_environment_keeps_the_wrappers_but_not_the_arguments():
    policy = still(kwargs={"pay": 1, "length": 2}, wrappers=[TRIPLED])
    assert evaluate(policy, env=odd_envs.Sized).mean == 1 * 3 * 2
    assert evaluate(policy, env=partial(odd_envs.Sized, pay=5)).mean == 5 * 3 * 3


def test_a_game_that_reaches_its_frame_limit_is_cut(tmp_path):
    genome = tmp_path / "genome.json"
    genome.write_text(json.dumps({"seeds": [0], "model": "Model", "game": "breakout"}))
    policy = rlrepro.load_policy(genome)
    env = policy.spec.env.model_copy(update={"max_episode_steps": 300})
    result = evaluate(Policy(replace(policy.spec, env=env), policy.theta), episodes=1)
    assert (result.lengths, result.cut) == ([300], 1)


def test_a_tasks_own_time_limit_cuts_nothing():
    assert evaluate(still(id="odd_envs:limited")).cut == 0


@pytest.mark.parametrize(
    ("head", "changes", "asked", "played"),
    [
        ("categorical", {}, None, "sampled"),
        ("categorical", {}, False, "deterministic"),
        ("argmax", {}, None, "deterministic"),
        ("argmax", {}, True, "deterministic"),
        ("categorical", {"env": CARTPOLE_OF_ONES_OWN}, None, "deterministic"),
        ("categorical", {"env": CARTPOLE_OF_ONES_OWN, "sampled": True}, None, "sampled"),
    ],
)
def test_a_policy_plays_as_its_published_score_was_played(head, changes, asked, played):
    spec = cartpole_policy().spec
    network = spec.architecture.model_copy(update={"head": Head(kind=head)})
    undecided = Policy(replace(spec, architecture=network, **changes), np.zeros(10))
    result = evaluate(undecided, sample=asked, progress=False)
    # Pushed always to the left, the pole falls within 11 steps.
    assert (result.actions, max(result.lengths) > 11) == (played, played == "sampled")


def test_what_stood_in_for_a_missing_part_is_saved_and_said(tmp_path, answer):
    policy = cartpole_policy()
    Policy(replace(policy.spec, stand_ins=("Made up.",)), policy.theta).save(tmp_path / "old.h5")
    result = answer("evaluate", tmp_path / "old.h5", "--env", "CartPole-v0", "--episodes", 1)
    assert result["stand_ins"] == ["Made up."]


def test_a_long_episode_shows_progress_before_it_ends(monkeypatch):
    lines, shown = [], threading.Event()
    monkeypatch.setattr("rlrepro.streams.LOG_SECONDS", 0.01)
    monkeypatch.setattr(sys.stderr, "write", lambda text: (lines.append(text), shown.set()))
    env = partial(odd_envs.Faulty, lambda *result: shown.wait(60) and result)
    evaluate(still(), env=env, episodes=2)
    assert ": 0 of 2 episodes in 00:0" in lines[0]
