"""One figure for a config over several environments (Agarwal et al. 2021, arXiv 2108.13264)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlrepro.results.verify.result import Result

CONFIDENCE = 0.95
RESAMPLES = 10_000


@dataclass(frozen=True)
class Aggregate:
    """Each run's score counts as its share of the reference's gain over random play."""

    name: str
    environments: int
    iqm: float  # the mean of the middle half of all runs
    interval: tuple[float, float] | None  # None where an environment has only one seed
    left_out: list[str]  # environments without a score to compare, or with a broken seed

    def describe(self) -> str:
        text = (
            f"{self.name} over {self.environments} environments: "
            f"interquartile mean {self.iqm:z.0%} of the reference's gain over random play"
        )
        if self.interval:
            low, high = self.interval
            text += f" ({CONFIDENCE:.0%} stratified bootstrap interval {low:z.0%} to {high:z.0%})"
        return text + (f"; left out: {', '.join(self.left_out)}" if self.left_out else "")


def aggregates(results: Sequence[Result]) -> list[Aggregate]:
    """One for each config that has one result on each of several environments."""
    found = []
    for name in dict.fromkeys(result.name for result in results):
        own = [result for result in results if result.name == name]
        shares = [_shares(result) for result in own if result.interval and result.runs]
        if len(shares) > 1 and len({result.env for result in own}) == len(own):
            left_out = [result.env for result in own if not result.interval]
            iqm = float(_interquartile_mean(*shares))
            found.append(Aggregate(name, len(shares), iqm, _interval(shares), left_out))
    return found


def _shares(result: Result) -> np.ndarray:
    assert result.published_score is not None
    assert result.random_play is not None
    gain = result.published_score - result.random_play
    return (np.array(result.scores()) - result.random_play) / gain


def _interquartile_mean(*shares: np.ndarray, axis: int = -1) -> np.ndarray:
    from scipy.stats import trim_mean

    return trim_mean(np.concatenate(shares, axis=axis), 0.25, axis=axis)


def _interval(shares: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """SciPy draws from each sample apart, and so from each environment's own runs."""
    from scipy.stats import bootstrap

    if min(map(len, shares)) < 2:
        return None
    low, high = bootstrap(
        shares,
        _interquartile_mean,
        n_resamples=RESAMPLES,
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)
