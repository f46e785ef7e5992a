"""Training one record again, in memory, up to the first difference."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

from rlrepro.core.algorithm import Algorithm, HasPopulation
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.errors import MachineError, RunError
from rlrepro.gym_tf.trial import try_out
from rlrepro.results.reproduce.records import Origin, Record
from rlrepro.results.verify.baselines import rounded
from rlrepro.results.verify.curves import Measure
from rlrepro.results.verify.evidence import Columns
from rlrepro.runs import runner
from rlrepro.runs.algorithms import HASH_COLUMN
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.exactness import weights_hash
from rlrepro.runs.folder import manifest
from rlrepro.runs.folder.metrics import plain
from rlrepro.runs.progress import Progress
from rlrepro.runs.resources import Resources, check_memory
from rlrepro.system.runtime import eager, memory_errors, select_device

Verdict = Literal["identical", "differs", "not-promised"]
Row = dict[str, Any]

# Where all of these are as they were, any run that its seed decides must repeat.
_MACHINE = ("cpu", "instructions", "device", "backend", "compiler", "libc", "python")


@dataclass(frozen=True)
class Difference:
    target: str
    iteration: int
    quantity: str
    recorded: Any
    found: Any

    def __str__(self) -> str:
        return (
            f"first at iteration {self.iteration}, in {self.quantity}: "
            f"{self.recorded} was recorded, and it is now {self.found}"
        )


@dataclass(frozen=True, kw_only=True)
class Result:
    """An entry of `results` in the JSON of `reproduce`."""

    target: str
    env: str = ""
    verdict: Verdict
    identical: bool = False
    reason: str
    first_difference: Difference | None = None
    iterations: int = 0  # that were trained again
    why_not_promised: str | None = None
    changes: list[str] = field(default_factory=list)  # of versions, code and machine
    overrides: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0


def check(record: Record, most: int | None, resources: Resources) -> Result:
    """`most` limits the iterations."""
    started, recorded = time.monotonic(), max(record.rows)
    count = min(most or recorded, recorded)
    now = origin_here(record.experiment, resources)
    compared, difference = _compare(record, count, resources)
    excuse = _why_not_promised(record.origin, now)
    verdict: Verdict = "not-promised" if excuse else "differs"
    if difference:
        reason = f"it differs {difference}"
    elif not compared:
        verdict, reason = "not-promised", f"it holds nothing of its first {count} iterations"
    else:
        whole = f" of {recorded:,}" if count < recorded else ""
        verdict, reason = "identical", f"over {count:,}{whole} iteration{'s' * (recorded > 1)}"
    return Result(
        target=record.target,
        env=record.experiment.env.id,
        verdict=verdict,
        identical=verdict == "identical",
        reason=reason,
        first_difference=difference,
        iterations=difference.iteration if difference else count,
        why_not_promised=excuse,
        changes=_changes(record.origin, now, with_our_code=bool(difference)),
        overrides=record.overrides,
        seconds=round(time.monotonic() - started, 3),
    )


def origin_here(experiment: Experiment, resources: Resources) -> Origin:
    select_device(resources.device)
    starts = runner.read_starts(experiment)
    return Origin.model_validate(manifest.describe(experiment, resources.device, starts))


def iterations_of(
    experiment: Experiment, origin: Origin, count: int, resources: Resources
) -> Generator[tuple[Row, Policy], None, None]:
    """As the runner would log them, with each move of the schedules' end that a resume made."""
    horizons = {one.iteration: one.schedule_steps for one in origin.extensions}
    first = origin.extensions[0].schedule_steps_before if horizons else experiment.horizon
    starts = runner.read_starts(experiment)
    view: dict[Any, Any] | None = origin.view
    if view is None:
        view = runner.view_of(starts, try_out(experiment.env, resources.cores))
    experiment = experiment.seen_as(view).model_copy(update={"steps": None, "iterations": count})
    check_memory(experiment, resources)
    progress = Progress(experiment, resources.progress)

    def made(horizon: int | None) -> Algorithm:
        scheduled = experiment.model_copy(update={"schedule_steps": horizon})
        return runner.make_algorithm(scheduled, resources, progress.within)

    with eager(), memory_errors(), closing(progress):
        algorithm = made(first)
        try:
            runner.start_from(algorithm, starts)
            for iteration in range(1, count + 1):
                if horizon := horizons.get(iteration - 1):
                    state, earlier, algorithm = algorithm.state(), algorithm, made(horizon)
                    earlier.close()
                    algorithm.restore(state)
                metrics, policy = algorithm.step(), algorithm.policy()
                cloud = algorithm.cloud() if isinstance(algorithm, HasPopulation) else None
                row = {"iteration": iteration, "steps": algorithm.steps, **metrics}
                progress.after(iteration, algorithm.steps, metrics.get("score"))
                yield plain(row | {HASH_COLUMN: weights_hash(policy, cloud)}), policy
        finally:
            algorithm.close()


