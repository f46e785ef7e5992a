"""How the verdict rule treats an equal run and one that is 30% worse.

Random play scores 0 and the true published level is 1. The published figure is drawn afresh in
each trial, from as many seeds as its source used, so that it is as noisy as a real one.
"""

from collections import Counter
from itertools import product

import numpy as np

from rlrepro.results.verify.verdict import centre, judge

TRIALS = 2000
WORSE = 0.7
SOURCES = {"one agent": (1, "mean"), "median of 5": (5, "median")}
# The deviation between seeds, and the share of seeds that learn nothing.
SPREADS = {"5%": (0.05, 0), "15%": (0.15, 0), "30%": (0.3, 0), "5%, 1 in 5 collapses": (0.05, 0.2)}


def rates(level: float, spread: str, source: str, seeds: int) -> dict[str, float]:
    """The share of trials that end in each verdict."""
    rng = np.random.default_rng(0)
    deviation, collapses = SPREADS[spread]
    count, statistic = SOURCES[source]

    def draw(level: float, size: int) -> list[list[float]]:
        learned = rng.random((TRIALS, size)) >= collapses
        return (level * learned + rng.normal(0, deviation, (TRIALS, size))).tolist()

    verdicts = Counter(
        judge(
            ours,
            published=centre(theirs, statistic),
            published_count=count,
            random_play=0,
            statistic=statistic,
        ).verdict
        for ours, theirs in zip(draw(level, seeds), draw(1, count), strict=True)
    )
    return {name: verdicts[name] / TRIALS for name in ("pass", "not-comparable", "fail")}


def table() -> str:
    lines = [
        "| Spread between seeds | Published figure | Our seeds | Equal run | 30% worse |",
        "|---|---|---|---|---|",
    ]
    for spread, source, seeds in product(SPREADS, SOURCES, (1, 3, 5)):
        cells = [
            " / ".join(f"{100 * rate:.0f}" for rate in rates(level, spread, source, seeds).values())
            for level in (1, WORSE)
        ]
        lines.append(f"| {spread} | {source} | {seeds} | {cells[0]} | {cells[1]} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
