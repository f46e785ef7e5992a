"""What each target of `verify` is."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from rlrepro.errors import InputError, suggest
from rlrepro.files import user_path
from rlrepro.results.verify import suites
from rlrepro.results.verify.gather import Paths, is_evidence, listed
from rlrepro.results.verify.published_agents import AGENTS, Agent
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment

_SNAPSHOT_SUFFIXES = (".h5", ".pkl", ".zip", ".py")


@dataclass(frozen=True)
class Targets:
    agents: list[Agent] = field(default_factory=list)  # published, and named as replay/...
    weight_files: list[Path] = field(default_factory=list)
    evidence: list[Path] = field(default_factory=list)  # runs, logs and saved baselines
    configs: list[str] = field(default_factory=list)
    suites: list[str] = field(default_factory=list)

    @classmethod
    def sorted_by_kind(cls, targets: Paths) -> Self:
        if not (names := listed(targets)):
            raise InputError("nothing to verify; name a config, a run folder, or `replay`")
        found = cls()
        for name in names:
            path = user_path(name)
            if is_evidence(path):
                found.evidence.append(path)
            elif name == "replay":
                found.agents.extend(AGENTS.values())
            elif name in AGENTS:
                found.agents.append(AGENTS[name])
            elif _holds_weights(path):
                found.weight_files.append(path)
            elif name.startswith("replay/") and not os.path.exists(path):
                raise InputError(f"{name}: no such published agent; {suggest(name, AGENTS)}")
            elif name.startswith(suites.PREFIX) and not os.path.exists(path):
                found.suites.append(name)
            else:
                found.configs.append(name)
        return found

    def experiments(self, changes: Mapping[str, Any]) -> list[Experiment]:
        """`changes` are the arguments of `load_experiment`."""
        if self.suites and changes.get("env"):
            raise InputError(f"--env: {self.suites[0]} has environments of its own; drop it")
        wanted = [(config, changes.get("env")) for config in self.configs]
        wanted += [member for suite in self.suites for member in suites.members(suite)]
        return [load_experiment(config, **{**changes, "env": env}) for config, env in wanted]


def _holds_weights(path: Path) -> bool:
    if path.suffix == ".json" and path.is_file():
        return "seeds" in read_document(path)
    return path.suffix in _SNAPSHOT_SUFFIXES
