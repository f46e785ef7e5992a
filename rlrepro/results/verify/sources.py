"""The published scores and curves, and how their sources measured them. No TensorFlow here.

The facts are in configs/published/.
"""

import csv
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import numpy as np
from pydantic import Field

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.atari_settings import FRAMES_PER_STEP
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.curves import SMOOTHING_STEPS, Curve, Measure
from rlrepro.results.verify.rule import Statistic
from rlrepro.runs.config.experiment import Experiment
from rlrepro.schema import Settings

Unit = Literal["steps", "frames", "generations"]

ATARI_TEST_STEPS = 27_000  # half an hour of play
_FOLDER = files("rlrepro.configs") / "published"
_OBJECTIONS = {
    "human starts": "the source played from human starts, which are not public",
    "second-hand": "the published score is second-hand, and was not checked against the paper",
    "unstated": "the source quotes this score without saying how it was measured",
}


class Protocol(Settings):
    """Scores are always raw and for the whole game, and Atari starts with 1 to 30 no-ops."""

    # The last training episodes, or fresh ones played by the run's best or last policy.
    subject: Literal["training", "best", "last"] = "last"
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


class Table(Settings):
    """A source's final scores."""

    place: str
    protocol: Protocol = Protocol()
    objection: Literal["human starts", "second-hand", "unstated"] | None = None


class Figure(Settings):
    """A source's learning curves."""

    place: str
    measure: Measure
    runs: int
    statistic: Statistic = "mean"
    band: str = ""  # what the curve's low and high are
    unit: Unit = "steps"  # of the source's axis
    is_selection: bool = False  # of the best runs of a search, which no run must match
    note: str = ""


class Source(Settings):
    label: str
    citation: str
    table: Table | None = None
    columns: dict[str, Table] = Field(default_factory=dict)  # algorithms unlike the rest of it
    curves: Figure | None = None
    atari_curves: Figure | None = None
    curves_of: tuple[str, ...] = ()  # lacking its own: those of the code that it reproduces
    cartridges: Literal["the papers'", "today's"] = "the papers'"


class Versions(Settings):
    changed: tuple[str, ...]
    same: dict[str, str]


class _Facts(Settings):
    sources: dict[str, Source]
    versions: Versions


@dataclass(frozen=True, kw_only=True)
class Row:
    """A published final score."""

    citation: str
    algorithm: str
    environment: str
    score: float
    wording: str  # of the protocol, as we transcribed it
    protocol: Protocol
    source: str = ""
    budget: int | None = None
    budget_unit: str = ""
    objection: str | None = None  # why it can judge no run

    @property
    def budget_text(self) -> str:
        return budget_text(self.budget, self.budget_unit)

    def spent(
        self, steps: int, iterations: int, frames_per_step: float = FRAMES_PER_STEP
    ) -> int | None:
        """A run's budget in this row's unit, or None where the unit has no equivalent."""
        frames = round(steps * frames_per_step)
        return {"steps": steps, "frames": frames, "generations": iterations}.get(self.budget_unit)

    def describe(self) -> str:
        return (
            f"{score_text(self.score)} for {self.algorithm} on {self.environment} "
            f"after {self.budget_text} ({self.citation}: {self.wording})"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """The curve that others are held against: a published one, or the user's baseline."""

    label: str
    citation: str
    curve: Curve
    measure: Measure
    runs: int
    statistic: Statistic = "mean"
    band: str = ""
    unit: Unit = "steps"
    is_selection: bool = False
    note: str = ""
    source: str = ""
    algorithm: str = ""
    environment: str = ""

    def in_unit(self, steps: int, frames_per_step: float = FRAMES_PER_STEP) -> int:
        return round(steps * frames_per_step) if self.unit == "frames" else steps

    @property
    def lookahead(self) -> int:
        """A centred window needs this many steps beyond the point that it measures."""
        return SMOOTHING_STEPS // 2 if self.measure == Measure.SMOOTHED_TEST else 0

    def judged_step(self, reached: int) -> int:
        return reached if reached >= self.curve.end else max(reached - self.lookahead, 0)


@dataclass(frozen=True)
class RandomPlay:
    """What uniformly random actions score: the zero from which every share is measured."""

    score: float  # the mean
    deviation: float  # between episodes
    length: float  # of an episode, in steps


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
    return f"{amount:,} {unit.removesuffix('s') if amount == 1 else unit}"


def shipped_table(name: str) -> Iterator[dict[str, str]]:
    return csv.DictReader((_FOLDER / name).read_text().splitlines())


def shipped_document(name: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / name).read_text())


