"""Training seeds until each verdict is settled, into folders that later calls resume."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from statistics import fmean

from rlrepro.errors import InputError, MachineError, RunError
from rlrepro.files import user_path
from rlrepro.results.verify import rule
from rlrepro.results.verify.comparison import Comparison, compare_with_baseline, final_protocol
from rlrepro.results.verify.evidence import identity, read_seeds, require_pinned_versions
from rlrepro.results.verify.gather import Judge, PathLike
from rlrepro.results.verify.suites import OBJECTIVE_NAME
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.estimate import duration_text, estimate
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.manifest import code_of
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import start_run
from rlrepro.runs.together import train_together

DEFAULT_OUT = "runs/verify"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """One seed's run."""

    experiment: Experiment
    folder: RunFolder

    @property
    def label(self) -> str:
        return f"{self.experiment.name} on {self.experiment.env.id}, seed {self.experiment.seed}"

    def is_finished(self) -> bool:
        """Its folder may have stopped short of this budget, or gone beyond it."""
        if not self.folder.exists():
            return False
        if self.folder.experiment().identity() != self.experiment.identity():
            raise InputError(
                f"{self.folder.path} holds a run with other settings; "
                "judge it by its path, or give another --out"
            )
        row = self.folder.saved_row()
        return row is not None and self.experiment.is_finished(row["steps"], row["iteration"])


@dataclass(frozen=True)
class Plan:
    """An experiment, and the folder that holds its seeds."""

    experiment: Experiment
    home: Path

    def trials(self, count: int) -> list[Trial]:
        """Seeds count up from the experiment's own."""
        seeds = range(self.experiment.seed, self.experiment.seed + count)
        return [
            Trial(
                self.experiment.model_copy(update={"seed": n}), RunFolder(self.home / f"seed-{n}")
            )
            for n in seeds
        ]


@dataclass(frozen=True)
class ListedRun:
    """An entry of `runs` in the JSON of `verify --list` and `verify --shard`."""

    name: str
    env: str
    seed: int
    folder: str
    steps: int | None  # its budget
    steps_done: int
    finished: bool
    seconds_left: float | None


def plan(experiments: Sequence[Experiment], out: PathLike | None, device: str) -> list[Plan]:
    plans = {}
    for experiment in experiments:
        if experiment.steps is None and experiment.iterations is None:
            raise InputError(f"{experiment.name} has no budget; give --steps or --iterations")
        home = _home(experiment, user_path(out or DEFAULT_OUT).absolute(), device)
        plans[home, experiment.seed, identity(experiment)] = Plan(experiment, home)
    return list(plans.values())


def settle(
    plans: Sequence[Plan], looks: Sequence[int], resources: Resources, judge: Judge, saving: bool
) -> list[Comparison]:
    """Each experiment gets as many seeds as the first of `looks` at which it needs no more.

    Runs that are being saved as a baseline go on until they are enough for one, too.
    """
    comparisons: dict[int, Comparison] = {}
    unsettled = dict(enumerate(plans))
    for count in looks:
        trials = [trial for one in unsettled.values() for trial in one.trials(count)]
        train(trials, resources, score=not judge.baselines, announce_reuse=count == looks[0])
        for place, one in list(unsettled.items()):
            folders = [trial.folder for trial in one.trials(count)]
            comparisons[place] = judge(read_seeds(one.experiment, folders, resources.progress))
            if count < looks[-1] and (why := _wants_seeds(comparisons[place], judge, saving)):
                _announce(comparisons[place], why, looks[-1])
            else:
                del unsettled[place]
    return list(comparisons.values())


def train(
    trials: Sequence[Trial], resources: Resources, *, score: bool, announce_reuse: bool = True
) -> None:
    """With `score`, each worker also plays the episodes that a final verdict needs."""
    if not trials:
        return
    out = trials[0].folder.path.parents[1]
    if resources.strict_pins:
        require_pinned_versions([trial.folder for trial in trials])
    waiting = [trial for trial in trials if not trial.is_finished()]
    if announce_reuse and (finished := len(trials) - len(waiting)):
        log.warning("%d of %d runs in %s are finished, and are reused", finished, len(trials), out)
    if waiting:
        run = partial(_run, score=score, progress=resources.progress)
        train_together(run, waiting, resources, env=waiting[0].experiment.env.id, out=out)


