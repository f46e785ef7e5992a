"""An Optuna search over a config's settings.

Trials come in batches, each proposed from the run's seed and the results of the earlier batches
alone. So the search is the same on any number of cores, and across a kill.
"""

import json
import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from rlrepro.core.seeds import generator
from rlrepro.errors import InputError, MachineError, RunError, install_extra
from rlrepro.files import user_path
from rlrepro.runs import evaluation
from rlrepro.runs.config.experiment import Experiment, first_difference
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.config.validation import validate_stored
from rlrepro.runs.folder.layout import RunFolder, read_json, write_json
from rlrepro.runs.resources import EVERY_CORE, Resources, check_memory
from rlrepro.runs.runner import start_run
from rlrepro.runs.sweep.search_space import Space, search_space, with_settings
from rlrepro.runs.together import train_together
from rlrepro.streams import say

DEFAULT_TRIALS = 20
DEFAULT_BATCH = 4
MAX_TRIALS = 10_000
RANDOM_TRIALS = 8  # before the sampler starts to model the scores


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    state: Literal["waiting", "complete", "failed"] = "waiting"
    score: float | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return f"trial-{self.number:04d}"

    def flags(self) -> list[str]:
        return [f"{key}={json.dumps(value)}" for key, value in self.settings.items()]

    def describe(self) -> str:
        outcome = f"failed: {self.error}" if self.error else f"scored {self.score:,.6g}"
        return f"{self.name} ({', '.join(self.flags())}) {outcome}"


@dataclass(frozen=True)
class Study:
    out: str
    trials: list[Trial]
    best: Trial | None  # None if every trial failed


def sweep(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    ranges: Mapping[str, str] | None = None,
    trials: int = DEFAULT_TRIALS,
    batch: int = DEFAULT_BATCH,
    episodes: int = evaluation.DEFAULT_EPISODES,
    resources: Resources = EVERY_CORE,
    **changes: Any,
) -> Study:
    """`changes` are `load_experiment`'s. A sweep that `out` holds goes on, to `trials` in all."""
    if not find_spec("optuna"):
        raise InputError(f"sweep needs Optuna; run {install_extra('sweep')}")
    base = load_experiment(config, **changes)
    if base.steps is None and base.iterations is None:
        raise InputError(f"{base.name} has no budget; give --steps or --iterations")
    space = search_space(base, ranges or {}, changes.get("overrides") or {})
    search = _Search(base, space, RunFolder(user_path(out).absolute()), batch, episodes, resources)
    search.require_own_folder()
    with search.folder.locked():
        done = search.run(trials)
    scored = [trial for trial in done if trial.state == "complete"]
    return Study(os.fspath(out), done, max(scored, key=lambda t: t.score or 0.0, default=None))


@dataclass(frozen=True)
class _Search:
    base: Experiment
    space: Space
    folder: RunFolder
    batch: int
    episodes: int
    resources: Resources

    @property
    def _record(self) -> Path:
        return self.folder.path / "sweep.json"

    def require_own_folder(self) -> None:
        if not self._record.is_file() and not self.folder.is_unused():
            raise InputError(
                f"{self.folder.path} exists, and is neither a sweep nor an empty folder; "
                "give another --out"
            )

    def run(self, count: int) -> list[Trial]:
        trials = self._load()
        count = max(count, len(trials))
        for first in range(0, count, self.batch):
            end = min(first + self.batch, count)
            if len(trials) < end:
                trials += self._propose(trials[:first], end - first)[len(trials) - first :]
                self._save(trials)
            waiting = [trial for trial in trials[first:end] if trial.state == "waiting"]
            # On one core, each result is shown and saved as it comes.
            size = self.batch if self.resources.ray_address or self.resources.cores > 1 else 1
            for start in range(0, len(waiting), size):
                for trial in self._play(waiting[start : start + size]):
                    trials[trial.number] = trial
                    if self.resources.progress:
                        say(trial.describe())
                self._save(trials)
        return trials

    def _propose(self, earlier: list[Trial], count: int) -> list[Trial]:
        """A longer list starts with the shorter one."""
        import optuna

        space = self.space
        distributions = {key: span.distribution() for key, span in space.items()}
        seed = int(generator(self.base.seed, "sweep", len(earlier)).integers(2**31))
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True
            )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in earlier:
            params = {key: space[key].to_optuna(value) for key, value in trial.settings.items()}
            # The sampler ignores a trial that is marked failed, and would go back there.
            value = -math.inf if trial.score is None else trial.score
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, value=value)
            )
        asked = [study.ask(distributions) for _ in range(count)]
        return [
            Trial(ask.number, {key: space[key].from_optuna(ask.params[key]) for key in space})
            for ask in asked
        ]

    def _play(self, trials: list[Trial]) -> list[Trial]:
        out = self.folder.path
        jobs = [_Job(self.base, one, RunFolder(out / one.name), self.episodes) for one in trials]
        return train_together(_finished, jobs, self.resources, env=self.base.env.id, out=out)

    def _plan(self) -> dict[str, Any]:
        """All that decides the trials."""
        shaping = {"algorithm", "seed", "steps", "iterations", "schedule_steps", "env", "settings"}
        return {
            "config": self.base.model_dump(mode="json", include=shaping),
            "ranges": {key: asdict(span) for key, span in self.space.items()},
            "batch": self.batch,
            "episodes": self.episodes,
        }

    def _save(self, trials: list[Trial]) -> None:
        write_json(self._record, self._plan() | {"trials": [asdict(trial) for trial in trials]})

    def _load(self) -> list[Trial]:
        if not self._record.exists():
            return []
        saved = read_json(self._record, "sweep")
        trials = saved.pop("trials")
        # Validated again, so that a setting which a later release added counts as its default.
        plan = self._plan()
        config = validate_stored({"name": ""} | saved["config"], self._record)
        saved["config"] = config.model_dump(mode="json", include=set(plan["config"]))
        if difference := first_difference(saved, plan):
            raise InputError(
                f"{self.folder.path} holds a sweep with {difference}; "
                "repeat its command to go on, or give another --out"
            )
        return [Trial(**trial) for trial in trials]


@dataclass(frozen=True)
class _Job:
    base: Experiment
    trial: Trial
    folder: RunFolder
    episodes: int

    @property
    def label(self) -> str:
        return self.trial.name


def _finished(job: _Job, resources: Resources) -> Trial:
    """Settings that clash, or that diverge, fail their own trial and no other."""
    try:
        experiment = with_settings(job.base, job.trial.settings)
        check_memory(experiment, resources)
    except InputError as error:
        return replace(job.trial, state="failed", error=str(error))
    try:
        return replace(job.trial, state="complete", score=_score(experiment, job, resources))
    except MachineError:
        raise  # it says nothing about the settings, and a failure is never tried again
    except RunError as error:
        return replace(job.trial, state="failed", error=str(error))


def _score(experiment: Experiment, job: _Job, resources: Resources) -> float:
    start_run(experiment, job.folder.path, resources, resume=True)
    subject = evaluation.select(job.folder.last)
    episodes = evaluation.episodes_for(subject, episodes=job.episodes)
    if not math.isfinite(score := evaluation.score(subject.policy, episodes).mean):
        raise RunError(f"its last policy scores {score}")
    return score
