import random

import pytest
from scipy import stats

from rlrepro.results.verify import rule
from rlrepro.results.verify.rule import Sample, check, judge


def published(scores, runs=3, **more):
    return Sample("end", scores, [100], 0, runs, **more)


def test_the_interval_against_a_published_figure_by_hand():
    # s² = (2 · 10² + 4 · 62.5) / 6 = 75, and t(0.99, 6) · √(75 / 5) = 12.17.
    found = check(published([85, 90, 95, 100, 105]))
    assert (found.share, found.low, found.high, found.mark) == (0.95, 0.82, 1.08, 0.8)


def test_against_a_baseline_it_is_welchs_test_at_the_mark(monkeypatch):
    monkeypatch.setattr(rule, "PRIOR_SEEDS", 0)
    rng, compared = random.Random(0), 0
    for _ in range(300):
        ours = [rng.gauss(90, 10) for _ in range(rng.randint(3, 20))]
        theirs = [rng.gauss(100, 8) for _ in range(rng.randint(5, 20))]
        at_the_mark = [0.8 * score for score in theirs]
        test = stats.ttest_ind(ours, at_the_mark, equal_var=False, alternative="greater")
        compared += (passes := check(Sample("", ours, theirs, 0)).passes)
        assert passes == (test.pvalue <= 0.01)
    assert 50 < compared < 250


@pytest.mark.parametrize(("runs", "mark"), [(100, 0.8), (3, 0.73), (1, 0.53)])
def test_a_figure_of_fewer_runs_may_have_been_luckier(runs, mark):
    """The seeds deviate by 20, and 2.33 · 20 / √3 is 27."""
    assert check(published([80, 100, 120], runs)).mark == mark


def test_no_luck_excuses_less_than_half():
    assert judge([published([100, 0, 0, 0, 0] * 4, runs=1)]).verdict == "fail"


@pytest.mark.parametrize("scores", [[100], [100, 100], [0], [1000, 1000]])
def test_fewer_than_three_seeds_settle_nothing(scores):
    judgement = judge([published(scores)])
    assert (judgement.verdict, judgement.seeds_needed >= 3) == ("inconclusive", True)


def test_a_run_at_the_mark_is_never_settled():
    assert judge([published([80] * 20)]).seeds_needed is None


def test_a_median_is_less_certain_than_a_mean():
    mean, median = (check(published([90, 100, 110] * 3, statistic=s)) for s in ("mean", "median"))
    assert median.low < mean.low


def test_the_tasks_points_do_not_matter():
    ours, theirs = [70, 90, 95, 120], [90, 100, 105, 110]
    moved = [[7 * score - 1200 for score in side] for side in (ours, theirs)]
    one, other = check(Sample("", ours, theirs, 0)), check(Sample("", *moved, -1200))
    assert (one.low, one.high) == (other.low, other.high)
