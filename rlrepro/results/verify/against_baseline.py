"""Judging a group by other runs, which the user names."""

import os
from dataclasses import replace
from functools import lru_cache
from statistics import stdev

from rlrepro.results.verify.comparison import Comparison, common_step, read_scores
from rlrepro.results.verify.curves import Measure, across_seeds
from rlrepro.results.verify.differences import changes_from
from rlrepro.results.verify.evidence.group import Group
from rlrepro.results.verify.objections import objection_to_environment
from rlrepro.results.verify.published import score_text
from rlrepro.results.verify.published_curves import Reference
from rlrepro.results.verify.random_play import RandomPlay
from rlrepro.results.verify.verdict import MARGIN, centre, judge


def compare_with_baseline(group: Group, baseline: Group, margin: float = MARGIN) -> Comparison:
    """At the last step that both reached."""
    both = group.has(Measure.TRAINING) and baseline.has(Measure.TRAINING)
    measure = Measure.TRAINING if both else Measure.SCORE
    reference = _as_reference(baseline, measure)
    reached, whole = common_step(group, measure), common_step(baseline, measure)
    steps = min(reached, whole)
    comparison = replace(read_scores(group, measure, steps, "mean", margin), reference=reference)
    notes = [f"baseline: {note}" for note in baseline.notes if note not in group.notes]
    if reached > whole:
        notes.append(f"the runs go on to {reached:,} steps, but the baseline ends at {whole:,}")
    theirs = [s.curve(measure).at(steps) for s in baseline.seeds if len(s.curve(measure))]
    result = replace(
        comparison.result.noting(*notes),
        compared_with="baseline",
        budget_share=steps / whole if whole else 1.0,
        source=reference.citation,
        published_algorithm=baseline.name,
        published_score=centre(theirs, "mean") if theirs else None,
        published_budget=steps,
        published_budget_unit="steps",
        published_protocol="seeds: " + "; ".join(map(score_text, theirs)),
    )
    if group.experiment and baseline.experiment:
        result = replace(
            result, changes=changes_from(baseline.experiment, group.experiment, "the baseline")
        )
    comparison = comparison.but(result)
    objection = _objection_to_baseline(group, baseline, measure, steps)
    if undecided := comparison.without_a_verdict(objection):
        return undecided
    floor = baseline.random_play() or group.random_play()
    if floor is None:
        floor = RandomPlay(float(reference.curve.scores[0]), deviation=0, length=1)
        result = result.noting(
            "the baseline's first score stands for random play; --env mends that"
        )
    assert result.published_score is not None
    if result.published_score <= floor.score + 2 * floor.standard_error:
        reason = "the baseline has not left random play at this step, so no run can fail"
        return comparison.but(replace(result, reason=reason, random_play=floor.score))
    judgement = judge(
        result.scores(),
        published=result.published_score,
        published_count=len(theirs),
        published_deviation=stdev(theirs) if len(theirs) > 1 else None,
        random_play=floor.score,
        margin=margin,
        whose="the baseline's",
    )
    return comparison.but(result.judged(judgement, floor.score, group.env_config))


def _objection_to_baseline(
    group: Group, baseline: Group, measure: Measure, steps: int
) -> str | None:
    if objection := objection_to_environment(group.env, baseline):
        return objection
    for whose, seeds in (("", group.seeds), ("the baseline's ", baseline.seeds)):
        for seed in seeds:
            curve = seed.curve(measure)
            if problem := seed.breakdown or seed.objection:
                return f"{whose}{seed.label} is no evidence: {problem}"
            if not len(curve) or steps < curve.steps[0]:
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
        curve=across_seeds([seed.curve(measure) for seed in baseline.seeds], "mean"),
    )
