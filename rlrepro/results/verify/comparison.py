"""A group's seeds, measured as the reference was, and handed to the rule."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.verify import objections
from rlrepro.results.verify.curves import Curve, Measure, across_seeds
from rlrepro.results.verify.differences import changes_from, settings_of, shipped_for
from rlrepro.results.verify.evidence import Group
from rlrepro.results.verify.playing import standard_error
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.rule import MARGIN, Sample, Statistic, centre, judge
from rlrepro.results.verify.sources import (
    Protocol,
    RandomPlay,
    Reference,
    Row,
    Unit,
    curve_for,
    row_for,
    score_text,
)

BASELINE_MARKS = 100  # the even steps at which a baseline's curves and ours are read
WHOLE, END = "whole curve", "end"
_ON_ATARI = " (raw, of whole games)"


@dataclass(frozen=True)
class Comparison:
    """A verdict with all that a page or a figure shows beside it."""

    result: Result
    group: Group
    measure: Measure
    steps: int | None  # where the end was read from the curves; None for final scores
    reference: Reference | None = None
    row: Row | None = None
    samples: Sequence[Sample] = ()  # what the rule saw

    @property
    def curves(self) -> list[Curve]:
        """One for each of the group's seeds, measured as the reference was."""
        return [seed.curve(self.measure) for seed in self.group.seeds]

    def band(self) -> Curve:
        return across_seeds(self.curves, self.result.statistic)

    @property
    def unit(self) -> Unit:
        """Of the horizontal axis."""
        if self.reference:
            return self.reference.unit
        return "frames" if self.result.budget_unit == "frames" else "steps"

    @property
    def axis(self) -> str:
        return self.measure.description + _ON_ATARI * (self.group.env in GAMES)

    @property
    def settings(self) -> dict[str, Any] | None:
        """By the keys that --set takes. Those of another program's log are unknown."""
        if self.group.from_logs or not self.group.experiment:
            return None
        table = settings_of(self.group.experiment)
        return {key.removeprefix("settings."): value for key, value in table.items()}

    def but(self, **fields: Any) -> "Comparison":
        return replace(self, result=replace(self.result, **fields))

    def noting(self, *notes: str) -> "Comparison":
        return replace(self, result=self.result.noting(*notes))


def final_protocol(group: Group) -> Protocol | None:
    """The source's, if the group is to be judged by its final score."""
    if not group.experiment or objections.objection_to_plan(group.experiment):
        return None
    row = row_for(group.experiment)
    return row.protocol if row and not objections.objection_to_final(group, row) else None


def compare_with_published(group: Group, margin: float = MARGIN) -> Comparison:
    """The end is the published final score at the source's budget, and else a curve's point."""
    if (experiment := group.experiment) is None:
        comparison = _read(group, group.own_measure, _common_step(group, group.own_measure), "mean")
        return _unjudged(comparison, "name the logs' config with --as") or comparison
    row, reference = row_for(experiment), curve_for(experiment)
    if reference and reference.unit == "generations" and not group.has(reference.measure):
        reference = None  # a log counts none
    measure = reference.measure if reference and group.has(reference.measure) else group.own_measure
    off_budget, steps = objections.objection_to_final(group, row), _common_step(group, measure)
    if reference and off_budget:
        comparison = _read(group, measure, reference.judged_step(steps), reference.statistic)
        return _on_curve(_with_changes(replace(comparison, row=row)), reference, margin)
    comparison = _read(group, measure, steps, row.protocol.statistic if row else "mean")
    comparison = _with_changes(replace(comparison, reference=reference, row=row))
    comparison = _beside_row(comparison, row) if row else comparison
    if unjudged := _unjudged(comparison, objections.objection_to_plan(experiment) or off_budget):
        return unjudged
    assert row is not None
    return _on_final_score(comparison, row, margin)