def shard_of(trials: Sequence[Trial], shard: str) -> Sequence[Trial]:
    """Runs are dealt out in turn, so a shard does not depend on what has been done."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard is {shard!r}; write I/N, with I from 1 to N, such as 3/16")
    return trials[int(match[1]) - 1 :: int(match[2])]


def listing(trials: Sequence[Trial], resources: Resources | None = None) -> list[ListedRun]:
    """With `resources`, each config is timed on its first environment, which stands for all."""
    seconds: dict[str, float] = {}
    runs = []
    for trial in trials:
        experiment, finished = trial.experiment, trial.is_finished()
        done = (trial.folder.saved_row() or {}).get("steps", 0)
        left = 0.0 if finished else None
        if resources and not finished:
            is_objective = experiment.name.startswith(OBJECTIVE_NAME)
            config = OBJECTIVE_NAME if is_objective else experiment.name
            if config not in seconds:
                seconds[config] = estimate(experiment, resources).seconds
            share = max(1 - done / experiment.steps, 0) if experiment.steps else 1
            left = round(share * seconds[config], 1)
        place = experiment.name, experiment.env.id, experiment.seed, str(trial.folder.path)
        runs.append(ListedRun(*place, experiment.steps, done, finished, left))
    return runs


def _wants_seeds(comparison: Comparison, judge: Judge, saving: bool) -> str | None:
    group, result = comparison.group, comparison.result
    baseline = judge.baseline_for(group)
    can_settle = not baseline or len(baseline.seeds) >= rule.FEWEST_SEEDS
    if result.checks and can_settle and not rule.is_settled(result.checks, len(result.runs)):
        return "is not settled"
    if saving and result.verdict != "fail":
        samples = compare_with_baseline(group, group).samples
        if samples and not rule.can_serve_as_baseline(samples, judge.margin):
            return "is too noisy for a baseline"
    return None


def _announce(comparison: Comparison, why: str, most: int) -> None:
    result = comparison.result
    longest = fmean(run.seconds for run in result.runs) * (most - len(result.runs))
    log.warning(
        f"{result.name} on {result.env} {why} after {len(result.runs)} seeds, so more are trained: "
        f"up to {most} (--max-seeds), which would take {duration_text(longest)} in turn"
    )


def _run(trial: Trial, resources: Resources, score: bool, progress: bool) -> None:
    try:
        start_run(trial.experiment, trial.folder.path, resources, resume=True)
    except RunError as error:
        # A recorded breakdown is a result, and must not stop the other seeds.
        if isinstance(error, MachineError) or not trial.folder.failure():
            raise
        return
    if score:
        group = read_seeds(trial.experiment, [trial.folder], progress)
        if (protocol := final_protocol(group)) and (final := group.seeds[0].final):
            final(protocol)  # which is kept in the run's folder


def _home(experiment: Experiment, out: Path, device: str) -> Path:
    """Other settings, code or versions get another folder. Another place to stop does not."""

    def digest(*parts: object) -> str:
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]

    words = f"{experiment.name[:60]}-{experiment.env.id[:40]}"
    stem = "".join(c if c.isalnum() else "-" for c in words)
    published = experiment.published and experiment.published.model_dump()
    stem += "-" + digest(experiment.name, experiment.identity() | {"seed": None}, published)
    home = out / f"{stem}-{digest(code_of(experiment), pins.installed(experiment.env), device)}"
    if not home.exists() and (older := max(out.glob(f"{stem}-*"), default=None)):
        log.warning(
            "the code, a library or the device has changed since %s was trained, so it is not "
            "reused; `rlrepro verify` of that folder judges it as it is",
            older,
        )
    return home
