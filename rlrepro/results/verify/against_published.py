"""Judging a group by the published final score, or by the published curve."""

from dataclasses import replace

from rlrepro.gym_tf import registry
from rlrepro.results.verify.comparison import Comparison, common_step, read_scores
from rlrepro.results.verify.curves import Measure
from rlrepro.results.verify.differences import changes_from, shipped_for
from rlrepro.results.verify.evidence.group import Group
from rlrepro.results.verify.objections import (
    LOG_TOLERANCE,
    objection_to_budget,
    objection_to_plan,
)
from rlrepro.results.verify.protocols import objection_to, protocol_for
from rlrepro.results.verify.published import Row, budget_text, row_for
from rlrepro.results.verify.published_curves import (
    Reference,
    curve_for,
    judge_on_curve,
    objection_to_point,
)
from rlrepro.results.verify.random_play import RandomPlay
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.verdict import MARGIN, centre, judge
from rlrepro.runs.config.experiment import Experiment


def compare_with_published(group: Group, margin: float = MARGIN) -> Comparison:
    """With the published final score at the source's budget, and else with its curve."""
    experiment = group.experiment
    row, reference = (row_for(experiment), curve_for(experiment)) if experiment else (None, None)
    statistic = reference.statistic if reference else protocol_for(row).statistic
    measure = reference.measure if reference and group.has(reference.measure) else group.own_measure
    steps = common_step(group, measure)
    off_budget = _objection_to_final(group, row) if row else "no final score is published"
    if reference and off_budget:
        steps = reference.judged_step(steps)
    comparison = read_scores(group, measure, steps, statistic, margin)
    comparison = replace(comparison, reference=reference, row=row)
    if experiment is None:
        return comparison.without_a_verdict("name the logs' config with --as") or comparison
    result = _with_changes(comparison.result, experiment)
    if reference and off_budget:
        return _on_curve(comparison.but(result), experiment, reference)
    comparison = comparison.but(_beside_row(result, row) if row else result)
    if undecided := comparison.without_a_verdict(objection_to_plan(experiment) or off_budget):
        return undecided
    assert row is not None
    return _on_final_score(comparison, row)


def _on_final_score(comparison: Comparison, row: Row) -> Comparison:
    group, protocol = comparison.group, protocol_for(row)
    runs = [seed.final(protocol) if seed.final else seed.run for seed in group.seeds]
    if unscored := [s.label for s, run in zip(group.seeds, runs, strict=True) if run.score is None]:
        reason = f"{unscored[0]} has no score by the source's measure, {protocol.describe()}"
        return comparison.but(replace(comparison.result, reason=reason))
    result = replace(
        comparison.result,
        runs=runs,
        statistic=protocol.statistic,
        budget=min(row.spent(run.steps, run.iterations) or 0 for run in runs),
        budget_share=1.0,
    )
    if not group.from_logs:
        result = replace(result, measured=protocol.describe())
    elif protocol.subject != "training":
        result = result.noting(
            f"the source scored {protocol.describe()}; the log's last returns stand in"
        )
    scores, floor = result.scores(), _floor(group)
    judgement = judge(
        scores,
        published=row.score,
        published_count=protocol.runs,
        random_play=floor.score,
        statistic=protocol.statistic,
        margin=result.margin,
    )
    result = replace(result, score=centre(scores, protocol.statistic))
    return replace(
        comparison, result=result.judged(judgement, floor.score, group.env_config), steps=None
    )


def _on_curve(comparison: Comparison, experiment: Experiment, reference: Reference) -> Comparison:
    group, row = comparison.group, comparison.row
    steps, curve = comparison.steps or 0, reference.curve
    runs = f"{reference.statistic} of {reference.runs} runs" if reference.runs > 1 else "one run"
    whole = row.budget_in_steps if row and row.budget_in_steps else curve.end
    drawn = curve.steps[0] <= steps <= (1 + LOG_TOLERANCE) * curve.end
    result = replace(
        comparison.result.noting(*registry.departures(reference.environment)),
        compared_with="curve",
        budget=reference.in_unit(steps),
        budget_unit=reference.unit,
        budget_share=min(steps / whole, 1.0),
        source=reference.citation,
        published_algorithm=reference.algorithm,
        published_score=curve.at(steps) if drawn else None,
        published_budget=reference.in_unit(steps),
        published_budget_unit=reference.unit,
        published_protocol=f"{reference.measure.description}; {runs}",
    )
    if reference.measure == Measure.SMOOTHED_TEST and steps < curve.end:
        result = result.noting(
            "the curve's smoothing looks ahead, so it is read before the run's end"
        )
    if reference.measure == Measure.ELITE and steps == 0:
        result = result.noting("the curve's point at 0 frames is taken to be the first generation")
    if group.from_logs and reference.measure != Measure.TRAINING:
        result = result.noting("the source played test episodes; the log's returns stand in")
    comparison = comparison.but(result)
    objection = objection_to_plan(experiment) or _objection_to_curve(comparison, reference)
    if undecided := comparison.without_a_verdict(objection):
        return undecided
    floor = _floor(group)
    judgement = judge_on_curve(result.scores(), reference, steps, floor, result.margin)
    return comparison.but(result.judged(judgement, floor.score, group.env_config))


def _beside_row(result: Result, row: Row) -> Result:
    steps, iterations = result.budget or 0, min((run.iterations for run in result.runs), default=0)
    spent = row.spent(steps, iterations)
    if spent is None:
        return result.beside(row)
    share = min(spent / row.budget, 1.0) if row.budget else 1.0
    return replace(
        result.beside(row), budget=spent, budget_unit=row.budget_unit, budget_share=share
    )


def _with_changes(result: Result, experiment: Experiment) -> Result:
    if shipped := shipped_for(experiment):
        return replace(result, changes=changes_from(shipped, experiment, shipped.name))
    if (wanted := experiment.published) is None:
        return result
    return result.noting(
        f"no shipped {experiment.algorithm} config aims at the {wanted.algorithm} of "
        f"{wanted.source}, so no changes are listed"
    )


def _objection_to_final(group: Group, row: Row) -> str | None:
    if objection := objection_to(row):
        return objection
    for seed in sorted(group.seeds, key=lambda seed: seed.steps):
        run = seed.run
        budget = run.steps, run.iterations, run.last_iteration_steps
        if objection := objection_to_budget(row, *budget, of_log=group.from_logs):
            return objection
    return None


def _objection_to_curve(comparison: Comparison, reference: Reference) -> str | None:
    steps, end = comparison.steps or 0, reference.curve.end
    if steps > (1 + LOG_TOLERANCE) * end:
        ours, theirs = (budget_text(reference.in_unit(x), reference.unit) for x in (steps, end))
        return f"a long run: {ours}, and the published curve ends at {theirs}"
    if objection := objection_to_point(reference, steps, _floor(comparison.group)):
        return objection
    measure = reference.measure
    if lacking := [seed.label for seed in comparison.group.seeds if not len(seed.curve(measure))]:
        remedy = (
            "log episode_returns"
            if measure == Measure.TRAINING
            else "test as the shipped config does"
        )
        return f"{lacking[0]} has not logged the {measure.description}; {remedy}"
    return None


def _floor(group: Group) -> RandomPlay:
    floor = group.random_play()
    assert floor, "an experiment has an environment"
    return floor
