"""A population method written against public names alone."""

import subprocess
import sys
from runpy import run_path

import pytest

import rlrepro
from support import ROOT

EXAMPLE = ROOT / "examples" / "cross_entropy.py"


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    config = run_path(str(EXAMPLE))["CONFIG"]
    return lambda name, **options: rlrepro.train(config, tmp_path / name, progress=False, **options)


def test_it_learns_with_the_same_bits_on_one_worker_and_two_and_across_a_resume(train):
    # 200 members are several blocks of compiled episodes, so both workers get some.
    options = {"overrides": {"population": 200}}
    one = train("one", workers=1, iterations=8, **options)
    begun = train("two", workers=2, iterations=3, **options)
    two = rlrepro.resume(begun.run, iterations=8, workers=2, trust="cross_entropy", progress=False)
    assert one.weights_sha256 == two.weights_sha256 != begun.weights_sha256
    assert rlrepro.evaluate(rlrepro.load_policy(one.run)).mean > 400  # random play lasts 22 steps


@pytest.mark.regression
def test_it_runs_as_a_program(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "The best policy averages 500\n", done.stderr
