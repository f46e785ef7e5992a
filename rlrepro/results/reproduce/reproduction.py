"""`rlrepro.reproduce`: whether training again gives the very same bits."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from rlrepro.destination import Destination
from rlrepro.errors import InputError, RunError, suggest
from rlrepro.files import user_path
from rlrepro.results import junit as junit_files
from rlrepro.results.reproduce import fingerprints, records, rerun
from rlrepro.results.reproduce.records import Origin, Record
from rlrepro.results.reproduce.rerun import Difference, Result, Row, Verdict
from rlrepro.results.verify.baselines import is_baseline
from rlrepro.results.verify.evidence import find_runs
from rlrepro.results.verify.gather import PathLike, Paths, listed
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import shipped_names
from rlrepro.runs.exactness import why_never_exact
from rlrepro.runs.resources import Resources
from rlrepro.schema import whole
from rlrepro.streams import watched
from rlrepro.system import signals
from rlrepro.system.pool import Facts, ProcessPool
from rlrepro.system.runtime import Device
from rlrepro.system.user_code import Trust, trusting

EVERY_CONFIG = "all"
_WORST_FIRST: list[Verdict] = ["differs", "not-promised", "identical"]
_JUNIT_TAGS = {"differs": "failure", "not-promised": "skipped"}

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Reproduction:
    """True only if every target is identical, so that a test can assert it."""

    verdict: Verdict  # the worst of the results'
    identical: bool
    first_difference: Difference | None  # of the first result with that verdict
    results: list[Result]

    def __bool__(self) -> bool:
        return self.identical

    def __repr__(self) -> str:
        """Short, since pytest cuts a long one."""
        decisive = next(result for result in self.results if result.verdict == self.verdict)
        return f"<{_heading(decisive)}>"

    def __str__(self) -> str:
        return _text(self.results)


def reproduce(
    targets: Paths = (),
    *,
    iterations: int | None = None,
    against: PathLike | None = None,
    junit: PathLike | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    trust: Trust = (),
    progress: bool = True,
) -> Reproduction:
    """As `rlrepro reproduce`. Every target is read before any is trained, and none is written."""
    resources, most = Resources(workers, device, progress=progress), whole("iterations", iterations)
    with trusting(trust):
        names = listed(targets)
        read = list(_read(names, against) if names else _shipped(fingerprints.DEFAULT_SET, against))
        junit_file = junit_files.destination(junit)
        waiting = {place: one for place, one in enumerate(read) if isinstance(one, Record)}
        done = {place: one for place, one in enumerate(read) if isinstance(one, Result)}
        jobs = {place: partial(rerun.check, record, most) for place, record in waiting.items()}
        try:
            for place, result in _side_by_side(jobs, resources):
                done[place] = result
        except (RunError, OSError, MemoryError) as error:
            if junit_file:
                with suppress(RunError):  # the same full disk
                    junit_file.write(_xml(list(done.values()), str(error) or "out of memory"))
            raise
    results = [done[place] for place in sorted(done)]
    if junit_file:
        junit_file.write(_xml(results))
    worst = min(results, key=lambda r: (_WORST_FIRST.index(r.verdict), not r.first_difference))
    return Reproduction(worst.verdict, worst.identical, worst.first_difference, results)


def record(configs: Sequence[str], out: PathLike, resources: Resources) -> int:
    """Writes the fingerprints of these shipped configs, and says how many."""
    file = Destination(out, [".json"], "--record", fingerprints.is_ours)
    jobs = {}
    for name in shipped_names() if EVERY_CONFIG in configs else configs or fingerprints.DEFAULT_SET:
        if name not in shipped_names():
            raise InputError(f"--record: {name} is no shipped config; {_nearest(name)}")
        experiment = fingerprints.shortened(name)[0]
        if not (reason := why_never_exact(experiment)):
            jobs[name] = partial(_fingerprint, experiment)
        elif name in configs:
            raise InputError(f"--record: {name} can have no fingerprint, since {reason}")
    made = dict(sorted(_side_by_side(jobs, resources), key=lambda answer: answer[0]))
    rows = {name: own for name, (own, _) in made.items()}
    file.write(fingerprints.text(rows, [origin for _, origin in made.values()]))
    return len(made)


def _fingerprint(experiment: Experiment, resources: Resources) -> tuple[list[Row], Origin]:
    origin = rerun.origin_here(experiment, resources)
    played = rerun.iterations_of(experiment, origin, fingerprints.ITERATIONS, resources)
    return [row for row, _ in played], origin


def _read(names: Sequence[str], against: PathLike | None) -> Iterator[Record | Result]:
    """A result stands for a config that cannot be checked."""
    configs = []
    for name in names:
        path = user_path(name)
        if runs := list(find_runs(path)):
            yield from map(records.of_folder, runs)
        elif is_baseline(path):
            if not (seeds := list(records.of_baseline(path))):
                raise InputError(f"{path}: no seed in it finished an iteration; save it again")
            yield from seeds
        elif (config := name.lower().removesuffix(".toml")) in (EVERY_CONFIG, *shipped_names()):
            configs.append(config)
        elif path.exists():
            raise InputError(
                f"{name}: it holds no run and is no saved baseline, so there is nothing to compare "
                "with; name the --out of `rlrepro train`, or a file of `verify --save-baseline`"
            )
        else:
            raise InputError(f"{name}: no such run, baseline or shipped config; {_nearest(name)}")
    if configs:
        yield from _shipped(configs, against)
    elif against:
        raise InputError("--against applies to shipped configs, and no target is one; drop it")


def _shipped(names: Sequence[str], against: PathLike | None) -> Iterator[Record | Result]:
    path = user_path(against) if against else fingerprints.SHIPPED_FILE
    known = fingerprints.read(path)
    named = [name for name in names if name != EVERY_CONFIG]
    for name in dict.fromkeys([*known.fingerprints, *named] if EVERY_CONFIG in names else named):
        try:
            experiment, overrides = fingerprints.shortened(name)
        except InputError as error:  # its extra is not installed
            yield Result(target=name, verdict="not-promised", reason=f"not trained: {error}")
            continue
        if name in known.fingerprints:
            yield Record(name, experiment, known.origin, known.rows(name), overrides=overrides)
        elif why := why_never_exact(experiment):
            yield Result(
                target=name,
                env=experiment.env.id,
                verdict="not-promised",
                reason="it has no fingerprint",
                why_not_promised=why,
            )
        else:
            raise InputError(f"{path} has no fingerprint of {name}; write one with --record")


def _nearest(name: str) -> str:
    nearest = suggest(name, shipped_names())
    return nearest if nearest.startswith("did") else "`rlrepro list` names the configs"


def _side_by_side(
    jobs: Mapping[Any, Callable[[Resources], Answer]], resources: Resources
) -> Iterator[tuple[Any, Answer]]:
    """Each job's key and answer, as they come. One that is alone shows its own progress."""
    keys, done = list(jobs), 0
    processes = min(1 if resources.device == "gpu" else resources.cores, len(keys)) or 1
    alone = resources.progress and len(keys) == 1
    each = replace(resources, workers=resources.cores // processes, progress=alone)
    with (
        signals.handled(),
        closing(ProcessPool(_Caller(), processes, env=None)) as pool,
        watched(lambda: f"{done} of {len(keys)} runs trained", resources.progress and not alone),
    ):
        if processes > 1:
            answers = pool.results([(job, each) for job in jobs.values()])
        else:
            answers = ((place, job(each)) for place, job in enumerate(jobs.values()))
        for place, answer in answers:
            done += 1
            yield keys[place], answer


class _Caller:
    """The pool's service."""

    def probe(self) -> Facts:
        return {}

    def start(self, threads: int) -> None:
        pass

    def call(self, job: Callable[[Resources], Any], resources: Resources) -> Any:
        return job(resources)


def _heading(result: Result) -> str:
    return f"{result.verdict.replace('-', ' ').upper()} {result.target}: {result.reason}"


def _text(results: Sequence[Result]) -> str:
    """A remark comes at the end, and once however many results share it."""
    lines, remarks = [], []
    for result in results:
        lines.append(_heading(result))
        if short := [f"{key}={json.dumps(value)}" for key, value in result.overrides.items()]:
            lines.append(f"  a short run, with {' '.join(short)}")
        if result.why_not_promised:
            lines.append(f"  exactness was never promised: {result.why_not_promised}")
        remarks += [f"changed: {change}" for change in result.changes]
    return "\n".join([*lines, *dict.fromkeys(remarks)])


def _xml(results: Sequence[Result], error: str | None = None) -> str:
    cases = [
        junit_files.Case(
            *(result.env, result.target, result.seconds, _JUNIT_TAGS.get(result.verdict)),
            message=result.reason,
            text=_text([result]),
        )
        for result in results
    ]
    return junit_files.xml("reproduce", cases, error)
