"""`rlrepro.verify`: configs, runs, logs and published agents, against a reference."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError, RunError
from rlrepro.files import user_path, write_atomically
from rlrepro.results.destination import prepare_destination
from rlrepro.results.verify import published_agents
from rlrepro.results.verify.aggregate import Aggregate, aggregates
from rlrepro.results.verify.downloads import locate
from rlrepro.results.verify.evidence.baselines import is_baseline
from rlrepro.results.verify.evidence.baselines import save_baseline as write_baseline
from rlrepro.results.verify.evidence.logs import LogOptions, Unit
from rlrepro.results.verify.evidence.runs import find_runs, require_pinned_versions
from rlrepro.results.verify.gather import (
    Judge,
    PathLike,
    Paths,
    listed,
    read_groups,
    refuse_idle_log_flags,
)
from rlrepro.results.verify.objections import foreseen_objection
from rlrepro.results.verify.presentation import as_text, in_brief, junit_xml, verdict_text
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.targets import Targets
from rlrepro.results.verify.trials import plan, train
from rlrepro.results.verify.verdict import Verdict
from rlrepro.runs.loading import load_policy
from rlrepro.runs.resources import Resources
from rlrepro.system.runtime import Device, eager
from rlrepro.system.user_code import Trust, trusting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verification:
    """True only for a pass, so that a test can assert it."""

    verdict: Verdict  # the worst of the results': fail, then not-comparable, then pass
    results: list[Result]  # replays, then run folders, saved baselines and logs, then configs
    aggregates: list[Aggregate] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        """Short, since pytest cuts a long one."""
        decisive = (result for result in self.results if result.verdict == self.verdict)
        return f"<{self.verdict}: {'; '.join(map(in_brief, decisive))}>"

    def __str__(self) -> str:
        return "\n\n".join(f"{verdict_text(r).upper()} {as_text(r)}" for r in self.results)


def verify(
    targets: Paths,
    *,
    seeds: int | None = None,
    out: PathLike | None = None,
    algo: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    as_config: str | None = None,
    tag: str | None = None,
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
    options = LogOptions(as_config and os.fspath(as_config), env, tag, log_unit)
    changes: dict[str, Any] = {"algo": algo, "env": env, "seed": seed, "overrides": overrides}
    changes |= {"steps": steps, "iterations": iterations}
    with trusting(trust), eager():
        named = Targets.sorted_by_kind(targets)
        if (against or save_baseline) and (named.agents or named.weight_files):
            raise InputError(
                "a baseline is made of learning curves, which a snapshot lacks; name its run"
            )
        judge = Judge(against, margin, options)
        groups = read_groups(named.evidence, options, progress)
        refuse_idle_log_flags(options, [*groups, *judge.baselines])
        has_logs = any(group.from_logs for group in [*groups, *judge.baselines])
        if not named.configs and not named.suites:
            takes_env = named.weight_files or has_logs
            _refuse_training_flags(changes | {"seeds": seeds, "env": None if takes_env else env})
        if unnamed := [g for g in groups if not (g.experiment or against or save_baseline)]:
            raise InputError(
                f"{unnamed[0].seeds[0].path} is another program's log; name the config that it "
                "reproduces with --as, or other runs with --against"
            )
        if strict_pins:
            require_pinned_versions([run for path in named.evidence for run in find_runs(path)])
        junit_path = _destination(junit, ".xml", "--junit")
        baseline_path = _baseline_destination(
            save_baseline, [*named.evidence, *listed(against or ())]
        )
        experiments = named.experiments(changes)
        trials = plan(experiments, seeds, out)
        for experiment in experiments:
            baseline = judge.baseline_for(experiment.name, experiment.env.id)
            if objection := foreseen_objection(experiment, baseline):
                log.warning("%s will not be comparable (%s)", experiment.name, objection)

        results: list[Result] = []
        try:
            replays = _replays(named, weights, env, judge.margin, progress)
            results += [play() for play in replays]
            comparisons = [judge(group) for group in groups]
            results += [comparison.result for comparison in comparisons]
            for group in train(trials, resources, score=not against):
                comparisons.append(judge(group))
                results.append(comparisons[-1].result)
        except (RunError, OSError, MemoryError) as error:
            if junit_path:
                with suppress(RunError):  # the same full disk
                    write_atomically(junit_path, junit_xml(results, str(error) or "out of memory"))
            raise
        if junit_path:
            write_atomically(junit_path, junit_xml(results))
        if baseline_path:
            write_baseline(comparisons, baseline_path)
    order: list[Verdict] = ["fail", "not-comparable", "pass"]
    verdict = min((result.verdict for result in results), key=order.index)
    return Verification(verdict, results, aggregates(results))


def _replays(
    named: Targets, weights: PathLike | None, env: str | None, margin: float, progress: bool
) -> list[Callable[[], Result]]:
    """Loaded and checked, but not yet played."""
    folder = None if weights is None else user_path(weights)
    if folder and not folder.is_dir():
        raise InputError(f"--weights {weights}: no such folder; name one that holds the files")
    files = [(locate(agent.weights, folder), None) for agent in named.agents]
    replays: list[Callable[[], Result]] = []
    for file, its_env in [*files, *((file, env) for file in named.weight_files)]:
        if agent := published_agents.agent_in(file):
            policy = published_agents.load_agent(agent, file, its_env)
            replays.append(partial(published_agents.replay, agent, policy, margin, progress))
        else:
            policy = load_policy(file, its_env)
            replays.append(partial(published_agents.replay_unknown, file.name, policy, progress))
    return replays


def _destination(file: PathLike | None, ending: str, flag: str) -> Path | None:
    if file is None:
        return None
    prepare_destination(user_path(file), [ending], flag)
    return user_path(file)


def _baseline_destination(file: PathLike | None, inputs: Sequence[PathLike]) -> Path | None:
    """Only an earlier baseline may be replaced, and not one that this command reads."""
    path = _destination(file, ".json", "--save-baseline")
    if path and path.exists():
        if path.resolve() in {user_path(one).resolve() for one in inputs}:
            raise InputError(f"--save-baseline {file}: this command reads it; name another file")
        if not is_baseline(path):
            raise InputError(f"--save-baseline {file}: it holds something else; name another file")
    return path


def _refuse_training_flags(flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        if value not in (None, {}):
            flag = "--set" if name == "overrides" else f"--{name}"
            raise InputError(f"{flag} applies to configs, and no target is one; drop it")
