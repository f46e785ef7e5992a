"""`verify` on a real algorithm, with as few seeds as will show each verdict."""

import re

import pytest

import rlrepro
from rlrepro.errors import InputError
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.parallel.local import run_all
from support import ROOT


@pytest.mark.regression
def test_ppo_on_hopper_follows_the_papers_curve(tmp_path):
    verification = rlrepro.verify("ppo/mujoco", env="Hopper-v4", steps=200_000, out=tmp_path)
    assert verification, verification


@pytest.mark.regression
def test_ppo_on_hopper_fails_at_a_tiny_learning_rate(tmp_path):
    flags = {"env": "Hopper-v4", "steps": 200_000, "overrides": {"learning_rate": 1e-6}}
    assert rlrepro.verify("ppo/mujoco", out=tmp_path, **flags).verdict == "fail"


def test_the_documented_pytest_example_passes_and_can_fail(tmp_path, monkeypatch):
    def verify_one_seed(*arguments, verify=rlrepro.verify, **flags):
        return verify(*arguments, seeds=1, steps=30_000, overrides=overrides, **flags)

    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/baselines.md").read_text(), re.S)
    example, overrides = {"__file__": tmp_path / "test_mine.py"}, {}
    exec(code, example)
    monkeypatch.setattr(rlrepro, "verify", verify_one_seed)
    rlrepro.verify("ppo/cartpole-quick", out=tmp_path, save_baseline=tmp_path / "cartpole.json")
    example["test_ppo_still_learns"](tmp_path)
    overrides["learning_rate"] = 0
    with pytest.raises(AssertionError) as failure:
        example["test_ppo_still_learns"](tmp_path)
    assert re.match(r"<fail: ours 2\d\.\d, baseline \d{3}\.\d;", repr(failure.value.args[0]))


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
