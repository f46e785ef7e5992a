from types import SimpleNamespace

import pytest

from rlrepro.cli import main
from rlrepro.runs import estimate
from rlrepro.runs.config.resolve import load_experiment


@pytest.fixture
def estimate_of(monkeypatch):
    """The estimate for an algorithm that only moves a false clock."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(estimate, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(step, **budget):
        def make(experiment, resources, progress):
            algorithm = SimpleNamespace(steps=0, close=lambda: None)
            algorithm.step = lambda: step(algorithm, clock, progress)
            return algorithm

        monkeypatch.setattr(estimate, "make_algorithm", make)
        return estimate.estimate(load_experiment("ga/cartpole-quick", **budget))

    return run


def compiling_agent(algorithm, clock, progress):
    clock.now += 1 if algorithm.steps else 31
    algorithm.steps += 100


def long_generation(algorithm, clock, progress):
    """1,000 episodes of a second and 500 steps."""
    for done in range(1, 1001):
        clock.now += 1
        progress("offspring", done, 1000, 500 * done)
    pytest.fail("the sample should have ended the generation")


def test_compilation_is_counted_once(estimate_of):
    found = estimate_of(compiling_agent, steps=1_000_000)
    assert (found.seconds, found.steps_per_second, found.sampled_seconds) == (10_030, 100, 41)
    assert found.describe().startswith("about 2.8 hours a seed")


def test_a_budget_shorter_than_the_sample_is_simply_run(estimate_of):
    assert estimate_of(compiling_agent, steps=100).seconds == 31


def test_a_long_generation_is_sampled_from_within(estimate_of):
    found = estimate_of(long_generation, steps=250_000_000)
    assert (found.seconds, found.sampled_seconds) == (500_000, 11)


def test_a_budget_in_generations_gives_a_lower_bound(estimate_of):
    found = estimate_of(long_generation, iterations=600)
    assert found.seconds == pytest.approx(600_000)
    assert found.describe().startswith("at least 6.9 days")


def test_show_prints_it_and_keeps_nothing(walk_config, capsys, monkeypatch):
    monkeypatch.chdir(walk_config.parent)
    assert main.run(["show", str(walk_config), "--estimate"]) == 0
    assert "# Estimate: about" in capsys.readouterr().out
    assert list(walk_config.parent.iterdir()) == [walk_config]
