"""Users' environments through whole runs: training, workers, a resume, scoring and film."""

import json

import gymnasium
import odd_envs
import pytest
from gymnasium.envs.registration import EnvSpec

import rlrepro
from rlrepro.cli.main import run

QUICK = {"n_envs": 2, "n_steps": 8, "nminibatches": 1, "noptepochs": 2}
WRAPPED = """
extends = "es/pendulum-quick"
[env]
id = "odd_envs:Sized"
kwargs = { pay = 1 }
wrappers = [{ entry_point = "odd_envs:Scaled", kwargs = { by = 10 } }]
[settings]
population = 4
"""


def train(out, env, **more):
    more = {"workers": 1, "iterations": 1} | more
    return rlrepro.train("ppo/pendulum", out, env=env, overrides=QUICK, progress=False, **more)


def test_arguments_and_wrappers_hold_in_workers_on_resume_and_in_scoring(tmp_path, answer):
    (tmp_path / "mine.toml").write_text(WRAPPED)
    out, flags = tmp_path / "run", ("--iterations", 1, "--set", "env.kwargs.length=2")
    assert (
        answer("train", tmp_path / "mine.toml", *flags, "--workers", 2, "--out", out)["score"] == 20
    )
    assert answer("resume", out, "--iterations", 2, "--workers", 1)["score"] == 20
    assert answer("evaluate", out)["mean"] == 20
    assert answer("evaluate", out, "--generation", 2, "--offspring", 0)["mean"] == 20


@pytest.mark.regression
def test_a_lambda_gives_the_same_weights_in_workers_and_across_a_resume(tmp_path):
    def make():
        return odd_envs.Scaled(odd_envs.Drift(), by=3)

    whole = train(tmp_path / "whole", lambda: make(), iterations=2)
    train(tmp_path / "parts", lambda: make(), workers=2)
    parts = rlrepro.resume(tmp_path / "parts", iterations=2, workers=2, progress=False)
    assert parts.weights_sha256 == whole.weights_sha256
    by_name = rlrepro.evaluate(tmp_path / "parts/last.h5")
    assert by_name.returns == rlrepro.evaluate(tmp_path / "whole/last.h5", env=make).returns


@pytest.mark.regression
def test_an_old_gym_environment_trains_and_films(tmp_path):
    train(tmp_path / "run", "odd_envs:OldGym")
    assert run(["viz", str(tmp_path / "run"), "--out", str(tmp_path / "film.gif")]) == 0
    assert (tmp_path / "film.gif").read_bytes().startswith(b"GIF")


@pytest.mark.regression
def test_a_run_on_global_randomness_is_marked_as_not_repeatable(tmp_path):
    train(tmp_path / "run", "odd_envs:GlobalRandom")
    assert json.loads((tmp_path / "run/manifest.json").read_text())["repeatable"] is False


@pytest.mark.regression
def test_a_run_on_a_class_registered_as_cartpole_never_plays_the_real_one(
    tmp_path, monkeypatch, refusal
):
    with monkeypatch.context() as patch:
        spec = EnvSpec("CartPole-v1", odd_envs.Sized, kwargs={"pay": 67})
        patch.setitem(gymnasium.registry, spec.id, spec)
        assert train(tmp_path / "run", "CartPole-v1", workers=2).score == 3 * 67
    assert "defined or registered CartPole-v1" in refusal("evaluate", tmp_path / "run")
