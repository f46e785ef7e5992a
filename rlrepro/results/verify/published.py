"""The published scores, and which of them an experiment is aimed at. No TensorFlow here."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import FRAMES_PER_STEP
from rlrepro.runs.config.experiment import Experiment

CITATIONS = {
    "such2017_v3": "Such et al., arXiv 1712.06567v3, Table 1",
    "such2017_v1": "Such et al., arXiv 1712.06567v1, Table 1",
    "conti2018": "Conti et al. 2018, arXiv 1712.06560, Table 1",
    "conti2018_secondhand": "Conti et al. 2018, supplementary Table 2, at second hand",
    "conti2017_v1": "Conti et al., arXiv 1712.06560v1, Tables 2 and 3",
    "salimans2017": "Salimans et al., arXiv 1703.03864v2, Tables 2 and 3",
    "schulman2017": "Schulman et al., arXiv 1707.06347v2, Table 6",
    "mnih2016": "Mnih et al., arXiv 1602.01783v2, Table S3",
    "cleanrl": "CleanRL's benchmarks at fe8d8a03",
    "cleanrl_baselines": "openai/baselines, as quoted by CleanRL at fe8d8a03",
    "cleanrl_fujimoto": "Fujimoto et al. 2018, Table 1, as quoted by CleanRL at fe8d8a03",
    "zoo": "rl-baselines-zoo at ff84f39, benchmark.md",
    # These two go with published weights, and have no line in scores.csv.
    "uber_sample": "deep-neuroevolution at 6ab22e1, the inspector's sample data",
    "uber_recorded": "our recording of the authors' genome on ale-py 0.12.1",
}


@dataclass(frozen=True)
class Row:
    """A line of configs/scores.csv."""

    source: str
    algorithm: str
    environment: str
    score: float
    statistic: str
    budget: int | None
    budget_unit: str
    protocol: str

    @property
    def citation(self) -> str:
        return CITATIONS[self.source]

    @property
    def budget_text(self) -> str:
        return budget_text(self.budget, self.budget_unit)

    def spent(self, steps: int, iterations: int) -> int | None:
        """A run's budget in this row's unit, or None where the unit has no equivalent."""
        amounts = {"steps": steps, "frames": steps * FRAMES_PER_STEP, "generations": iterations}
        return amounts.get(self.budget_unit)

    def describe(self) -> str:
        return (
            f"{score_text(self.score)} for {self.algorithm} on {self.environment} "
            f"after {self.budget_text} ({self.citation}: {self.protocol})"
        )


def score_text(score: float) -> str:
    return f"{score:,.1f}"


def budget_text(amount: int | None, unit: str) -> str:
    if amount is None:
        return "an unstated budget"
    if unit == "days_on_16_cores":
        return f"{amount} day{'s' * (amount != 1)} on 16 cores"
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if amount >= max(size, 10_000):
            return f"{amount / size:.4g}{suffix} {unit}"
    return f"{amount:,} {unit}"


@cache
def all_rows() -> tuple[Row, ...]:
    lines = (files("rlrepro.configs") / "scores.csv").read_text().splitlines()
    return tuple(
        Row(
            source=cells["source_id"],
            algorithm=cells["algorithm"],
            environment=cells["environment"],
            score=float(cells["score"]),
            statistic=cells["statistic"],
            budget=int(cells["budget"]) if cells["budget"] else None,
            budget_unit=cells["budget_unit"],
            protocol=cells["protocol"],
        )
        for cells in csv.DictReader(lines)
    )


@cache
def environment_id(name: str) -> str | None:
    """What runs here under a row's name: its successor, if the original is gone."""
    try:
        return registry.resolve(name)
    except InputError:
        return None


def rows_on(env_id: str, source: str) -> list[Row]:
    """Everything that one source gives for an environment."""
    return [r for r in all_rows() if r.source == source and environment_id(r.environment) == env_id]


def row_for(experiment: Experiment) -> Row | None:
    """The row of the config's source and algorithm on the environment that it now runs.

    Of several budgets it is the one that the experiment has, or else the one that the config names.
    """
    wanted = experiment.published
    if wanted is None:
        return None
    _check_names(experiment.name, wanted.source, wanted.algorithm)

    def preference(row: Row) -> tuple[bool, bool, bool]:
        planned = row.spent(experiment.steps or 0, experiment.iterations or 0)
        named = row.environment == wanted.environment
        return named, planned is not None and planned == row.budget, row.budget == wanted.budget

    rows = [r for r in rows_on(experiment.env.id, wanted.source) if r.algorithm == wanted.algorithm]
    return max(rows, key=preference, default=None)


def _check_names(config: str, source: str, algorithm: str) -> None:
    if source not in (sources := {row.source for row in all_rows()}):
        raise InputError(f"{config}: published.source is '{source}'; {suggest(source, sources)}")
    algorithms = {row.algorithm for row in all_rows() if row.source == source}
    if algorithm not in algorithms:
        raise InputError(
            f"{config}: published.algorithm is '{algorithm}', for which {source} has no scores; "
            + suggest(algorithm, algorithms)
        )
