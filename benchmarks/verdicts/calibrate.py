"""How the curve rule judges published curves that are offered as each other's seeds.

Run it as python -m benchmarks.verdicts.calibrate. No run of ours takes part.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np

from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.verify.presentation import markdown_table
from rlrepro.results.verify.published_curves import (
    Reference,
    all_curves,
    judge_on_curve,
    objection_to_point,
)
from rlrepro.results.verify.random_play import recorded_random_play
from rlrepro.results.verify.verdict import Judgement

Name = tuple[str, str]  # a source and an algorithm
# Three seeds' scores, from the offered curve at some steps, and random play's score.
Seeds = Callable[[Reference, float, float], list[float]]

PAPER, BASELINES, SUCH = "schulman2017", "baselines", "such2017_v3"


def from_the_band(offered: Reference, steps: float, floor: float) -> list[float]:
    """Three scores with the curve's centre and its spread between runs."""
    curve = offered.curve
    score, low, high = (
        np.interp(steps, curve.steps, x) for x in (curve.scores, curve.low, curve.high)
    )
    if offered.statistic == "median":
        return [low, score, high]
    deviation = offered.deviation_at(steps)
    if deviation is None:  # a band of unstated kind is taken for a standard error
        deviation = (high - low) / 2 * sqrt(offered.runs)
    return [score - deviation, score, score + deviation]


def with_share_of_the_gain(share: float) -> Seeds:
    return lambda offered, steps, floor: [
        floor + share * (score - floor) for score in from_the_band(offered, steps, floor)
    ]


class Case(NamedTuple):
    title: str
    pairs: list[tuple[Name, Name]]  # what is offered, and what judges it
    seeds: Seeds = from_the_band
    until: float = np.inf  # in steps
    only: Callable[[str], bool] = lambda env: True


def both_ways(*pairs: tuple[Name, Name]) -> list[tuple[Name, Name]]:
    return [*pairs, *(pair[::-1] for pair in pairs)]


PPO = both_ways(((BASELINES, "PPO"), (PAPER, "PPO")))
A2C = both_ways(((BASELINES, "A2C"), (PAPER, "A2C")))
A2C_AS_PPO = [((PAPER, "A2C"), (PAPER, "PPO"))]
SOUND = [
    Case("PPO on MuJoCo: baselines and the paper", PPO, only=lambda env: env not in GAMES),
    Case("PPO on Atari: baselines and the paper", PPO, only=lambda env: env in GAMES),
    Case("A2C on Atari: baselines and the paper", A2C),
    Case("The first generation: GA and RS", both_ways(((SUCH, "GA"), (SUCH, "RS"))), until=0),
]
BROKEN = [
    Case("A2C offered as PPO, up to 2M steps", A2C_AS_PPO, until=2e6),
    Case("A2C offered as PPO, at all points", A2C_AS_PPO),
    Case("RS offered as the GA", [((SUCH, "RS"), (SUCH, "GA"))], until=250e6),
    Case("PPO with half of its gain", PPO, with_share_of_the_gain(0.5)),
    Case("PPO that learns nothing", PPO, with_share_of_the_gain(0)),
]


def judgements(case: Case, seeds: int) -> Iterator[Judgement]:
    """One at each point of each judging curve that has left random play, where that is recorded."""
    curves = all_curves()
    for offered, judging in case.pairs:
        for (*name, env), reference in curves.items():
            if tuple(name) != judging or (*offered, env) not in curves or not case.only(env):
                continue
            if (floor := recorded_random_play().get(env)) is None:
                continue
            for steps in reference.curve.steps[reference.curve.steps <= case.until].astype(int):
                if not objection_to_point(reference, steps, floor):
                    scores = case.seeds(curves[*offered, env], steps, floor.score)
                    for chosen in [scores] if seeds == 3 else [[score] for score in scores]:
                        yield judge_on_curve(chosen, reference, steps, floor)


def rates(case: Case, seeds: int) -> dict[str, float]:
    counts = Counter(judgement.verdict for judgement in judgements(case, seeds))
    return {name: counts[name] / counts.total() for name in ("pass", "not-comparable", "fail")}


def table(cases: list[Case]) -> str:
    rows = []
    for case in cases:
        flags = [judgement.far_above for judgement in judgements(case, 3)]
        cells = [" / ".join(f"{100 * r:.0f}" for r in rates(case, n).values()) for n in (3, 1)]
        rows.append([case.title, str(len(flags)), *cells, f"{100 * np.mean(flags):.0f}"])
    return markdown_table(("Offered", "Points", "Three seeds", "One seed", "Far above"), rows)


if __name__ == "__main__":
    print(table(SOUND), table(BROKEN), sep="\n\n")
