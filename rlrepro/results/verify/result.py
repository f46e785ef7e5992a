"""What `verify` returns, and prints as JSON."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal, Self

from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.published import Row, is_stock
from rlrepro.results.verify.verdict import MARGIN, Judgement, Statistic, Verdict

# The lowest and highest return, where a task's rules set them.
_POSSIBLE_SCORES = {
    "Acrobot-v1": (-500, 0),
    "CartPole-v0": (0, 200),
    "CartPole-v1": (0, 500),
    "InvertedPendulum-v4": (0, 1000),
    "MountainCar-v0": (-200, 0),
    "MountainCarContinuous-v0": (-100, 100),
    "Pendulum-v1": (-inf, 0),
    "Reacher-v4": (-inf, 0),
    "boxing": (-100, 100),
    "maze": (-inf, 0),
    "pong": (-21, 21),
    "skiing": (-inf, 0),
    "tennis": (-24, 24),
}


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
    score: float | None
    statistic: Statistic
    measured: str
    budget: int | None = None  # behind the score; None for a replay
    budget_unit: str = "steps"
    budget_share: float = 1.0  # of the reference's whole budget; below 1 on a prefix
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
    changes: list[str] = field(default_factory=list)  # from the source's settings
    notes: list[str] = field(default_factory=list)
    runs: list[Measurement] = field(default_factory=list)
    broken_seeds: list[int] = field(default_factory=list)  # they are not among `runs`

    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=list(dict.fromkeys([*self.notes, *notes])))

    def beside(self, row: Row) -> Self:
        return replace(
            self.noting(*registry.departures(row.environment)),
            source=row.citation,
            published_algorithm=row.algorithm,
            published_score=row.score,
            published_budget=row.budget,
            published_budget_unit=row.budget_unit,
            published_protocol=row.protocol,
        )

    def judged(self, judgement: Judgement, random_play: float, env: EnvConfig | None) -> Self:
        """The interval is cut to the scores that can occur, which changes no verdict."""
        result = replace(self, random_play=random_play, **vars(judgement))
        if judgement.interval is None or self.score is None:
            return result
        lowest, highest = (0 if min(random_play, self.score) >= 0 else -inf), inf
        if env and is_stock(env):
            lowest, highest = _POSSIBLE_SCORES.get(env.id, (lowest, highest))
        low = max(judgement.interval[0], min(lowest, self.score))
        high = min(judgement.interval[1], max(highest, self.score))
        return replace(result, interval=(float(low), float(high)))
