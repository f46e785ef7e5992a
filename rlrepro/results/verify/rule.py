"""The one rule that judges every result.

Scores become shares: 0 is random play and 1 is the reference. Each check has an interval for the
share that our code reaches on average, and a pass mark. A result passes if every interval lies at
or above its mark, and fails if one lies wholly below. Since both verdicts need evidence against
the same mark, two sets of seeds almost never give one each. `benchmarks/verdicts/` measures that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor, fsum, pi, sqrt
from statistics import NormalDist, fmean, median
from typing import Literal, NamedTuple

Verdict = Literal["pass", "fail", "inconclusive", "not-comparable"]
Statistic = Literal["mean", "median"]

MARGIN = 0.2  # the share that may be lost
# At each look, so that the usual five looks together err on either side at most 5% of the time.
CONFIDENCE = 0.98
FEWEST_SEEDS, DEFAULT_MAX_SEEDS, MOST_SEEDS = 3, 20, 1000
_LOOKS = (FEWEST_SEEDS, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300, 500)
# Two imagined seeds of this spread join the real ones, so that a few which happen to agree cannot
# give a narrow interval.
PRIOR_SPREAD, PRIOR_SEEDS = 0.1, 2
LOWEST_MARK = 0.5  # however lucky a published figure may have been
FAR_ABOVE = 1.5


class _Shares(NamedTuple):
    centre: float
    variance: float  # between seeds
    seeds: int


@dataclass(frozen=True)
class Sample:
    """One figure for each of our seeds (or a replay's episodes), and the reference's."""

    name: str
    ours: Sequence[float]
    theirs: Sequence[float]  # each seed of a baseline, or the one published figure
    random_play: float
    published_runs: int | None = None  # behind that figure; None for a baseline
    statistic: Statistic = "mean"

    @cached_property
    def shares(self) -> tuple[_Shares, _Shares]:
        """Ours and theirs."""
        whole = centre(self.theirs, self.statistic) - self.random_play

        def summary(scores: Sequence[float]) -> _Shares:
            shares = [(score - self.random_play) / whole for score in scores]
            mean, count = fmean(shares), len(shares)
            squares = fsum((share - mean) ** 2 for share in shares)
            variance = squares / (count - 1) if count > 1 else PRIOR_SPREAD**2
            return _Shares(centre(shares, self.statistic), variance, count)

        return summary(self.ours), summary(self.theirs)


@dataclass(frozen=True)
class Check:
    """The interval is rounded outwards to whole percent, so what is shown is what is judged."""

    name: str
    ours: float
    theirs: float
    share: float
    low: float | None  # None where the seeds are too few for an interval
    high: float | None
    mark: float

    @property
    def passes(self) -> bool:
        return self.low is not None and self.low >= self.mark

    @property
    def fails(self) -> bool:
        return self.high is not None and self.high < self.mark


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    checks: list[Check]
    # If inconclusive, how many seeds would settle it at the present means and spreads. None if
    # no number would.
    seeds_needed: int | None = None
    baseline_too_small: bool = False  # it needs that many seeds too

    @property
    def loss_ruled_out(self) -> float | None:
        if self.verdict != "pass":
            return None
        return max(round(1 - min(one.low or 0 for one in self.checks), 2), 0)

    @property
    def far_above(self) -> bool:
        """That usually means another task."""
        return all(c.share > FAR_ABOVE and (c.low or 0) > 1 for c in self.checks)


def judge(samples: Sequence[Sample], margin: float = MARGIN) -> Judgement:
    checks = [check(sample, margin) for sample in samples]
    if (verdict := verdict_of(checks)) != "inconclusive":
        return Judgement(verdict, checks)
    for on_both_sides in (False, True):
        for seeds in looks(MOST_SEEDS):
            then = [check(sample, margin, seeds, seeds * on_both_sides) for sample in samples]
            if verdict_of(then) != verdict:
                return Judgement(verdict, checks, seeds, baseline_too_small=on_both_sides)
    return Judgement(verdict, checks)


def verdict_of(checks: Sequence[Check]) -> Verdict:
    if any(one.fails for one in checks):
        return "fail"
    return "pass" if all(one.passes for one in checks) else "inconclusive"


def check(sample: Sample, margin: float = MARGIN, seeds: int = 0, baseline_seeds: int = 0) -> Check:
    """With the numbers of seeds, as it would be if either side had at least so many."""
    ours, theirs = sample.shares
    mark = _mark(sample, margin)
    low, high = _interval(
        sample,
        ours._replace(seeds=max(ours.seeds, seeds)),
        theirs._replace(seeds=max(theirs.seeds, baseline_seeds)),
        mark,
    )
    own, other = (centre(side, sample.statistic) for side in (sample.ours, sample.theirs))
    return Check(sample.name, own, other, ours.centre, low, high, mark)


def looks(max_seeds: int) -> Iterator[int]:
    """The numbers of seeds at which `verify` stops to judge, whatever the number of cores."""
    yield from (count for count in _LOOKS if count < max_seeds)
    yield max_seeds


def is_settled(checks: Sequence[Check], seeds: int) -> bool:
    """The first few seeds of a noisy task may all stall alike, so their fail is confirmed."""
    verdict = verdict_of(checks)
    return verdict == "pass" or (verdict == "fail" and seeds > FEWEST_SEEDS)


def can_serve_as_baseline(samples: Sequence[Sample], margin: float = MARGIN) -> bool:
    """Whether our seeds' own noise takes at most half of the margin, and leaves the rest."""
    errors = (_error(sample.shares[0], sample.statistic) for sample in samples)
    return all(_t(degrees) * sqrt(variance) <= margin / 2 for variance, degrees in errors)


def centre(scores: Sequence[float], statistic: Statistic) -> float:
    return float(median(scores)) if statistic == "median" else fmean(scores)


def _mark(sample: Sample, margin: float) -> float:
    """The lowest average at which our code could still have produced a published figure.

    That figure is the centre of a few runs, and may be a lucky one. Its luck is reckoned from the
    spread of our seeds, and replaces the margin where it is larger.
    """
    mark, ours = round(1 - margin, 6), sample.shares[0]
    if sample.published_runs is None or ours.seeds < FEWEST_SEEDS:
        return mark
    variance = ours.variance * _variance_share(sample.published_runs, sample.statistic)
    luck = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * sqrt(variance)
    return min(mark, max(round(1 - luck, 2), LOWEST_MARK))


def _interval(
    sample: Sample, ours: _Shares, theirs: _Shares, mark: float
) -> tuple[float, float] | tuple[None, None]:
    """Fieller's interval for a ratio of two means, with Welch's degrees of freedom.

    A published figure has no error here, since its luck is in the mark. The interval is then
    Student's.
    """
    is_baseline = sample.published_runs is None
    if ours.seeds < FEWEST_SEEDS or (is_baseline and theirs.seeds < FEWEST_SEEDS):
        return None, None
    (a, degrees), b = _error(ours, sample.statistic), 0.0
    if is_baseline:
        b, their_degrees = _error(theirs, sample.statistic)
        at_mark = mark**2 * b
        degrees = (a + at_mark) ** 2 / (a**2 / degrees + at_mark**2 / their_degrees)
    # The ratios r for which (ours − r)² ≤ t² · (a + r² · b).
    t_squared = _t(degrees) ** 2
    scale = 1 - t_squared * b
    if scale <= 0:  # the baseline itself could be random play
        return None, None
    reach = sqrt(t_squared * (a * scale + b * ours.centre**2))
    low, high = (ours.centre - reach) / scale, (ours.centre + reach) / scale
    return floor(100 * low) / 100, ceil(100 * high) / 100


def _error(shares: _Shares, statistic: Statistic) -> tuple[float, float]:
    """The variance of their centre, and its degrees of freedom."""
    degrees = PRIOR_SEEDS + shares.seeds - 1
    variance = (PRIOR_SEEDS * PRIOR_SPREAD**2 + (shares.seeds - 1) * shares.variance) / degrees
    return variance * _variance_share(shares.seeds, statistic), degrees


def _variance_share(count: int, statistic: Statistic) -> float:
    """The variance of a centre over that of one score. A median of one or two is their mean."""
    return (pi / 2 if statistic == "median" and count > 2 else 1) / count


def _t(degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2))
