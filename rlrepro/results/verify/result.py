"""What `verify` returns, and prints as JSON."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from rlrepro.results.verify.rule import MARGIN, Check, Judgement, Statistic, Verdict
from rlrepro.results.verify.sources import Row


@dataclass(frozen=True)
class Measurement:
    """Of one training seed."""

    seed: int  # of a log, its position among the logs
    score: float | None = None  # None where no episode has ended
    episodes: int = 0  # behind a final score; 0 for one that was read from a curve
    steps: int = 0
    iterations: int = 0
    last_iteration_steps: int = 0
    seconds: float = 0.0
    weights_sha256: str = ""  # of the policy that was scored, or else the last
    platform: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Result:
    """An entry of `results` in the JSON of `verify`. With a baseline, `published` means it."""

    name: str
    env: str
    verdict: Verdict = "not-comparable"
    reason: str = ""
    compared_with: Literal["final", "curve", "baseline"] = "final"
    checks: list[Check] = field(default_factory=list)  # all that gives the verdict; the end is last
    loss_ruled_out: float | None = None  # by a pass, as a share
    seeds_needed: int | None = None  # to settle an inconclusive one
    score: float | None  # at the end
    statistic: Statistic
    measured: str
    budget: int | None = None  # behind the score; None for a replay
    budget_unit: str = "steps"
    budget_share: float = 1.0  # of the reference's whole budget; below 1 for a short run
    # The last check's, in the task's own points.
    interval: tuple[float, float] | None = None
    pass_mark: float | None = None
    margin: float = MARGIN
    far_above: bool = False
    random_play: float | None = None
    source: str | None = None
    published_algorithm: str | None = None
    published_score: float | None = None
    published_budget: int | None = None
    published_budget_unit: str = ""
    published_protocol: str = ""
    # How other programs' logs were read.
    step_column: str | None = None
    return_column: str | None = None
    log_unit: str | None = None
    changes: list[str] = field(default_factory=list)  # from the source's settings
    notes: list[str] = field(default_factory=list)
    runs: list[Measurement] = field(default_factory=list)
    broken_seeds: list[int] = field(default_factory=list)  # they are not among `runs`

    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=list(dict.fromkeys(filter(None, [*self.notes, *notes]))))

    def beside(self, row: Row) -> Self:
        return replace(
            self,
            source=row.citation,
            published_algorithm=row.algorithm,
            published_score=row.score,
            published_budget=row.budget,
            published_budget_unit=row.budget_unit,
            published_protocol=row.wording,
        )

    def judged(self, judgement: Judgement, random_play: float, margin: float) -> Self:
        end = judgement.checks[-1]

        def points(share: float) -> float:
            return random_play + share * (end.theirs - random_play)

        result = replace(
            self,
            verdict=judgement.verdict,
            reason=_reason(judgement, "episodes" if self.budget is None else "seeds"),
            checks=judgement.checks,
            loss_ruled_out=judgement.loss_ruled_out,
            seeds_needed=judgement.seeds_needed,
            pass_mark=points(end.mark),
            margin=margin,
            far_above=judgement.far_above,
            random_play=random_play,
        )
        if end.low is not None and end.high is not None:
            result = replace(result, interval=(points(end.low), points(end.high)))
        if margin != MARGIN:
            return result.noting(f"the margin is {percent(margin)}, not the usual {MARGIN:.0%}")
        return result


def percent(share: float) -> str:
    return f"{100 * share:zg}%"


def _reason(judgement: Judgement, units: str) -> str:
    if (loss := judgement.loss_ruled_out) is not None:
        reason = f"a loss of more than {percent(loss)}" if loss else "any loss"
        far = ", and ours is far above it: check that the task is the same"
        return f"{reason} is ruled out" + far * judgement.far_above
    if below := [check for check in judgement.checks if check.fails]:
        return "; ".join(
            f"the {check.name} reaches at most {percent(check.high or 0)}, "
            f"and the pass mark is {percent(check.mark)}"
            for check in below
        )
    if all(check.low is None for check in judgement.checks):
        problem = f"the {units} are too few for an interval"
    else:
        problem = "the pass mark lies within an interval"
    if judgement.seeds_needed is None:
        return f"{problem}, and ours is too close to the mark for more {units} to settle it"
    where = " here and in the baseline" * judgement.baseline_too_small
    return f"{problem}; about {judgement.seeds_needed} {units}{where} would settle it"
