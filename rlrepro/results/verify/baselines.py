"""Runs or logs saved as one small JSON file, to be judged, drawn or held against others later."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from rlrepro import migrations
from rlrepro.errors import InputError
from rlrepro.results.verify.comparison import Comparison, baseline_measure
from rlrepro.results.verify.curves import Curve, Measure
from rlrepro.results.verify.evidence import Group, Seed
from rlrepro.results.verify.result import Measurement
from rlrepro.results.verify.rule import FEWEST_SEEDS
from rlrepro.results.verify.sources import RandomPlay
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.resolve import SHIPPED
from rlrepro.runs.config.validation import validate_stored

POINTS = 100
# A hash is kept of each of the first iterations, and of some of the rest, spaced evenly.
FIRST_HASHES, LATER_HASHES = 100, 16
MAX_BYTES = 16 * 2**20
_KEY = "baselines"
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d.e,\s]+\]")


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Points(_Record):
    steps: list[int]
    scores: list[float]

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.steps) != len(self.scores) or self.steps != sorted(self.steps):
            raise ValueError("needs rising steps, and a score for each")
        return self


class _Seed(_Record):
    run: Measurement  # with the final score, if one was taken
    breakdown: str | None
    objection: str | None
    curves: dict[Measure, _Points]
    # A word for each. One that is not of the next iteration has its number before a colon.
    hashes: str = Field("", pattern=r"^(([1-9][0-9]{0,17}:)?[0-9a-f]{8}( |$))*$")
    origin: dict[str, Any] = {}  # where it is not its group's


class _Group(_Record):
    name: str
    env: str
    version: str | None = None
    read_from: Literal["runs", "logs"]
    log_columns: dict[Literal["step_column", "return_column", "log_unit"], str] = {}
    config: dict[str, Any] | None
    random_play: RandomPlay | None
    notes: list[str]
    origin: dict[str, Any]
    seeds: list[_Seed] = Field(min_length=1)

    @model_validator(mode="after")
    def _needs_no_environment(self) -> Self:
        """Making it could run code that the file names."""
        if self.config is not None and self.random_play is None:
            raise ValueError("random_play is missing")
        return self


class _File(_Record):
    format_version: int = migrations.FORMAT_VERSION
    baselines: list[_Group] = Field(min_length=1)


def is_baseline(path: Path) -> bool:
    return (
        path.suffix.lower() == ".json" and path.is_file() and _KEY in read_document(path, MAX_BYTES)
    )


def shipped_baseline(group: Group) -> Group | None:
    """Our own seeds of the group's config on its environment, if enough of them are shipped."""
    if not group.experiment:
        return None
    name = f"{group.experiment.name.replace('/', '-')}-{group.env}.json".lower()
    paths = [path for path in (SHIPPED / "curves").iterdir() if path.name == name]
    ours = (one for path in paths for one in read_baseline(path))
    return next((one for one in ours if len(one.seeds) >= FEWEST_SEEDS), None)


def baseline_text(comparisons: Sequence[Comparison]) -> str:
    content = _File(baselines=[_saved(comparison) for comparison in comparisons])
    text = json.dumps(content.model_dump(mode="json"), indent=1)
    return _LIST_OF_NUMBERS.sub(lambda x: "".join(x[0].split()), text) + "\n"


def read_baseline(path: Path) -> list[Group]:
    document = read_document(path, MAX_BYTES)
    migrations.up_to_date("baseline", document, document.get("format_version", 1), path)
    try:
        return [_group(path, saved) for saved in _File.model_validate(document).baselines]
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path}: {key}: {fault['msg']}; save the baseline again") from None


def _saved(comparison: Comparison) -> _Group:
    group, result = comparison.group, comparison.result
    finals = {run.seed: run for run in result.runs} if comparison.steps is None else {}
    # The steps at which the verdict read the curves are kept, so that the file gives it again.
    keep = [] if comparison.steps is None else [comparison.steps]
    if comparison.reference and result.compared_with != "baseline":
        keep += comparison.reference.curve.steps.tolist()
    measures = comparison.measure, group.own_measure, baseline_measure(group, group)
    origins = [seed.origin for seed in group.seeds]
    shared = {
        key: x for key, x in origins[0].items() if all((key, x) in o.items() for o in origins)
    }
    seeds = [
        _Seed(
            run=finals.get(seed.run.seed, seed.run),
            breakdown=seed.breakdown,
            objection=seed.objection,
            curves={m: _points(seed.curve(m).thinned(POINTS, keep)) for m in measures},
            hashes=_hashes_text(seed.hashes),
            origin={key: x for key, x in seed.origin.items() if key not in shared},
        )
        for seed in group.seeds
    ]
    return _Group(
        name=group.name,
        env=group.env,
        version=group.version,
        read_from="logs" if group.from_logs else "runs",
        log_columns=group.log_columns,
        config=group.experiment and group.experiment.model_dump(mode="json"),
        random_play=group.random_play,
        notes=list(group.notes),
        origin=shared,
        seeds=seeds,
    )


def rounded(score: float) -> float:
    return float(f"{score:.6g}")


def _hashes_text(hashes: Mapping[int, str]) -> str:
    first, later = list(hashes)[:FIRST_HASHES], list(hashes)[FIRST_HASHES:]
    # Counted from the end, so that the last is among them.
    kept = first + later[:: -(ceil(len(later) / LATER_HASHES) or 1)][::-1]
    return " ".join(f"{n}:" * (n != before + 1) + hashes[n] for before, n in pairwise([0, *kept]))


def _hashes(text: str) -> dict[int, str]:
    hashes, iteration = {}, 0
    for number, _, value in (word.rpartition(":") for word in text.split()):
        iteration = int(number or iteration + 1)
        hashes[iteration] = value
    return hashes


def _points(curve: Curve) -> _Points:
    scores = list(map(rounded, curve.scores))
    return _Points(steps=curve.steps.astype(int).tolist(), scores=scores)


def _group(path: Path, saved: _Group) -> Group:
    experiment = None if saved.config is None else validate_stored(saved.config, path)
    return Group(
        name=saved.name,
        experiment=experiment,
        env=saved.env,
        env_config=experiment.env if experiment else None,
        seeds=[_seed(path, seed, saved.origin) for seed in saved.seeds],
        version=saved.version,
        from_logs=saved.read_from == "logs",
        log_columns={str(key): column for key, column in saved.log_columns.items()},
        notes=saved.notes,
        recorded_random_play=saved.random_play,
    )


def _seed(path: Path, saved: _Seed, origin: dict[str, Any]) -> Seed:
    curves = {
        measure: Curve.through(list(zip(points.steps, points.scores, strict=True)))
        for measure, points in saved.curves.items()
    }
    return Seed(
        label=f"seed {saved.run.seed}",
        path=path,
        run=replace(saved.run, score=None, episodes=0),
        curves={Measure.SCORE: curves.get(Measure.TRAINING, Curve())} | curves,
        final=lambda protocol: saved.run,
        breakdown=saved.breakdown,
        objection=saved.objection,
        hashes=_hashes(saved.hashes),
        origin=origin | saved.origin,
    )
