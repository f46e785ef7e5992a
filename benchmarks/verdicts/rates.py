"""How often the rule is right: python -m benchmarks.verdicts.rates

Each draw shuffles a pool of real seeds, deals them to the two sides, and adds seeds as `verify`
does. No seed is on both sides. The draws share one pool, so the rates are those of that pool.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from benchmarks.verdicts import pools
from rlrepro.results.verify import rule
from rlrepro.results.verify.presentation import markdown_table
from rlrepro.results.verify.sources import recorded_random_play

DRAWS = 500
PAPER_RUNS = 3

Figures = np.ndarray  # [seeds, 2]: the mean of the whole curve, and its end


@dataclass
class Rates:
    """Of one pool against one kind of reference."""

    verdicts: Counter[str] = field(default_factory=Counter)
    seeds: list[int] = field(default_factory=list)
    reference_seeds: list[int] = field(default_factory=list)
    flips: int = 0  # draws in which one half of the seeds passed and the other failed

    def share(self, verdict: str) -> float:
        return self.verdicts[verdict] / len(self.seeds)

    @property
    def flipped(self) -> float:
        return self.flips / len(self.seeds)


@dataclass(frozen=True)
class Row:
    task: str
    variant: str
    loss: float  # of the whole curve, by all of the pool's seeds
    baseline: Rates
    published: Rates  # against the mean of three other seeds, as a paper would give it


def rows(draws: int = DRAWS, tasks: list[str] | None = None) -> Iterator[Row]:
    for name in tasks or pools.TASKS:
        floor = recorded_random_play()[pools.TASKS[name].env].score
        figures = {
            variant: np.stack([curves.mean(axis=1), curves[:, -1]], axis=1) - floor
            for variant, curves in pools.read(name).items()
        }
        sound = figures[pools.SOUND]
        for variant, own in figures.items():
            faulty = None if variant == pools.SOUND else own
            rates = (measure(sound, faulty, runs, draws) for runs in (None, PAPER_RUNS))
            yield Row(name, variant, 1 - own[:, 0].mean() / sound[:, 0].mean(), *rates)


def measure(sound: Figures, faulty: Figures | None, runs: int | None, draws: int) -> Rates:
    """Against a baseline that `--save-baseline` would save, or the mean of so many `runs`."""
    rng, rates = np.random.default_rng(0), Rates()
    for _ in range(draws):
        dealt = rng.permutation(sound)
        count = runs or _baseline_size(dealt)
        theirs = dealt[:count].mean(axis=0, keepdims=True) if runs else dealt[:count]
        ours = dealt[count:] if faulty is None else rng.permutation(faulty)
        verdict, seeds = _settle(ours, theirs, runs)
        rates.verdicts[verdict] += 1
        rates.seeds.append(seeds)
        rates.reference_seeds.append(count)
        halves = {_settle(half, theirs, runs)[0] for half in np.array_split(ours, 2)}
        rates.flips += halves == {"pass", "fail"}
    return rates


def _samples(ours: Figures, theirs: Figures, runs: int | None) -> list[rule.Sample]:
    sides = zip(ours.T.tolist(), theirs.T.tolist(), strict=True)
    return [rule.Sample("", own, other, 0, runs) for own, other in sides]


def _baseline_size(seeds: Figures) -> int:
    for count in rule.looks(rule.DEFAULT_MAX_SEEDS):
        if rule.can_serve_as_baseline(_samples(seeds[:count], seeds[:count], None)):
            break
    return count


def _settle(ours: Figures, theirs: Figures, runs: int | None) -> tuple[str, int]:
    for count in rule.looks(min(rule.DEFAULT_MAX_SEEDS, len(ours))):
        samples = _samples(ours[:count], theirs, runs)
        checks = [rule.check(sample) for sample in samples]
        if rule.is_settled(checks, count):
            break
    return rule.verdict_of(checks), count


def table(found: list[Row]) -> str:
    def verdicts(rates: Rates) -> str:
        return "/".join(f"{100 * rates.share(v):.3g}" for v in ("pass", "inconclusive", "fail"))

    def cells(row: Row) -> list[str]:
        both = row.baseline, row.published
        return [
            row.task + " (held out)" * (not pools.TASKS[row.task].chose_the_rule),
            row.variant,
            f"{row.loss:z.0%}",
            verdicts(row.baseline),
            f"{fmean(row.baseline.seeds):.0f}+{fmean(row.baseline.reference_seeds):.0f}",
            verdicts(row.published),
            "/".join(f"{100 * rates.flipped:.3g}" for rates in both),
        ]

    header = ("Task", "Code", "Loss", "Against a baseline", "Seeds", "Against 3 runs", "Flips")
    return markdown_table(header, map(cells, found))


if __name__ == "__main__":
    print(table(list(rows())))
