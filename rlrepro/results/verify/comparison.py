"""A group's scores, read at one step of its curves, and the verdict that they get."""

from dataclasses import dataclass, replace

from rlrepro.results.verify.curves import Curve, Measure, across_seeds
from rlrepro.results.verify.evidence.group import Group
from rlrepro.results.verify.objections import LOG_TOLERANCE, OVERSHOOT, objection_to_seeds
from rlrepro.results.verify.published import Row
from rlrepro.results.verify.published_curves import Reference
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.verdict import Statistic, centre, margin_note


@dataclass(frozen=True)
class Comparison:
    """A verdict with all that a page or a figure shows beside it."""

    result: Result
    group: Group
    measure: Measure
    steps: int | None  # where the scores were read from the curves; None for final scores
    reference: Reference | None = None
    row: Row | None = None

    @property
    def curves(self) -> list[Curve]:
        """One for each of the group's seeds, measured as the reference was."""
        return [seed.curve(self.measure) for seed in self.group.seeds]

    def band(self) -> Curve:
        return across_seeds(self.curves, self.result.statistic)

    def but(self, result: Result) -> "Comparison":
        return replace(self, result=result)

    def without_a_verdict(self, objection: str | None) -> "Comparison | None":
        """A seed that broke down fails the result, whatever else stands against comparing it."""
        seeds = self.group.seeds
        if broken := [f"{s.label} broke down: {s.breakdown}" for s in seeds if s.breakdown]:
            return self.but(replace(self.result, verdict="fail", reason="; ".join(broken)))
        if objection := objection_to_seeds(seeds) or objection:
            return self.but(replace(self.result, reason=objection))
        return None


def read_scores(
    group: Group, measure: Measure, steps: int, statistic: Statistic, margin: float
) -> Comparison:
    """Every seed's score at one step of its curve, as yet without a verdict."""
    sound = [seed for seed in group.seeds if not seed.breakdown]
    short = [f"{seed.label} {text}" for seed in sound if (text := group.shortfall(seed))]
    curves = [seed.curve(measure) for seed in sound]
    runs = [
        replace(seed.run, score=curve.at(steps) if len(curve) else None)
        for seed, curve in zip(sound, curves, strict=True)
    ]
    scores = [run.score for run in runs if run.score is not None]
    result = Result(
        name=group.name,
        env=group.env,
        score=centre(scores, statistic) if scores else None,
        statistic=statistic,
        measured="the log's recent returns" if group.from_logs else f"the {measure.description}",
        budget=steps,
        margin=margin,
        runs=runs,
        broken_seeds=[seed.run.seed for seed in group.seeds if seed.breakdown],
    )
    return Comparison(
        result.noting(*group.notes, *short, *margin_note(margin)), group, measure, steps
    )


def common_step(group: Group, measure: Measure) -> int:
    """The last that every sound seed reached, without a last iteration's overshoot."""
    sound = [seed for seed in group.seeds if not seed.breakdown] or group.seeds
    ends = [seed.curve(measure).end for seed in sound if len(seed.curve(measure))]
    reached = min(ends or [seed.steps for seed in sound])
    planned = group.experiment and group.experiment.steps
    slack = LOG_TOLERANCE if group.from_logs else OVERSHOOT
    return planned if planned and planned <= reached <= (1 + slack) * planned else reached
