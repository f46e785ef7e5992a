"""The published scores, and which of them an experiment is aimed at. No TensorFlow here."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import FRAMES_PER_STEP, EnvConfig
from rlrepro.runs.config.experiment import Experiment

ATARI_TEST_STEPS = 27_000  # half an hour of play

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
    "pfrl": "pfnet/pfrl at c8cb332, its reproduction of A3C",
    "fortunato2018": "Fortunato et al., arXiv 1706.10295, Table 3, as quoted by PFRL",
    # These go with published weights, and have no line in the tables.
    "muupan": "muupan/async-rl at 5c5844f, scores.txt",
    "uber_sample": "deep-neuroevolution at 6ab22e1, the inspector's sample data",
    "uber_recorded": "our recording of the authors' genome on ale-py 0.12.1",
}


@dataclass(frozen=True)
class Row:
    """A line of configs/scores.csv or a3c-noop-scores.csv."""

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

    @property
    def budget_in_steps(self) -> int | None:
        per_step = self.spent(1, 0)
        return self.budget // per_step if self.budget and per_step else None

    def describe(self) -> str:
        return (
            f"{score_text(self.score)} for {self.algorithm} on {self.environment} "
            f"after {self.budget_text} ({self.citation}: {self.protocol})"
        )


def score_text(score: float) -> str:
    return f"{score:z,.{2 if 0 < abs(score) < 1 else 1}f}"


def budget_text(amount: int | None, unit: str) -> str:
    if amount is None:
        return "an unstated budget"
    if unit == "days_on_16_cores":
        return f"{amount} day{'s' * (amount != 1)} on 16 cores"
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if amount >= max(size, 10_000):
            return f"{amount / size:.4g}{suffix} {unit}"
    return f"{amount:,} {unit}"


def shipped_table(name: str) -> Iterator[dict[str, str]]:
    """The rows of a CSV file in configs/."""
    return csv.DictReader((files("rlrepro.configs") / name).read_text().splitlines())


@cache
def all_rows() -> tuple[Row, ...]:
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
        for name in ("scores.csv", "a3c-noop-scores.csv")
        for cells in shipped_table(name)
    )


@cache
def environment_id(name: str) -> str | None:
    """What runs here under a row's name: its successor, if the original is gone."""
    try:
        return registry.resolve(name)
    except InputError:
        return None


def is_stock(env: EnvConfig) -> bool:
    """Whether facts that we keep under its id hold for it. Atari's usual limits change none."""
    limit = env.max_episode_steps
    usual_limit = limit is None or (env.id in GAMES and limit >= ATARI_TEST_STEPS)
    return usual_limit and not registry.customisation(env)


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


@cache
def _sources_and_algorithms() -> set[tuple[str, str]]:
    curves = {(cells["source_id"], cells["algorithm"]) for cells in shipped_table("curves.csv")}
    return curves | {(row.source, row.algorithm) for row in all_rows()}


def _check_names(config: str, source: str, algorithm: str) -> None:
    known = _sources_and_algorithms()
    if source not in (sources := {name for name, _ in known}):
        raise InputError(f"{config}: published.source is '{source}'; {suggest(source, sources)}")
    algorithms = {known_algorithm for name, known_algorithm in known if name == source}
    if algorithm not in algorithms:
        raise InputError(
            f"{config}: published.algorithm is '{algorithm}', for which {source} has no scores; "
            + suggest(algorithm, algorithms)
        )
