"""`rlrepro.verify`: configs, runs, logs and published agents, against a reference."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from rlrepro.destination import Destination
from rlrepro.errors import InputError, RunError, suggest
from rlrepro.files import user_path
from rlrepro.results import junit as junit_files
from rlrepro.results.logs.reading import LogOptions, Unit, is_log
from rlrepro.results.verify import baselines, replays, rule, suites, training
from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.differences import differing
from rlrepro.results.verify.evidence import find_runs, group_of, require_pinned_versions
from rlrepro.results.verify.gather import Judge, PathLike, Paths, listed
from rlrepro.results.verify.objections import foreseen_objection
from rlrepro.results.verify.presentation import as_text, in_brief, junit_xml, verdict_text
from rlrepro.results.verify.result import Result
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.loading import load_policy
from rlrepro.runs.resources import Resources
from rlrepro.schema import whole
from rlrepro.system.runtime import Device, eager
from rlrepro.system.user_code import Trust, trusting

_WORST_FIRST: list[rule.Verdict] = ["fail", "inconclusive", "not-comparable", "pass"]
_SNAPSHOT_SUFFIXES = (".h5", ".pkl", ".zip", ".py")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verification:
    """True only for a pass, so that a test can assert it."""

    verdict: rule.Verdict  # the worst of the results'
    results: list[Result]  # replays, then run folders, saved baselines and logs, then configs
    aggregates: list[suites.Aggregate] = field(default_factory=list)
    objectives: list[suites.ObjectiveRow] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        """Short, since pytest cuts a long one."""
        decisive = (result for result in self.results if result.verdict == self.verdict)
        return f"<{self.verdict}: {'; '.join(map(in_brief, decisive))}>"

    def __str__(self) -> str:
        return "\n\n".join(f"{verdict_text(r).upper()} {as_text(r)}" for r in self.results)


@dataclass(frozen=True)
class Targets:
    agents: list[replays.Agent] = field(default_factory=list)  # named as replay/...
    weight_files: list[Path] = field(default_factory=list)
    evidence: list[Path] = field(default_factory=list)  # runs, logs and saved baselines
    configs: list[str] = field(default_factory=list)
    suites: list[str] = field(default_factory=list)

    @classmethod
    def sorted_by_kind(cls, targets: Paths) -> Self:
        if not (names := listed(targets)):
            raise InputError("nothing to verify; name a config, a run folder, or `replay`")
        found, agents = cls(), replays.agents()
        for name in names:
            path = user_path(name)
            if path.is_dir() or is_log(path) or baselines.is_baseline(path):
                found.evidence.append(path)
            elif name == "replay":
                found.agents.extend(one for one in agents.values() if not one.needs_an_extra)
            elif name in agents:
                found.agents.append(agents[name])
            elif _holds_weights(path):
                found.weight_files.append(path)
            elif name.startswith("replay/") and not os.path.exists(path):
                raise InputError(f"{name}: no such published agent; {suggest(name, agents)}")
            elif name.startswith(suites.PREFIX) and not os.path.exists(path):
                found.suites.append(name)
            else:
                found.configs.append(name)
        return found

    def experiments(self, changes: Mapping[str, Any]) -> list[Experiment]:
        """`changes` are the arguments of `load_experiment`."""
        if self.suites and changes.get("env"):
            raise InputError(f"--env: {self.suites[0]} has environments of its own; drop it")
        of_suites = [one for name in self.suites for one in suites.experiments_of(name, changes)]
        return [*(load_experiment(config, **changes) for config in self.configs), *of_suites]

    def looks(self, seeds: int | None, max_seeds: int | None) -> list[int]:
        """A suite is large already, so it gets more seeds only when they are asked for."""
        if seeds is not None and max_seeds is not None:
            raise InputError("--seeds fixes the number of seeds; drop it, or drop --max-seeds")
        if fixed := whole("seeds", seeds, least=1, most=rule.MOST_SEEDS):
            return [fixed]
        most = whole("max-seeds", max_seeds, least=rule.FEWEST_SEEDS, most=rule.MOST_SEEDS)
        usual = rule.FEWEST_SEEDS if self.suites else rule.DEFAULT_MAX_SEEDS
        return list(rule.looks(most or usual))


def verify(
    targets: Paths,
    *,
    seeds: int | None = None,
    max_seeds: int | None = None,
    out: PathLike | None = None,
    algo: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    as_config: str | None = None,
    tag: str | None = None,
    step_column: str | None = None,
    log_unit: Unit | None = None,
    against: Paths | None = None,
    margin: float | None = None,
    save_baseline: PathLike | None = None,
    weights: PathLike | None = None,
    junit: PathLike | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    ray: str | None = None,
    strict_pins: bool = False,
    trust: Trust = (),
    progress: bool = True,
) -> Verification:
    """As `rlrepro verify`; `overrides` is --set, and `as_config` is --as.

    Every target is checked before any is played. A fault of the machine, such as a full disk,
    raises RunError and gives no verdict.
    """
    resources = Resources(workers, device, ray, progress, strict_pins)
    options = LogOptions(env=env, tag=tag, step_column=step_column, unit=log_unit)
    changes: dict[str, Any] = {"algo": algo, "env": env, "seed": seed, "overrides": overrides}
    changes |= {"steps": steps, "iterations": iterations}
    with trusting(trust), eager():
        named = Targets.sorted_by_kind(targets)
        if (against or save_baseline) and (named.agents or named.weight_files):
            raise InputError(
                "a baseline is made of learning curves, which a snapshot lacks; name its run"
            )
        judge = Judge(against, margin, options)
        groups = judge.read(named.evidence, as_config, progress)
        if not named.configs and not named.suites:
            takes_env = named.weight_files or any(g.from_logs for g in [*groups, *judge.baselines])
            flags = {"seeds": seeds, "max-seeds": max_seeds, "env": None if takes_env else env}
            _refuse_training_flags(changes | flags)
        if unnamed := [g for g in groups if not (g.experiment or against or save_baseline)]:
            raise InputError(
                f"{unnamed[0].seeds[0].path} is another program's log; name the config that it "
                "reproduces with --as, or other runs with --against"
            )
        if strict_pins:
            require_pinned_versions([run for path in named.evidence for run in find_runs(path)])
        junit_file = junit_files.destination(junit)
        inputs: list[PathLike] = [*named.evidence, *listed(against or ())]
        baseline_file = _baseline_destination(save_baseline, inputs)
        looks = named.looks(seeds, max_seeds)
        plans = training.plan(named.experiments(changes), out, device)
        _warn_of_objections(plans, judge, saving=bool(save_baseline))

        replayed: list[Result] = []
        comparisons: list[Comparison] = []
        try:
            for play in _replays(named, weights, env, judge.margin, progress):
                replayed.append(play())
            comparisons += map(judge, groups)
            comparisons += training.settle(plans, looks, resources, judge, bool(save_baseline))
        except (RunError, OSError, MemoryError) as error:
            if junit_file:
                xml = junit_xml(_cases(replayed, comparisons), str(error) or "out of memory")
                with suppress(RunError):  # the same full disk
                    junit_file.write(xml)
            raise
        judged = [one for one in comparisons if not suites.is_only_scored(one.result)]
        if junit_file:
            junit_file.write(junit_xml(_cases(replayed, judged)))
        if baseline_file:
            baseline_file.write(baselines.baseline_text(comparisons))
        objectives = suites.objective_rows([one.group for one in comparisons])
    results = [*replayed, *(one.result for one in judged)]
    verdicts = [result.verdict for result in results] or ["not-comparable"]
    verdict = min(verdicts, key=_WORST_FIRST.index)
    return Verification(verdict, results, suites.aggregates(results), objectives)


def _warn_of_objections(plans: Sequence[training.Plan], judge: Judge, saving: bool) -> None:
    for group in (group_of(one.experiment, []) for one in plans):
        baseline = judge.baseline_for(group)
        aims_at_nothing = not (baseline or (group.experiment and group.experiment.published))
        if aims_at_nothing and (saving or group.name.startswith(suites.OBJECTIVE_NAME)):
            continue
        if objection := foreseen_objection(group, baseline):
            log.warning("%s will not be comparable (%s)", group.name, objection)


def _replays(
    named: Targets, weights: PathLike | None, env: str | None, margin: float, progress: bool
) -> list[Callable[[], Result]]:
    """Loaded and checked, but not yet played."""
    folder = None if weights is None else user_path(weights)
    if folder and not folder.is_dir():
        raise InputError(f"--weights {weights}: no such folder; name one that holds the files")
    files = [(replays.locate(agent, folder), None) for agent in named.agents]
    plays: list[Callable[[], Result]] = []
    for file, its_env in [*files, *((file, env) for file in named.weight_files)]:
        if agent := replays.agent_in(file):
            policy = replays.load_agent(agent, file, its_env)
            plays.append(partial(replays.replay, agent, policy, margin, progress))
        else:
            policy = load_policy(file, its_env)
            plays.append(partial(replays.replay_unknown, file.name, policy, progress))
    return plays


def _cases(
    replayed: Sequence[Result], comparisons: Sequence[Comparison]
) -> dict[tuple[str, str], Result]:
    """For JUnit. Namesakes are told apart by their settings, or failing that by a number."""
    entries = [*((r, None) for r in replayed), *((c.result, c.settings) for c in comparisons)]
    cases: dict[tuple[str, str], Result] = {}
    for result, settings in entries:
        namesakes = [s or {} for r, s in entries if (r.env, r.name) == (result.env, result.name)]
        telling = [f"{key}={(settings or {}).get(key)}" for key in differing(namesakes)]
        name = " ".join([result.name, *telling])
        if (result.env, name) in cases:
            name += f" #{len(cases) + 1}"
        cases[result.env, name] = result
    return cases


def _holds_weights(path: Path) -> bool:
    if path.suffix == ".json" and path.is_file():
        return "seeds" in read_document(path)
    return path.suffix in _SNAPSHOT_SUFFIXES


def _baseline_destination(file: PathLike | None, inputs: Sequence[PathLike]) -> Destination | None:
    if file is None:
        return None
    if user_path(file).resolve() in {user_path(one).resolve() for one in inputs}:
        raise InputError(f"--save-baseline {file}: this command reads it; name another file")
    return Destination(file, [".json"], "--save-baseline", baselines.is_baseline)


def _refuse_training_flags(flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        if value not in (None, {}):
            flag = "--set" if name == "overrides" else f"--{name}"
            raise InputError(f"{flag} applies to configs, and no target is one; drop it")