def compare_with_baseline(group: Group, baseline: Group, margin: float = MARGIN) -> Comparison:
    """Up to the last step that both reached."""
    measure = baseline_measure(group, baseline)
    reference = _as_reference(baseline, measure)
    reached, whole = _common_step(group, measure), _common_step(baseline, measure)
    steps, unit = min(reached, whole), reference.unit
    curves = [seed.curve(measure) for seed in baseline.seeds if len(seed.curve(measure))]
    ends = [curve.at(steps) for curve in curves]
    comparison = replace(_read(group, measure, steps, "mean"), reference=reference).but(
        compared_with="baseline",
        budget_unit=unit,
        budget_share=steps / whole if whole else 1.0,
        source=reference.citation,
        published_algorithm=baseline.name,
        published_score=centre(ends, "mean") if ends else None,
        published_budget=steps,
        published_budget_unit=unit,
        published_protocol="seeds: " + "; ".join(map(score_text, ends)),
    )
    notes = [f"baseline: {note}" for note in baseline.notes if note not in group.notes]
    if reached > whole:
        notes.append(f"the runs go on to {reached:,} {unit}, but the baseline ends at {whole:,}")
    ours, theirs = (side.version or side.env for side in (group, baseline))
    if ours and theirs and ours != theirs:
        notes.append(f"ours is {ours}, and the baseline's is {theirs}")
    if group.experiment and baseline.experiment and not (group.from_logs or baseline.from_logs):
        changes = changes_from(baseline.experiment, group.experiment, "the baseline")
        comparison = comparison.but(changes=changes)
    comparison = comparison.noting(*notes)
    if unjudged := _unjudged(comparison, _objection_to_baseline(comparison, baseline)):
        return unjudged
    if (floor := baseline.random_play or group.random_play) is None:
        floor = RandomPlay(float(reference.curve.scores[0]), deviation=0, length=1)
        comparison = comparison.noting(
            "the baseline's first score stands for random play; --env mends that"
        )
    marks = np.linspace(0, steps, BASELINE_MARKS + 1)[1:]
    averages = [[c.average(marks) for c in side] for side in (comparison.curves, curves)]
    samples = [Sample(WHOLE, averages[0], averages[1], floor.score)]
    samples.append(Sample(END, comparison.result.scores(), ends, floor.score))
    least = floor.score + 2 * standard_error(floor)
    if centre(ends, "mean") <= least:
        reason = "the baseline has not left random play at this step, so no run can fail"
        return comparison.but(reason=reason, random_play=floor.score)
    return _judged(comparison, [s for s in samples if centre(s.theirs, "mean") > least], margin)


def baseline_measure(group: Group, baseline: Group) -> Measure:
    """A generation's steps depend on how well it plays, so a budget in generations counts those."""
    sides = (group, baseline)
    if all(side.has(Measure.TRAINING) for side in sides):
        return Measure.TRAINING
    by_generation = all(
        side.experiment and side.experiment.steps is None and side.has(Measure.BY_GENERATION)
        for side in sides
    )
    return Measure.BY_GENERATION if by_generation else Measure.SCORE


def _read(group: Group, measure: Measure, steps: int, statistic: Statistic) -> Comparison:
    """Every seed's score at one step of its curve, as yet without a verdict."""
    sound = [seed for seed in group.seeds if not seed.breakdown]
    short = [f"{seed.label} {text}" for seed in sound if (text := group.shortfall(seed))]
    runs = [
        replace(seed.run, score=curve.at(steps) if len(curve := seed.curve(measure)) else None)
        for seed in sound
    ]
    scores = [run.score for run in runs if run.score is not None]
    measured = "the log's recent returns" if group.from_logs else f"the {measure.description}"
    columns: dict[str, Any] = dict(group.log_columns)
    result = Result(
        name=group.name,
        env=group.env,
        score=centre(scores, statistic) if scores else None,
        statistic=statistic,
        measured=measured + _ON_ATARI * (group.env in GAMES),
        budget=steps,
        runs=runs,
        broken_seeds=[seed.run.seed for seed in group.seeds if seed.breakdown],
        **columns,
    )
    return Comparison(result.noting(*group.notes, *short), group, measure, steps)


def _common_step(group: Group, measure: Measure) -> int:
    """The last that every sound seed reached, without a last iteration's overshoot."""
    sound = [seed for seed in group.seeds if not seed.breakdown] or group.seeds
    ends = [seed.curve(measure).end for seed in sound if len(seed.curve(measure))]
    reached = min(ends or [seed.steps for seed in sound])
    planned = not measure.counts_generations and group.experiment and group.experiment.steps
    slack = objections.LOG_TOLERANCE if group.from_logs else objections.OVERSHOOT
    return planned if planned and planned <= reached <= (1 + slack) * planned else reached


