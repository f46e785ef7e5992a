"""From the measurements of one experiment's seeds to a verdict, with all that qualifies it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.differences import baseline_for, changes_from
from rlrepro.results.verify.measure import Measurement, random_play
from rlrepro.results.verify.protocols import Protocol, objection_to, protocol_for
from rlrepro.results.verify.published import Row, budget_text, row_for
from rlrepro.results.verify.verdict import Statistic, Verdict, centre, judge
from rlrepro.runs.config.experiment import Experiment

BUDGET_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Result:
    """An entry of `results` in the JSON of `verify`."""

    name: str
    env: str
    verdict: Verdict = "not-comparable"
    reason: str = ""
    score: float | None
    statistic: Statistic
    measured: str
    budget: int | None = None  # the smallest of the runs'; None for a replay
    budget_unit: str = "steps"
    interval: tuple[float, float] | None = None
    pass_mark: float | None = None
    random_play: float | None = None
    source: str | None = None
    published_score: float | None = None
    published_budget: int | None = None
    published_budget_unit: str = ""
    published_protocol: str = ""
    changes: list[str] = field(default_factory=list)  # from the source's settings
    notes: list[str] = field(default_factory=list)
    runs: list[Measurement] = field(default_factory=list)


def beside(result: Result, row: Row) -> Result:
    return replace(
        result,
        source=row.citation,
        published_score=row.score,
        published_budget=row.budget,
        published_budget_unit=row.budget_unit,
        published_protocol=row.protocol,
        notes=[*result.notes, *registry.departures(row.environment)],
    )


def judged(result: Result, scores: Sequence[float], env: EnvConfig, published_count: int) -> Result:
    assert result.published_score is not None
    floor = random_play(env)
    judgement = judge(
        scores,
        published=result.published_score,
        published_count=published_count,
        random_play=floor,
        statistic=result.statistic,
    )
    return replace(result, random_play=floor, **vars(judgement))


def compare(
    experiment: Experiment, runs: Sequence[Measurement], breakdowns: Sequence[str] = ()
) -> Result:
    """`breakdowns` tells of the seeds whose runs could not go on. One of them fails the result."""
    row = row_for(experiment)
    protocol = protocol_for(row)
    scores = [run.score for run in runs if run.score is not None]
    result = _measured(experiment, row, protocol, runs, scores)
    baseline = baseline_for(experiment, row) if row else None
    if row:
        result = beside(result, row)
    if baseline:
        result = replace(result, changes=changes_from(baseline, experiment))
    elif row:
        note = (
            f"no shipped {experiment.algorithm} config aims at this row, so no changes are listed"
        )
        result = replace(result, notes=[*result.notes, note])
    if breakdowns:
        return replace(result, verdict="fail", reason="; ".join(breakdowns))
    if objection := objection_to_plan(experiment, baseline) or _objection_to_runs(row, runs):
        return replace(result, reason=objection)
    return judged(result, scores, experiment.env, protocol.runs)


def objection_to_plan(experiment: Experiment, baseline: Experiment | None) -> str | None:
    """Why the experiment cannot be judged, whatever its runs do."""
    row, wanted, env = row_for(experiment), experiment.published, experiment.env
    if wanted is None:
        return "the config has no [published] table"
    if row is None:
        return f"another environment: {wanted.source} has no {wanted.algorithm} score for {env.id}"
    if objection := objection_to(row):
        return objection
    ours = registry.describe(env).max_episode_steps
    theirs = registry.describe(baseline.env if baseline else EnvConfig(id=env.id)).max_episode_steps
    if ours != theirs:
        return f"another environment: episodes end after {ours} steps, not {theirs}"
    if experiment.settings.input_files():
        return "the run started from trained weights, whose budget is not counted"
    return None


def objection_to_budget(row: Row, spent: int, before_last_iteration: int) -> str | None:
    """A run stops only between iterations, so its last one may pass the budget."""
    assert row.budget is not None
    budgets = f"{budget_text(spent, row.budget_unit)} against the source's {row.budget_text}"
    if spent < (1 - BUDGET_TOLERANCE) * row.budget:
        return f"a short run: {budgets}"
    if before_last_iteration > (1 + BUDGET_TOLERANCE) * row.budget:
        return f"a long run: {budgets}"
    return None


def other_versions(experiment: Experiment, versions: dict[str, str] | None) -> list[str]:
    return [
        f"ran on {name} {version}, not the pinned {experiment.pins[name]}"
        for name, version in (versions or {}).items()
        if experiment.pins.get(name, version) != version
    ]


def _objection_to_runs(row: Row | None, runs: Sequence[Measurement]) -> str | None:
    assert row is not None
    for run in sorted(runs, key=lambda run: run.steps):
        spent = row.spent(run.steps, run.iterations)
        earlier = row.spent(run.steps - run.last_iteration_steps, run.iterations - 1)
        if objection := objection_to_budget(row, spent or 0, earlier or 0):
            return objection
        if run.score is None:
            return f"seed {run.seed} logged no training episode, which is what the source scores"
    return None


def _measured(
    experiment: Experiment,
    row: Row | None,
    protocol: Protocol,
    runs: Sequence[Measurement],
    scores: Sequence[float],
) -> Result:
    unit_row = row if row and row.spent(0, 0) is not None else None
    budgets = [unit_row.spent(r.steps, r.iterations) or 0 if unit_row else r.steps for r in runs]
    notes = {note for run in runs for note in other_versions(experiment, run.platform["versions"])}
    return Result(
        name=experiment.name,
        env=experiment.env.id,
        score=centre(scores, protocol.statistic) if scores else None,
        statistic=protocol.statistic,
        measured=protocol.describe(),
        budget=min(budgets, default=0),
        budget_unit=unit_row.budget_unit if unit_row else "steps",
        notes=sorted(notes),
        runs=list(runs),
    )
