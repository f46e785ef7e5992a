import numpy as np
import pytest
from scipy import stats

from benchmarks.scoreboard import simulate
from rlrepro.results.verify.verdict import judge
from support import ROOT


def against_100(scores, count=1, **more):
    return judge(scores, published=100, published_count=count, random_play=0, **more)


def test_the_pass_mark_is_measured_from_random_play():
    judgement = judge([-300], published=-200, published_count=1, random_play=-1200)
    assert (judgement.verdict, judgement.pass_mark) == ("pass", -350)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([85], "pass"),
        ([300], "pass"),
        ([84], "not-comparable"),
        ([0], "fail"),
        ([70] * 5, "fail"),
        ([0, 0, 100, 100, 100], "not-comparable"),
    ],
)
def test_verdicts(scores, verdict):
    assert against_100(scores).verdict == verdict


def test_the_interval_matches_a_hand_calculation():
    # s² = (2·15² + 200) / 4 = 162.5, and t(0.95, 4) = 2.1318.
    reach = 2.1318 * (162.5 * (1 / 3 + 1)) ** 0.5
    assert against_100([80, 90, 100]).interval == pytest.approx((90 - reach, 90 + reach), abs=0.01)


def test_with_many_seeds_the_interval_is_students():
    scores = np.random.default_rng(0).normal(90, 40, 2000)
    scale = scores.std(ddof=1) * (1 / 2000 + 1 / 3) ** 0.5
    expected = stats.t.interval(0.9, 1999, scores.mean(), scale)
    assert against_100(scores.tolist(), 3).interval == pytest.approx(expected, rel=1e-3)


def test_a_median_ignores_one_collapsed_seed():
    scores = [0, 95, 100, 100, 100]
    assert against_100(scores, 5, statistic="median").verdict == "pass"
    assert against_100(scores, 5).verdict == "not-comparable"


def test_a_published_score_at_random_play_judges_nothing():
    judgement = judge([-200], published=-200, published_count=3, random_play=-200)
    assert (judgement.verdict, judgement.interval) == ("not-comparable", None)


def test_the_units_of_reward_do_not_change_a_verdict():
    rng = np.random.default_rng(1)
    for _ in range(300):
        scores = rng.normal(75, 20, rng.integers(1, 6))
        scale, shift = rng.uniform(0.01, 50), rng.uniform(-1e4, 1e4)
        moved = judge(
            (scale * scores + shift).tolist(),
            published=scale * 100 + shift,
            published_count=1,
            random_play=shift,
        )
        assert moved.verdict == against_100(scores.tolist()).verdict


@pytest.mark.parametrize("spread", ["5%", "15%", "30%"])
def test_an_equal_run_seldom_fails(spread):
    assert simulate.rates(1, spread, "one agent", 3)["fail"] < 0.065


def test_the_docs_hold_the_simulation():
    assert simulate.table() in (ROOT / "docs" / "verifying.md").read_text()
