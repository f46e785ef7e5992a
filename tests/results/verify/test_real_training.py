"""`verify` on a real algorithm, with as few seeds as will show each verdict."""

import pytest

import rlrepro
from rlrepro.errors import InputError
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.parallel.local import run_all


@pytest.mark.regression
def test_ppo_on_hopper_follows_the_papers_curve(tmp_path):
    verification = rlrepro.verify("ppo/mujoco", env="Hopper-v4", steps=200_000, out=tmp_path)
    assert verification, verification


@pytest.mark.regression
def test_ppo_on_hopper_fails_at_a_tiny_learning_rate(tmp_path):
    flags = {"env": "Hopper-v4", "steps": 200_000, "overrides": {"learning_rate": 1e-6}}
    assert rlrepro.verify("ppo/mujoco", out=tmp_path, **flags).verdict == "fail"


def test_ppo_that_does_not_learn_fails_against_ppo_that_does(verify, tmp_path):
    flags = ["ppo/cartpole-quick", "--seeds", 1, "--steps", 40_000, "--out", tmp_path / "runs"]
    verify(*flags, "--save-baseline", tmp_path / "ppo.json")
    assert verify(*flags, "--against", tmp_path / "ppo.json")[0] == 0
    code, (result,) = verify(*flags, "--set", "learning_rate=0", "--against", tmp_path / "ppo.json")
    assert (code, result["changes"]) == (1, ["learning_rate = 0.0 (the baseline has 0.001)"])
    assert result["score"] == pytest.approx(result["random_play"], abs=3)


def test_seeds_in_parallel_equal_seeds_in_turn(tmp_path):
    def runs(workers):
        flags = {"seeds": 2, "iterations": 1, "out": tmp_path / str(workers), "workers": workers}
        (result,) = rlrepro.verify("rs/cartpole-quick", progress=False, **flags).results
        return [(run.seed, run.score, run.weights_sha256) for run in result.runs]

    first, second = runs(2)
    assert [first, second] == runs(1)
    assert first[2] != second[2]


def test_parallel_results_keep_their_order():
    assert run_all(abs, [-3, 1, -2, 0, -5], workers=2) == [3, 1, 2, 0, 5]


def test_a_workers_refusal_reaches_the_caller(tmp_path):
    with pytest.raises(InputError, match="absent"):
        run_all(read_document, [tmp_path / "absent.toml"] * 2, workers=2)