def _unjudged(comparison: Comparison, objection: str | None) -> Comparison | None:
    """A seed that broke down fails the result, whatever else stands against comparing it."""
    seeds = comparison.group.seeds
    if broken := [f"{s.label} broke down: {s.breakdown}" for s in seeds if s.breakdown]:
        return comparison.but(verdict="fail", reason="; ".join(broken))
    reason = "; ".join(f"{s.label}: {s.objection}" for s in seeds if s.objection) or objection
    return comparison.but(reason=reason) if reason else None


def _judged(comparison: Comparison, samples: Sequence[Sample], margin: float) -> Comparison:
    result = comparison.result.judged(judge(samples, margin), samples[0].random_play, margin)
    return replace(comparison, result=result, samples=samples)


def _judged_by_source(
    comparison: Comparison, samples: Sequence[Sample], source: str, margin: float
) -> Comparison:
    """Runs cannot fail where the source's task was not ours, or where it showed only its best."""
    comparison, reference = _judged(comparison, samples, margin), comparison.reference
    excuse = objections.other_cartridge(comparison.group, source)
    if reference and reference.is_selection and comparison.result.compared_with == "curve":
        excuse = excuse or "the curve shows the best runs of a search"
    if not excuse:
        return comparison
    if comparison.result.verdict != "fail":
        return comparison.noting(f"{excuse}, so this cannot fail")
    reason = f"{comparison.result.reason}; but {excuse}, so this cannot fail"
    return comparison.but(verdict="not-comparable", reason=reason)


def _on_curve(comparison: Comparison, reference: Reference, margin: float) -> Comparison:
    group, row, curve = comparison.group, comparison.row, reference.curve
    steps, measure = comparison.steps or 0, reference.measure
    runs = f"{reference.statistic} of {reference.runs} runs" if reference.runs > 1 else "one run"
    # On a curve by generation, `steps` are generations.
    spent = row and row.spent(steps, steps, group.frames_per_step)
    share = spent / row.budget if row and row.budget and spent else steps / curve.end
    budget = reference.in_unit(steps, group.frames_per_step)
    theirs = round(budget / reference.in_unit(1))  # the source's steps in as many frames
    drawn = curve.steps[0] <= theirs <= (1 + objections.LOG_TOLERANCE) * curve.end
    comparison = replace(comparison, reference=reference).but(
        compared_with="curve",
        budget=budget,
        budget_unit=reference.unit,
        budget_share=min(share, 1.0),
        source=reference.citation,
        published_algorithm=reference.algorithm,
        published_score=curve.at(theirs) if drawn else None,
        published_budget=reference.in_unit(theirs),
        published_budget_unit=reference.unit,
        published_protocol=f"{measure.description}; {runs}",
    )
    notes = [*objections.version_notes(group, reference.environment), reference.note]
    if reference.lookahead and steps < curve.end:
        notes.append("the curve's smoothing looks ahead, so it is read before the run's end")
    if measure == Measure.ELITE and steps == 0:
        notes.append("the curve's point at 0 frames is its first generation")
    if group.from_logs and measure != Measure.TRAINING:
        notes.append("the source played test episodes; the log's returns stand in")
    comparison = comparison.noting(*notes)
    assert group.experiment
    objection = objections.objection_to_plan(group.experiment)
    objection = objection or objections.objection_to_point(reference, steps, _floor(group))
    if unjudged := _unjudged(comparison, objection or _unlogged(group, measure)):
        return unjudged
    ends, floor = comparison.result.scores(), _floor(group).score
    end = Sample(END, ends, [curve.at(steps)], floor, reference.runs, reference.statistic)
    samples = [*_whole_curve(comparison, reference, steps), end]
    return _judged_by_source(comparison, samples, reference.source, margin)


def _on_final_score(comparison: Comparison, row: Row, margin: float) -> Comparison:
    group, protocol, reference = comparison.group, row.protocol, comparison.reference
    runs = [seed.final(protocol) if seed.final else seed.run for seed in group.seeds]
    if unscored := [s.label for s, run in zip(group.seeds, runs, strict=True) if run.score is None]:
        reason = f"{unscored[0]} has no score by the source's measure, {protocol.describe()}"
        return comparison.but(reason=reason)
    scores, floor = [run.score or 0.0 for run in runs], _floor(group).score
    comparison = comparison.but(
        runs=runs,
        score=centre(scores, protocol.statistic),
        budget=min(row.spent(run.steps, run.iterations) or 0 for run in runs),
        budget_share=1.0,
    )
    if not group.from_logs:
        comparison = comparison.but(measured=protocol.describe() + _ON_ATARI * (group.env in GAMES))
    elif protocol.subject != "training":
        comparison = comparison.noting(
            f"the source scored {protocol.describe()}; the log's last returns stand in"
        )
    steps, comparison = comparison.steps or 0, replace(comparison, steps=None)
    if row.score <= floor:
        reason = "the published score is no better than random play, so no run can fail"
        return comparison.but(reason=reason, random_play=floor)
    samples = [Sample(END, scores, [row.score], floor, protocol.runs, protocol.statistic)]
    # Another source's curve only stands in for a short run, which has nothing else.
    if reference and reference.source == row.source and not _unlogged(group, reference.measure):
        samples[:0] = _whole_curve(comparison, reference, min(steps, reference.curve.end))
    return _judged_by_source(comparison, samples, row.source, margin)


