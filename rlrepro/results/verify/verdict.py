"""The one rule that judges every result. docs/verifying.md gives the reasons for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, pi, sqrt
from statistics import fmean, median
from typing import Literal

Verdict = Literal["pass", "fail", "not-comparable"]
Statistic = Literal["mean", "median"]

# Shares of the gain, which is the published score less that of random play.
MARGIN = 0.15
PRIOR_SPREAD = 0.15
# The prior counts for as many seeds as this, so that one seed, or three that happen to agree,
# cannot give an interval of no width.
PRIOR_DEGREES = 2
CONFIDENCE = 0.90


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    interval: tuple[float, float] | None = None
    pass_mark: float | None = None


def centre(scores: Sequence[float], statistic: Statistic) -> float:
    return float(median(scores)) if statistic == "median" else fmean(scores)


def judge(
    scores: Sequence[float],
    *,
    published: float,
    published_count: int,
    random_play: float,
    statistic: Statistic = "mean",
) -> Judgement:
    """`scores` has one entry for each training seed, or for each episode of a replay.

    `published_count` is how many of the same the published figure rests on.
    """
    gain = published - random_play
    if gain <= 0:
        return Judgement(
            "not-comparable",
            "the published score is no better than random play, so no run can fail",
        )
    score = centre(scores, statistic)
    reach = _half_width(scores, published_count, gain, statistic)
    pass_mark = published - MARGIN * gain
    reached = f"{(score - random_play) / gain:z.0%} of the published gain over random play"
    verdict: Verdict
    if score >= pass_mark:
        verdict, reason = "pass", reached
    elif score + reach < published:
        verdict, reason = "fail", f"{reached}, and the whole interval is below the published score"
    else:
        verdict = "not-comparable"
        reason = f"inconclusive: {reached}, but the interval reaches the published score"
    return Judgement(verdict, reason, (score - reach, score + reach), pass_mark)


def _half_width(
    scores: Sequence[float], published_count: int, gain: float, statistic: Statistic
) -> float:
    """A moderated t interval for the difference of two figures that share one spread."""
    from scipy.special import stdtrit

    mean = fmean(scores)
    squares = fsum((score - mean) ** 2 for score in scores)
    degrees = PRIOR_DEGREES + len(scores) - 1
    variance = (PRIOR_DEGREES * (PRIOR_SPREAD * gain) ** 2 + squares) / degrees
    share = _variance_share(len(scores), statistic) + _variance_share(published_count, statistic)
    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2)) * sqrt(variance * share)


def _variance_share(count: int, statistic: Statistic) -> float:
    """The variance of a figure over that of one score. A median of one or two is their mean."""
    return (pi / 2 if statistic == "median" and count > 2 else 1) / count
