"""How each source measured a run, and which rows can judge none."""

from dataclasses import dataclass, replace
from typing import Literal

from rlrepro.results.verify.published import ATARI_TEST_STEPS, Row
from rlrepro.results.verify.verdict import Statistic


@dataclass(frozen=True)
class Protocol:
    """Scores are always raw and for the whole game, and Atari starts with 1 to 30 no-ops."""

    # The last training episodes, or fresh ones played by the run's best or last policy.
    subject: Literal["training", "best", "last"]
    episodes: int = 1
    steps: int = 0  # whole episodes go on until they have this many too
    sample: bool = False
    statistic: Statistic = "mean"  # over runs
    runs: int = 1  # behind the published figure
    cutoff: int | None = None  # of an episode, in steps

    @property
    def actions(self) -> str:
        return "sampled" if self.sample else "deterministic"

    def describe(self) -> str:
        if self.subject == "training":
            return f"the last {self.episodes} training episodes"
        amount = f"{self.steps:,} steps" if self.steps else f"{self.episodes} episodes"
        return f"the {self.subject} policy for {amount}, with {self.actions} actions"


WITHOUT_A_SOURCE = Protocol("last", episodes=30)

_SALIMANS = Protocol("last", episodes=10)
_CONTI = Protocol("best", episodes=30, statistic="median", runs=5)
_TRAINING = Protocol("training", episodes=100, runs=3)
_BY_SOURCE = {
    "such2017_v3": Protocol("best", episodes=200, statistic="median", runs=5),
    "such2017_v1": Protocol("best", episodes=30, statistic="median", runs=5),
    "conti2018": _CONTI,
    "conti2017_v1": replace(_CONTI, runs=10),  # only its Humanoid rows have a budget
    "conti2018_secondhand": _CONTI,
    "salimans2017": _SALIMANS,
    "schulman2017": _TRAINING,
    "cleanrl": _TRAINING,  # it does not say how many episodes, so Schulman's 100 stand in
    # PFRL reports its best evaluation. A fresh one of the best policy lacks that luck.
    "pfrl": Protocol("best", steps=125_000, sample=True, runs=3, cutoff=ATARI_TEST_STEPS),
    "zoo": Protocol("last", steps=150_000, sample=True),
}


def protocol_for(row: Row | None) -> Protocol:
    if row is None:
        return WITHOUT_A_SOURCE
    if row.statistic == "quoted":
        return _SALIMANS if _from_salimans(row) else WITHOUT_A_SOURCE
    protocol = _BY_SOURCE.get(row.source, WITHOUT_A_SOURCE)
    return replace(protocol, sample=False) if "deterministic" in row.protocol else protocol


def objection_to(row: Row) -> str | None:
    """Why no run at all can be judged by this row."""
    if "human starts" in row.protocol:
        return "the source played from human starts, which are not public; ours are no-op starts"
    if row.source == "conti2018_secondhand":
        return "the published score is second-hand, and was not checked against the paper"
    if row.statistic == "threshold_reached":
        return "the published figure is a level that a curve crossed, not a final score"
    if row.budget is None:
        return "the source states no budget"
    if row.statistic == "quoted" and not _from_salimans(row):
        return "the source quotes this score without saying how it was measured"
    return None


def _from_salimans(row: Row) -> bool:
    return "quoted from Salimans" in row.protocol