@cache
def facts() -> _Facts:
    return _Facts.model_validate(shipped_document("sources.toml"))


@cache
def all_rows() -> tuple[Row, ...]:
    return tuple(map(_row, shipped_table("scores.csv")))


@cache
def all_curves() -> dict[tuple[str, str, str], Reference]:
    """By source, algorithm and our id of the environment."""
    points = defaultdict(list)
    for cells in (*shipped_table("curves.csv"), *shipped_table("es-curves.csv")):
        figures = map(cells.get, ("steps", "generation", "score", "low", "high"))
        key = cells["source_id"], cells["algorithm"], cells["environment"]
        points[key].append([float(figure) for figure in figures if figure])
    curves = {}
    for (name, algorithm, environment), rows in points.items():
        source, env = facts().sources[name], task_of(environment) or environment
        figure = source.atari_curves if source.atari_curves and env in GAMES else source.curves
        assert figure, f"sources.toml does not describe the curves of {name}"
        curves[name, algorithm, env] = Reference(
            label=f"{algorithm} ({source.label})",
            citation=f"{source.citation}, {figure.place}",
            curve=Curve(*np.array(rows).T),
            source=name,
            algorithm=algorithm,
            environment=environment,
            **figure.model_dump(exclude={"place"}),
        )
    return curves


@cache
def recorded_random_play() -> dict[str, RandomPlay]:
    rows = (cells.values() for cells in shipped_table("random-play.csv"))
    return {env: RandomPlay(*map(float, figures)) for env, *figures in rows}


@cache
def task_of(name: str) -> str | None:
    """The id under which we keep facts of an environment, whichever version of it `name` is."""
    try:
        canonical = ids.resolve(name)
    except InputError:
        return None
    return facts().versions.same.get(canonical, canonical)


def is_stock(env: EnvConfig) -> bool:
    """Whether facts that we keep under its id hold for it. Atari's usual limits change none."""
    limit = env.max_episode_steps
    usual_limit = limit is None or (env.id in GAMES and limit >= ATARI_TEST_STEPS)
    return usual_limit and not (registry.customisation(env) or env.unlike_the_papers() or env.roms)


def rows_on(env_id: str, source: str) -> list[Row]:
    """Everything that one source gives for an environment."""
    task = facts().versions.same.get(env_id, env_id)
    return [row for row in all_rows() if row.source == source and task_of(row.environment) == task]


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


def curve_for(experiment: Experiment) -> Reference | None:
    if (wanted := experiment.published) is None:
        return None
    _check_names(experiment.name, wanted.source, wanted.algorithm)
    task = facts().versions.same.get(experiment.env.id, experiment.env.id)
    names = (wanted.source, *facts().sources[wanted.source].curves_of)
    curves = (all_curves().get((name, wanted.algorithm, task)) for name in names)
    return next(filter(None, curves), None)


def _row(cells: dict[str, str]) -> Row:
    source = facts().sources[cells["source_id"]]
    table = source.columns.get(cells["algorithm"], source.table)
    assert table, f"sources.toml does not describe the table of {cells['source_id']}"
    objection = table.objection and _OBJECTIONS[table.objection]
    if cells["statistic"] == "threshold_reached":
        objection = "the published figure is a level that a curve crossed, not a final score"
    elif not cells["budget"]:
        objection = "the source states no budget"
    return Row(
        source=cells["source_id"],
        citation=f"{source.citation}, {table.place}",
        algorithm=cells["algorithm"],
        environment=cells["environment"],
        score=float(cells["score"]),
        budget=int(cells["budget"]) if cells["budget"] else None,
        budget_unit=cells["budget_unit"],
        wording=cells["protocol"],
        protocol=table.protocol,
        objection=objection,
    )


@cache
def _check_names(config: str, source: str, algorithm: str) -> None:
    if source not in (sources := facts().sources):
        raise InputError(f"{config}: published.source is '{source}'; {suggest(source, sources)}")
    algorithms = {row.algorithm for row in all_rows() if row.source == source}
    algorithms |= {known for name, known, _ in all_curves() if name == source}
    if algorithm not in algorithms:
        raise InputError(
            f"{config}: published.algorithm is '{algorithm}', for which {source} has no scores; "
            + suggest(algorithm, algorithms)
        )
