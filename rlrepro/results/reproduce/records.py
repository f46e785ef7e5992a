"""What a run folder or a saved baseline recorded, in the one form that a rerun is held to."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from rlrepro.core.policy import read_policy, weights_sha256
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.baselines import read_baseline
from rlrepro.results.verify.comparison import final_protocol
from rlrepro.results.verify.curves import Measure
from rlrepro.runs import resuming
from rlrepro.runs.algorithms import HASH_COLUMN, is_users
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.folder.layout import Extension, RunFolder

# The clocks, and a column that only restates the config.
_NOT_RESULTS = ("seconds", "TimeElapsed", "TimestepsPerSecond", "MutationPower")
# Any other column of a user's algorithm might be a clock too.
_SURE_COLUMNS = ("steps", "score", HASH_COLUMN)


class Origin(BaseModel):
    """The entries of a manifest that bear on the bits. None is unknown."""

    why_not_exact: str | None
    repeatable: bool = True
    cpu: str | None = None
    instructions: str | None = None
    device: str | None = None
    backend: str | None = None
    compiler: str | None = None
    libc: str | None = None
    python: str | None = None
    commit: str | None = None
    versions: dict[str, str | None] | None = None
    code: dict[str, str | None] = {}
    starts: dict[str, str] = {}
    view: dict[Literal["rescale", "observation_bounds"], Any] | None = None
    extensions: list[Extension] = []
    moves: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Record:
    """Of one seed."""

    target: str
    experiment: Experiment
    origin: Origin
    # By iteration: columns of metrics, and the SHA-256 of each policy that was saved then.
    rows: dict[int, dict[str, Any]]
    policies: dict[int, dict[str, str]] = field(default_factory=dict)
    # A baseline's scores, by steps.
    curve: dict[int, float] = field(default_factory=dict)
    measure: Measure = Measure.SCORE
    overrides: dict[str, Any] = field(default_factory=dict)  # that shortened a shipped config


def of_folder(folder: RunFolder) -> Record:
    experiment = resuming.with_its_code(folder)
    if not (logged := folder.metrics()):
        raise InputError(f"{folder.path}: no iteration has ended; {folder.remedy()}")

    def repeats(column: str) -> bool:
        if is_users(experiment.algorithm):
            return column in _SURE_COLUMNS
        return not column.startswith(_NOT_RESULTS)

    rows = {row["iteration"]: {key: row[key] for key in row if repeats(key)} for row in logged}
    files = list(folder.snapshots().items())
    # A killed run's last.h5 and best.h5 do not say which iteration they are of.
    if folder.is_finished() and folder.saved_row() == logged[-1]:
        scores = [(row["score"], number) for number, row in rows.items() if _is_scored(row)]
        files += [(max(rows), folder.last), (max(scores)[1] if scores else max(rows), folder.best)]
    policies: dict[int, dict[str, str]] = {}
    for iteration, path in files:
        if path.exists():
            name = str(path.relative_to(folder.path))
            policies.setdefault(iteration, {})[name] = weights_sha256(read_policy(path))
    origin = checked_origin({"view": {}} | folder.manifest(), experiment, folder.manifest_path)
    return Record(str(folder.path), experiment, origin, rows, policies)


def of_baseline(path: Path) -> Iterator[Record]:
    for group in read_baseline(path):
        if group.from_logs or group.experiment is None:
            raise InputError(
                f"{path}: {group.name} is of another program's logs, which cannot be trained "
                "again here; judge it with `rlrepro verify`"
            )
        experiment = resuming.ready_to_run(group.experiment, path)
        protocol = final_protocol(group)
        for seed in (seed for seed in group.seeds if seed.run.iterations):
            run, curve = seed.run, seed.curve(group.own_measure)
            rows: dict[int, dict[str, Any]] = {n: {HASH_COLUMN: x} for n, x in seed.hashes.items()}
            rows[run.iterations] = {"steps": run.steps} | rows.get(run.iterations, {})
            # The hash is of the policy that was scored, and no iteration is named for the best.
            is_of_last = not run.episodes or (protocol and protocol.subject != "best")
            last = {"the last weights": run.weights_sha256} if run.weights_sha256 else {}
            yield Record(
                target=f"{path}, seed {run.seed}",
                experiment=experiment.model_copy(update={"seed": run.seed}),
                origin=checked_origin(seed.platform | seed.origin, experiment, path),
                rows=rows,
                policies={run.iterations: last} if is_of_last else {},
                curve=dict(zip(map(int, curve.steps), curve.scores.tolist(), strict=True)),
                measure=group.own_measure,
            )


def checked_origin(entries: Any, experiment: Experiment, source: Path) -> Origin:
    try:
        origin = Origin.model_validate(entries)
        EnvConfig.model_validate(experiment.env.model_dump() | (origin.view or {}))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise InputError(f"{source}: {key}: {fault['msg']}; use another copy") from None
    return origin


def _is_scored(row: dict[str, Any]) -> bool:
    return row.get("score") is not None
