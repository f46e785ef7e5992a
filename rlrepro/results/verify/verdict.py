"""The one rule that judges every result. docs/verifying.md gives the reasons for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, inf, pi, sqrt
from statistics import fmean, median
from typing import Literal

Verdict = Literal["pass", "fail", "not-comparable"]
Statistic = Literal["mean", "median"]

# Shares of the gain, which is the published score less that of random play.
MARGIN = 0.15
PRIOR_SPREAD = 0.15
FAR_ABOVE = 1.5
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
    far_above: bool = False


def centre(scores: Sequence[float], statistic: Statistic) -> float:
    return float(median(scores)) if statistic == "median" else fmean(scores)


def margin_note(margin: float) -> list[str]:
    note = f"the margin is {100 * margin:g}% of the gain, not the default {MARGIN:.0%}"
    return [note] * (margin != MARGIN)


def judge(
    scores: Sequence[float],
    *,
    published: float,
    published_count: int,
    random_play: float,
    statistic: Statistic = "mean",
    published_deviation: float | None = None,
    margin: float = MARGIN,
    nearby: tuple[float, float] = (inf, -inf),
    whose: str = "the published",
) -> Judgement:
    """`scores` has one entry for each training seed, or for each episode of a replay.

    `published_count` is how many of the same the published figure rests on, and
    `published_deviation` their spread, where it is known. `nearby` is the lowest score of a
    published curve a little earlier, and its highest a little later.
    """
    gain = published - random_play
    if gain <= 0:
        reason = f"{whose} score is no better than random play, so no run can fail"
        return Judgement("not-comparable", reason)
    score = centre(scores, statistic)
    reach = _half_width(scores, published_count, published_deviation, gain, statistic)
    pass_mark = min(published - margin * gain, nearby[0])
    far_above = score - reach > published and score > max(random_play + FAR_ABOVE * gain, nearby[1])
    reached = f"{(score - random_play) / gain:z.0%} of {whose} gain over random play"
    verdict: Verdict
    if score >= pass_mark:
        verdict, reason = "pass", reached
        if far_above:
            reason += ", which is far above it: check that the task is the same"
    elif score + reach < min(published, nearby[0]):
        verdict, reason = "fail", f"{reached}, and the whole interval is below {whose} score"
    else:
        verdict = "not-comparable"
        reason = f"inconclusive: {reached}, but the interval is too wide to tell"
    return Judgement(verdict, reason, (score - reach, score + reach), pass_mark, far_above)


def _half_width(
    scores: Sequence[float],
    published_count: int,
    published_deviation: float | None,
    gain: float,
    statistic: Statistic,
) -> float:
    """A moderated t interval for the difference of two figures that share one spread."""
    from scipy.special import stdtrit

    mean = fmean(scores)
    squares = PRIOR_DEGREES * (PRIOR_SPREAD * gain) ** 2 + fsum((s - mean) ** 2 for s in scores)
    degrees = PRIOR_DEGREES + len(scores) - 1
    if published_deviation is not None:
        squares += (published_count - 1) * published_deviation**2
        degrees += published_count - 1
    share = _variance_share(len(scores), statistic) + _variance_share(published_count, statistic)
    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2)) * sqrt(squares / degrees * share)


def _variance_share(count: int, statistic: Statistic) -> float:
    """The variance of a figure over that of one score. A median of one or two is their mean."""
    return (pi / 2 if statistic == "median" and count > 2 else 1) / count
