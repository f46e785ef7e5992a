"""The published learning curves, and the rule that judges a run against one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np

from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import FRAMES_PER_STEP
from rlrepro.results.verify.curves import SMOOTHING_STEPS, Curve, Measure
from rlrepro.results.verify.published import budget_text, environment_id, shipped_table
from rlrepro.results.verify.random_play import RandomPlay
from rlrepro.results.verify.verdict import MARGIN, Judgement, Statistic, judge
from rlrepro.runs.config.experiment import Experiment

# A run may be this share of its steps behind the curve. Where a curve is steep, a small delay is
# a large loss of score.
LAG = 0.2
# A curve has left random play once its gain is above both of these.
RANDOM_DEVIATIONS = 1.0  # between random episodes
SHARE_OF_LARGEST_GAIN = 0.02


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """The curve that others are held against: a published one, or the user's baseline."""

    label: str
    citation: str
    measure: Measure
    runs: int
    statistic: Statistic = "mean"
    band: str = ""  # what curve.low and curve.high are
    # The band's width, in deviations between runs, where its kind is known.
    band_deviations: float | None = None
    unit: Literal["steps", "frames"] = "steps"  # of the source's axis
    can_fail: bool = True
    algorithm: str = ""
    environment: str = ""
    curve: Curve = field(default_factory=Curve)

    def in_unit(self, steps: int) -> int:
        return steps * (FRAMES_PER_STEP if self.unit == "frames" else 1)

    @property
    def lookahead(self) -> int:
        """A centred window needs this many steps beyond the point that it measures."""
        return SMOOTHING_STEPS // 2 if self.measure == Measure.SMOOTHED_TEST else 0

    def judged_step(self, reached: int) -> int:
        return reached if reached >= self.curve.end else max(reached - self.lookahead, 0)

    def deviation_at(self, steps: float) -> float | None:
        low, high = self.curve.low, self.curve.high
        if self.band_deviations is None or low is None or high is None:
            return None
        return float(np.interp(steps, self.curve.steps, high - low)) / self.band_deviations


_UNSTATED = "a band of unstated kind"
# The expected range of 3 normal draws is 1.69 deviations, and of 5 it is 2.33. The bootstrap
# interval of a median of 5 is their range.
_SOURCES = {
    "such2017_v3": Reference(
        label="Such et al. 2017",
        citation="Such et al., arXiv 1712.06567v3, Figure 3",
        measure=Measure.ELITE,
        runs=5,
        statistic="median",
        band="the median's 95% bootstrap interval",
        band_deviations=2.33,
        unit="frames",
    ),
    "schulman2017": Reference(
        label="Schulman et al. 2017",
        citation="Schulman et al., arXiv 1707.06347v2, Figure 3",
        measure=Measure.TRAINING,
        runs=3,
        band=_UNSTATED,
    ),
    "mnih2016": Reference(
        label="Mnih et al. 2016",
        citation="Mnih et al., arXiv 1602.01783v2, Figure 3",
        measure=Measure.TRAINING,
        runs=3,
        band=_UNSTATED,
        can_fail=False,  # it shows the three best learning rates of a search
    ),
    "muupan": Reference(
        label="muupan/async-rl",
        citation="muupan/async-rl at 5c5844f, scores.txt",
        measure=Measure.TEST,
        runs=1,
    ),
    "baselines": Reference(
        label="openai/baselines",
        citation="openai/baselines at ea25b9e, its benchmark pages",
        measure=Measure.TRAINING,
        runs=6,
        band=_UNSTATED,
    ),
    "fujimoto2018": Reference(
        label="Fujimoto et al. 2018",
        citation="Fujimoto et al., arXiv 1802.09477, Figure 5",
        measure=Measure.SMOOTHED_TEST,
        runs=10,
        band="half a standard deviation each way",
        band_deviations=1,
    ),
    "tianshou": Reference(
        label="Tianshou",
        citation="thu-ml/tianshou at 5e15adb, its MuJoCo benchmark",
        measure=Measure.TEST,
        runs=10,
        band="one standard deviation each way",
        band_deviations=2,
    ),
}
_SCHULMAN_ON_ATARI = replace(
    _SOURCES["schulman2017"],
    citation="Schulman et al., arXiv 1707.06347v2, Figure 6",
    band="the lowest and highest run",
    band_deviations=1.69,
    unit="frames",
)
# For sources that publish no curve: those of the code that they reproduce.
_STAND_INS = {"pfrl": ("muupan", "mnih2016"), "cleanrl": ("baselines",)}


@cache
def all_curves() -> dict[tuple[str, str, str], Reference]:
    """By source, algorithm and our id of the environment."""
    points = defaultdict(list)
    for cells in shipped_table("curves.csv"):
        figures = [cells[column] for column in ("steps", "score", "low", "high")]
        key = cells["source_id"], cells["algorithm"], cells["environment"]
        points[key].append([float(figure) for figure in figures if figure])
    curves = {}
    for (source, algorithm, environment), rows in points.items():
        env = environment_id(environment) or environment
        kind = _SCHULMAN_ON_ATARI if source == "schulman2017" and env in GAMES else _SOURCES[source]
        curves[source, algorithm, env] = replace(
            kind,
            label=f"{algorithm} ({kind.label})",
            algorithm=algorithm,
            environment=environment,
            curve=Curve(*np.array(rows).T),
        )
    return curves


def curve_for(experiment: Experiment) -> Reference | None:
    if (wanted := experiment.published) is None:
        return None
    sources = (wanted.source, *_STAND_INS.get(wanted.source, ()))
    keys = ((source, wanted.algorithm, experiment.env.id) for source in sources)
    return next((all_curves()[key] for key in keys if key in all_curves()), None)


def objection_to_point(reference: Reference, steps: int, floor: RandomPlay) -> str | None:
    """Why the curve can judge no run at `steps`, and how many steps would tell."""
    curve = reference.curve
    least = floor.score + max(
        RANDOM_DEVIATIONS * floor.deviation,
        SHARE_OF_LARGEST_GAIN * (curve.scores.max() - floor.score),
    )
    if steps >= curve.steps[0] and curve.at(steps) > least:
        return None
    telling = curve.steps[(curve.steps > steps) & (curve.scores > least)]
    if not len(telling):
        return "the published curve stays close to random play from here on, so no run can fail"
    problem = "has no point yet" if steps < curve.steps[0] else "has not yet left random play"
    return (
        f"a short run: at {budget_text(steps, 'steps')} the published curve {problem}; "
        f"{min(int(telling[0]) + reference.lookahead, curve.end):,} steps would tell"
    )


def judge_on_curve(
    scores: Sequence[float],
    reference: Reference,
    steps: int,
    floor: RandomPlay,
    margin: float = MARGIN,
) -> Judgement:
    """`scores` has each seed's score at `steps`."""
    if objection := objection_to_point(reference, steps, floor):
        return Judgement("not-comparable", objection)
    curve, published = reference.curve, reference.curve.at(steps)
    # A curve that has only just risen must not let random play pass.
    earlier = max(curve.between((1 - LAG) * steps, steps).min(), (floor.score + published) / 2)
    judgement = judge(
        scores,
        published=published,
        published_count=reference.runs,
        random_play=floor.score,
        statistic=reference.statistic,
        published_deviation=reference.deviation_at(steps),
        margin=margin,
        nearby=(float(earlier), float(curve.between(steps, (1 + LAG) * steps).max())),
    )
    if judgement.verdict == "fail" and not reference.can_fail:
        reason = f"{judgement.reason}; but the curve shows the best of a search, and fails no run"
        return replace(judgement, verdict="not-comparable", reason=reason)
    return judgement
