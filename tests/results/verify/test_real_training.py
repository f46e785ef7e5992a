"""`verify` on a real algorithm, with as few seeds as will show each verdict."""

import re

import pytest

import rlrepro
from support import ROOT


@pytest.mark.regression
@pytest.mark.quick
def test_the_documented_pytest_example_passes_and_fails_without_a_critic(tmp_path, monkeypatch):
    def verify_other_seeds(*arguments, verify=rlrepro.verify, **flags):
        return verify(*arguments, seed=100, overrides=overrides, **flags)

    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/verifying.md").read_text(), re.S)
    example, overrides = {"__file__": tmp_path / "test_mine.py"}, {}
    exec(code, example)
    rlrepro.verify("ppo/cartpole-quick", out=tmp_path, save_baseline=tmp_path / "cartpole.json")
    monkeypatch.setattr(rlrepro, "verify", verify_other_seeds)
    example["test_ppo_still_learns"](tmp_path)
    overrides["vf_coef"] = 0.001
    with pytest.raises(AssertionError, match=r"<(fail|inconclusive): ours"):
        example["test_ppo_still_learns"](tmp_path)


def test_seeds_in_parallel_equal_seeds_in_turn(tmp_path):
    def runs(workers):
        flags = {"seeds": 2, "iterations": 1, "out": tmp_path / str(workers), "workers": workers}
        (result,) = rlrepro.verify("rs/cartpole-quick", progress=False, **flags).results
        return [(run.seed, run.score, run.weights_sha256) for run in result.runs]

    first, second = runs(2)
    assert [first, second] == runs(1)
    assert first[2] != second[2]