def _compare(record: Record, count: int, resources: Resources) -> tuple[int, Difference | None]:
    """How many quantities were compared, and the first that differs."""
    rows: list[Row] = []
    compared = 0
    with closing(iterations_of(record.experiment, record.origin, count, resources)) as again:
        try:
            for row, policy in again:
                rows.append(row)
                for quantity, recorded, found in _quantities(record, rows, policy):
                    compared += 1
                    if recorded != found:
                        where = _narrowed(quantity, recorded, found)
                        return compared, Difference(record.target, len(rows), *where)
        except MachineError:
            raise
        except RunError as error:
            failure = "the outcome", "a finished iteration", f"a failure ({error})"
            return compared, Difference(record.target, len(rows) + 1, *failure)
    return compared, None


def _quantities(record: Record, rows: list[Row], policy: Policy) -> Iterator[tuple[str, Any, Any]]:
    """What the record holds of the newest iteration, each beside what it is now."""
    row = rows[-1]
    is_on_curve = row.get("episode_returns") if record.measure == Measure.TRAINING else True
    if is_on_curve and (score := record.curve.get(row["steps"])) is not None:
        scores = Columns.of(rows).curves()[record.measure].scores
        yield (
            f"the {record.measure.description}",
            score,
            rounded(scores[-1]) if len(scores) else None,
        )
    for column, value in record.rows.get(len(rows), {}).items():
        if column in row:  # a release may drop a column
            yield column, value, row[column]
    for name, sha256 in record.policies.get(len(rows), {}).items():
        yield name, sha256, weights_sha256(policy)


def _narrowed(quantity: str, recorded: Any, found: Any) -> tuple[str, Any, Any]:
    """Of two lists, the first entry that differs."""
    if not (isinstance(recorded, list) and isinstance(found, list)):
        return quantity, recorded, found
    for place, (old, new) in enumerate(zip(recorded, found, strict=False)):
        if old != new:
            return _narrowed(f"{quantity}[{place}]", old, new)
    return f"the length of {quantity}", len(recorded), len(found)


def _why_not_promised(before: Origin, now: Origin) -> str | None:
    """None if both are exact everywhere, or if it is the same machine with the same libraries."""
    if not before.repeatable:
        return "its seed does not decide its result"
    is_as_it_was = all(getattr(before, key) == getattr(now, key) for key in _MACHINE)
    is_as_it_was &= before.why_not_exact == now.why_not_exact and not before.moves
    if is_as_it_was and now.device == "cpu" and not _other_versions(before, now):
        return None
    if before.why_not_exact:
        return before.why_not_exact
    if now.why_not_exact:
        return f"here, {now.why_not_exact}"
    return "it was made with other versions" if _other_versions(before, now) else None


def _other_versions(before: Origin, now: Origin) -> list[str]:
    old, new = before.versions or {}, now.versions or {}
    return [
        f"{name} was {old[name]}, is {new[name]}"
        for name in new
        if old.get(name, new[name]) != new[name]
    ]


def _changes(before: Origin, now: Origin, with_our_code: bool) -> list[str]:
    """Nearly every commit changes our code, which is news only beside a difference."""
    changes = _other_versions(before, now)
    for name in manifest.differing(before.code, now.code):
        if name != "rlrepro":
            changes.append(f"the code of {name} has changed")
        elif with_our_code:
            since = f" since commit {before.commit:.7}" if before.commit else ""
            changes.append(f"the code of rlrepro has changed{since}")
    for key in manifest.differing(before.starts, now.starts):
        changes.append(f"the file that {key} names holds other weights")
    for key in _MACHINE:
        old, new = getattr(before, key), getattr(now, key)
        if not (old and new) or old == new:
            continue
        if key == "instructions":
            odd = sorted(set(old.split()) ^ set(new.split()))
            changes.append(f"instruction sets that only one machine has: {' '.join(odd)}")
        else:
            changes.append(f"{key} was {old}, is {new}")
    return changes
