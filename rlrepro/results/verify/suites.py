"""A paper's table as one target, and the figures that sum such a table up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.verify.curves import Measure
from rlrepro.results.verify.evidence import Group
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.sources import all_curves, all_rows, task_of
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment, shipped_documents

PREFIX = "suite/"
OBJECTIVES = "suite/ppo-objectives"
# Each is a config, on every environment of its kind for which its source has a result.
SUITES = {
    "suite/ga-atari": "ga/frostbite",
    "suite/ppo-atari": "ppo/atari",
    "suite/ppo-mujoco": "ppo/mujoco",
    OBJECTIVES: "ppo/mujoco",
    "suite/a3c-atari": "a3c/atari",
    "suite/ddpg-mujoco": "ddpg/mujoco-tianshou",
}
# Table 1 of Schulman et al. 2017: each row's settings, and its published score.
OBJECTIVE_ROWS: dict[str, tuple[dict[str, Any], float]] = {
    "no clipping or penalty": ({"objective": "none"}, -0.39),
    "clipping 0.1": ({"cliprange": 0.1}, 0.76),
    "clipping 0.2": ({}, 0.82),
    "clipping 0.3": ({"cliprange": 0.3}, 0.70),
    "adaptive KL 0.003": ({"objective": "adaptive_kl", "kl_target": 0.003}, 0.68),
    "adaptive KL 0.01": ({"objective": "adaptive_kl", "kl_target": 0.01}, 0.74),
    "adaptive KL 0.03": ({"objective": "adaptive_kl", "kl_target": 0.03}, 0.71),
    "fixed KL 0.3": ({"objective": "fixed_kl", "kl_coef": 0.3}, 0.62),
    "fixed KL 1": ({"objective": "fixed_kl", "kl_coef": 1}, 0.71),
    "fixed KL 3": ({"objective": "fixed_kl", "kl_coef": 3}, 0.72),
    "fixed KL 10": ({"objective": "fixed_kl", "kl_coef": 10}, 0.69),
}
OBJECTIVE_NAME = "ppo-objectives "

CONFIDENCE = 0.95
RESAMPLES = 10_000


@dataclass(frozen=True)
class Aggregate:
    """One figure for a config over several environments (Agarwal et al. 2021, arXiv 2108.13264)."""

    name: str
    environments: int
    iqm: float  # the mean of the middle half of all runs' shares at the end
    interval: tuple[float, float] | None  # None where an environment has only one seed
    left_out: list[str]  # environments without a score to compare, or with a broken seed

    def describe(self) -> str:
        text = (
            f"{self.name} over {self.environments} environments: "
            f"interquartile mean {self.iqm:z.0%} of the way from random play to the reference"
        )
        if self.interval:
            low, high = self.interval
            text += f" ({CONFIDENCE:.0%} stratified bootstrap interval {low:z.0%} to {high:z.0%})"
        return text + (f"; left out: {', '.join(self.left_out)}" if self.left_out else "")


@dataclass(frozen=True)
class ObjectiveRow:
    """A row of the PPO paper's Table 1."""

    label: str
    score: float  # the mean of `shares`
    published: float
    runs: int
    shares: list[float]  # of each run: 0 is random play, and 1 the best run on its task


def members(suite: str) -> list[tuple[str, str]]:
    """Pairs of a config and an environment."""
    if suite not in SUITES:
        raise InputError(f"{suite}: no such suite; {suggest(suite, SUITES)}")
    config = SUITES[suite]
    published = shipped_documents()[config]["published"]
    results = {(r.source, r.algorithm, task_of(r.environment)) for r in all_rows()}
    aim = published["source"], published["algorithm"]
    envs = {env for *key, env in results.union(all_curves()) if env and tuple(key) == aim}
    return [(config, env) for env in sorted(envs) if (env in GAMES) == suite.endswith("atari")]


def experiments_of(suite: str, changes: Mapping[str, Any]) -> list[Experiment]:
    """`changes` are the arguments of `load_experiment`."""

    def load(settings: dict[str, Any]) -> list[Experiment]:
        flags: dict[str, Any] = {
            **changes,
            "overrides": {**(changes.get("overrides") or {}), **settings},
        }
        return [load_experiment(config, **{**flags, "env": env}) for config, env in members(suite)]

    if suite != OBJECTIVES:
        return load({})
    # The paper draws the curves of one row alone. The others get a score, and no verdict.
    return [
        experiment.model_copy(
            update={"name": OBJECTIVE_NAME + label} | ({"published": None} if settings else {})
        )
        for label, (settings, _) in OBJECTIVE_ROWS.items()
        for experiment in load(settings)
    ]


def is_only_scored(result: Result) -> bool:
    return result.name.startswith(OBJECTIVE_NAME) and result.source is None


def objective_rows(groups: Sequence[Group]) -> list[ObjectiveRow]:
    """Section 6.1 of the paper. A run that broke down counts with its last episodes."""
    rises: dict[str, list[tuple[str, float]]] = {label: [] for label in OBJECTIVE_ROWS}
    best: dict[str, float] = {}
    for group in groups:
        label = group.name.removeprefix(OBJECTIVE_NAME)
        if label != group.name and label in rises and group.random_play:
            for curve in (seed.curve(Measure.TRAINING) for seed in group.seeds):
                rise = float(curve.scores[-1]) - group.random_play.score if len(curve) else 0.0
                rises[label].append((group.env, rise))
                best[group.env] = max(best.get(group.env, 0), rise)
    rows = []
    for label, own in rises.items():
        if shares := [rise / best[env] for env, rise in own if best[env]]:
            published = OBJECTIVE_ROWS[label][1]
            rows.append(ObjectiveRow(label, float(np.mean(shares)), published, len(shares), shares))
    return rows


def aggregates(results: Sequence[Result]) -> list[Aggregate]:
    """One for each config that has one result on each of several environments."""
    found = []
    for name in dict.fromkeys(result.name for result in results):
        own = [result for result in results if result.name == name]
        shares = [_shares(result) for result in own if result.checks and result.runs]
        if len(shares) > 1 and len({result.env for result in own}) == len(own):
            left_out = [result.env for result in own if not result.checks]
            iqm = float(_interquartile_mean(*shares))
            found.append(Aggregate(name, len(shares), iqm, _interval(shares), left_out))
    return found


def _shares(result: Result) -> np.ndarray:
    floor = result.random_play or 0
    return (np.array(result.scores()) - floor) / (result.checks[-1].theirs - floor)


def _interquartile_mean(*shares: np.ndarray, axis: int = -1) -> np.ndarray:
    from scipy.stats import trim_mean

    return trim_mean(np.concatenate(shares, axis=axis), 0.25, axis=axis)


def _interval(shares: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """SciPy draws from each sample apart, and so from each environment's own runs."""
    from scipy.stats import bootstrap

    if min(map(len, shares)) < 2:
        return None
    low, high = bootstrap(
        shares,
        _interquartile_mean,
        n_resamples=RESAMPLES,
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)
