"""`rlrepro.verify`: configs, run folders and published agents, against published scores."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError, suggest
from rlrepro.files import write_atomically
from rlrepro.results.destination import prepare_destination
from rlrepro.results.verify import published_agents
from rlrepro.results.verify.comparison import Result
from rlrepro.results.verify.downloads import check_statistics, locate
from rlrepro.results.verify.presentation import junit_xml
from rlrepro.results.verify.trials import find_groups, require_pinned_versions, train_and_judge
from rlrepro.results.verify.verdict import Verdict
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.loading import load_policy
from rlrepro.runs.runner import Resources
from rlrepro.system.runtime import Device

DEFAULT_SEEDS = 3
DEFAULT_OUT = "runs/verify"
_SNAPSHOT_SUFFIXES = (".h5", ".pkl", ".zip", ".py")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Verification:
    verdict: Verdict  # the worst of the results': fail, then not-comparable, then pass
    results: list[Result]  # replays, then run folders, then configs


def verify(
    targets: PathLike | Sequence[PathLike],
    *,
    seeds: int | None = None,
    out: PathLike | None = None,
    algo: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    weights: PathLike | None = None,
    junit: PathLike | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    ray: str | None = None,
    strict_pins: bool = False,
    progress: bool = True,
) -> Verification:
    """As `rlrepro verify`; `overrides` is --set. Every target is checked before any is played."""
    resources = Resources(workers, device, ray, progress, strict_pins)
    changes: dict[str, Any] = {"algo": algo, "env": env, "seed": seed, "overrides": overrides}
    changes |= {"steps": steps, "iterations": iterations}
    agents, files, folders, configs = _sorted_by_kind(targets)
    if seeds is not None and seeds < 1:
        raise InputError(f"seeds is {seeds}; give 1 or more")
    if not configs:
        _refuse_training_flags(changes | {"seeds": seeds, "env": None if files else env})
    if weights is not None and not os.path.isdir(weights):
        raise InputError(f"--weights {weights}: no such folder; name one that holds the files")
    if junit is not None:
        prepare_destination(Path(junit), [".xml"], "--junit")
    experiments = [load_experiment(config, **changes) for config in configs]
    groups = find_groups(folders)
    if strict_pins:
        require_pinned_versions(folder for group in groups for folder in group.folders)
    folder = None if weights is None else Path(weights)
    replays = [_replay_of(locate(agent.weights, folder), None) for agent in agents]
    replays += [_replay_of(file, env) for file in files]

    results = [play() for play in replays] + [group.judge() for group in groups]
    results += train_and_judge(
        experiments, seeds or DEFAULT_SEEDS, Path(out or DEFAULT_OUT), resources
    )
    if junit is not None:
        write_atomically(Path(junit), junit_xml(results))
    order: list[Verdict] = ["fail", "not-comparable", "pass"]
    return Verification(min((result.verdict for result in results), key=order.index), results)


def _sorted_by_kind(
    targets: PathLike | Sequence[PathLike],
) -> tuple[list[published_agents.Agent], list[Path], list[Path], list[str]]:
    """Published agents by name, files of weights, folders of runs, and configs."""
    listed = [targets] if isinstance(targets, str | os.PathLike) else targets
    if not listed:
        raise InputError("nothing to verify; name a config, a run folder, or `replay`")
    agents: list[published_agents.Agent] = []
    files, folders, configs = [], [], []
    for name in dict.fromkeys(str(os.fspath(target)) for target in listed):
        if os.path.isdir(name):
            folders.append(Path(name))
        elif name == "replay":
            agents += published_agents.AGENTS.values()
        elif name in published_agents.AGENTS:
            agents.append(published_agents.AGENTS[name])
        elif _holds_weights(Path(name)):
            files.append(Path(name))
        elif name.startswith("replay/") and not os.path.exists(name):
            raise InputError(
                f"{name}: no such published agent; {suggest(name, published_agents.AGENTS)}"
            )
        else:
            configs.append(name)
    return agents, files, folders, configs


def _holds_weights(path: Path) -> bool:
    if path.suffix == ".json" and path.is_file():
        return "seeds" in read_document(path)
    return path.suffix in _SNAPSHOT_SUFFIXES


def _replay_of(file: Path, env: str | None) -> Callable[[], Result]:
    agent = published_agents.agent_in(file)
    if agent is None:
        return partial(published_agents.replay_unknown, file.name, load_policy(file, env))
    check_statistics(agent.weights, file)
    return partial(published_agents.replay, agent, published_agents.load_agent(agent, file, env))


def _refuse_training_flags(flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        if value not in (None, {}):
            flag = "--set" if name == "overrides" else f"--{name}"
            raise InputError(f"{flag} applies to configs, and no target is one; drop it")