def _whole_curve(comparison: Comparison, reference: Reference, steps: int) -> list[Sample]:
    """None where the end is the only point, or where the curve has barely left random play."""
    # Ours is read only where the source drew a point, since its line between them is a guess.
    drawn, floor = reference.curve.steps, _floor(comparison.group)
    marks = np.append(drawn[(drawn > 0) & (drawn < steps)], steps)
    least = objections.least_telling_score(reference, floor)
    if len(marks) < 2 or (theirs := reference.curve.average(marks)) <= least:
        return []
    ours = [curve.average(marks) for curve in comparison.curves]
    return [Sample(WHOLE, ours, [theirs], floor.score, reference.runs, reference.statistic)]


def _beside_row(comparison: Comparison, row: Row) -> Comparison:
    comparison = replace(comparison, result=comparison.result.beside(row))
    comparison = comparison.noting(*objections.version_notes(comparison.group, row.environment))
    iterations = min((run.iterations for run in comparison.result.runs), default=0)
    spent = row.spent(comparison.steps or 0, iterations, comparison.group.frames_per_step)
    if spent is None:
        return comparison
    share = min(spent / row.budget, 1.0) if row.budget else 1.0
    return comparison.but(budget=spent, budget_unit=row.budget_unit, budget_share=share)


def _with_changes(comparison: Comparison) -> Comparison:
    experiment = comparison.group.experiment
    if comparison.group.from_logs or not experiment or not (wanted := experiment.published):
        return comparison
    if shipped := shipped_for(experiment):
        return comparison.but(changes=changes_from(shipped, experiment, shipped.name))
    return comparison.noting(
        f"no shipped {experiment.algorithm} config aims at the {wanted.algorithm} of "
        f"{wanted.source}, so no changes are listed"
    )


def _unlogged(group: Group, measure: Measure) -> str | None:
    lacking = [seed.label for seed in group.seeds if not len(seed.curve(measure))]
    remedy = "log episode_returns" if measure == Measure.TRAINING else "test as our config does"
    return f"{lacking[0]} has not logged the {measure.description}; {remedy}" if lacking else None


def _objection_to_baseline(comparison: Comparison, baseline: Group) -> str | None:
    if objection := objections.objection_to_environment(comparison.group, baseline):
        return objection
    steps = comparison.steps or 0
    for whose, seeds in (("", comparison.group.seeds), ("the baseline's ", baseline.seeds)):
        for seed in seeds:
            curve = seed.curve(comparison.measure)
            if problem := seed.breakdown or seed.objection:
                return f"{whose}{seed.label} is no evidence: {problem}"
            if not (steps and len(curve)) or steps < curve.steps[0]:
                return f"{whose}{seed.label} has no score by step {steps:,}; train for longer"
    return None


@lru_cache(maxsize=128)  # so that a page draws a baseline once
def _as_reference(baseline: Group, measure: Measure) -> Reference:
    commits = sorted(
        {str(s.platform["commit"])[:7] for s in baseline.seeds if s.platform.get("commit")}
    )
    place = os.path.commonpath([seed.path.absolute() for seed in baseline.seeds])
    return Reference(
        label=f"baseline ({baseline.name})",
        citation=os.path.relpath(place) + (f", at commit {', '.join(commits)}" if commits else ""),
        measure=measure,
        runs=len(baseline.seeds),
        band="the lowest and highest seed",
        unit="generations" if measure.counts_generations else "steps",
        curve=across_seeds([seed.curve(measure) for seed in baseline.seeds], "mean"),
    )


def _floor(group: Group) -> RandomPlay:
    assert group.random_play, "an experiment has an environment"
    return group.random_play
