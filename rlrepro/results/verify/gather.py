"""From the paths that a user names to verdicts. `verify` and `report` share this code."""

import os
import shlex
from collections.abc import Sequence

from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.results.logs.reading import LogOptions, Unit
from rlrepro.results.verify.baselines import is_baseline, read_baseline, shipped_baseline
from rlrepro.results.verify.comparison import (
    END,
    Comparison,
    compare_with_baseline,
    compare_with_published,
)
from rlrepro.results.verify.evidence import Group, find_runs, read_log_groups, read_runs
from rlrepro.results.verify.rule import MARGIN
from rlrepro.results.verify.sources import score_text
from rlrepro.runs.folder.layout import RunFolder

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

# For someone whose own implementation wrote the logs.
_NEXT_STEPS = {
    "fail": "a curve cannot locate a fault; `rlrepro trace` compares one update of your code with "
    "ours (docs/tracing.md)",
    "not-comparable": "where no published curve fits, train the config on your task, and judge "
    "the logs by those runs with --against",
}


def gather(
    paths: Paths,
    *,
    as_config: str | None = None,
    env: str | None = None,
    tag: str | None = None,
    step_column: str | None = None,
    log_unit: Unit | None = None,
    against: Paths | None = None,
    margin: float | None = None,
    progress: bool = False,
) -> list[Comparison]:
    """Each path is a run folder, a log, a saved baseline, or a folder above runs or logs."""
    options = LogOptions(env=env, tag=tag, step_column=step_column, unit=log_unit)
    judge = Judge(against, margin, options)
    return [judge(group) for group in judge.read(paths, as_config, progress)]


class Judge:
    """Holds groups against the user's baseline if there is one, and else against their sources."""

    def __init__(self, against: Paths | None, margin: float | None, options: LogOptions) -> None:
        self.margin, self._options = MARGIN if margin is None else margin, options
        if not (isinstance(self.margin, int | float) and 0 <= self.margin < 1):
            raise InputError(f"--margin is {margin!r}; give a share from 0 to below 1, such as 0.1")
        self.baselines = read_groups(against or (), options)

    def read(self, paths: Paths, as_config: str | None, progress: bool) -> list[Group]:
        """The groups to be judged."""
        options = self._options
        groups = read_groups(paths, options, as_config and os.fspath(as_config), progress)
        flags = {"--as": as_config, "--tag": options.tag, "--step-column": options.step_column}
        given = [flag for flag, value in (flags | {"--log-unit": options.unit}).items() if value]
        if given and not any(group.from_logs for group in [*groups, *self.baselines]):
            raise InputError(
                f"{given[0]} applies to other programs' logs, and none is named; drop it"
            )
        return groups

    def __call__(self, group: Group) -> Comparison:
        if baseline := self.baseline_for(group):
            comparison = compare_with_baseline(group, baseline, self.margin)
        else:
            comparison = compare_with_published(group, self.margin)
        verdict = comparison.result.verdict
        if not group.from_logs or (baseline and verdict != "fail"):
            return comparison
        if not baseline and (ours := shipped_baseline(group)):
            comparison = comparison.noting(_among_ours(group, ours, self.margin))
        return comparison.noting(_NEXT_STEPS.get(verdict, ""))

    def baseline_for(self, group: Group) -> Group | None:
        if len(self.baselines) <= 1:
            return next(iter(self.baselines), None)
        fitting = [baseline for baseline in self.baselines if baseline.env == group.env]
        if len(fitting) > 1:
            fitting = [baseline for baseline in fitting if baseline.name == group.name] or fitting
        if len(fitting) != 1:
            held = ", ".join(f"{one.name} on {one.env}" for one in (fitting or self.baselines)[:5])
            raise InputError(
                f"--against holds {len(fitting) or 'no'} experiments on {group.env} ({held}); "
                f"name the runs of the one that {group.name} should be held against"
            )
        return fitting[0]


def _among_ours(group: Group, ours: Group, margin: float) -> str:
    """Our seeds ran on today's simulator, so they are a fairer test than a figure of 2017."""
    beside = compare_with_baseline(group, ours, margin)
    if not (end := next((sample for sample in beside.samples if sample.name == END), None)):
        return ""
    beaten = ", ".join(str(sum(score > other for other in end.theirs)) for score in end.ours)
    return (
        f"rlrepro's own {len(end.theirs)} seeds score {score_text(min(end.theirs))} to "
        f"{score_text(max(end.theirs))} at {beside.steps:,} steps, and yours are above {beaten} of "
        f"them. By those seeds the verdict is {beside.result.verdict}: add --against "
        f"{shlex.quote(str(ours.seeds[0].path))}"
    )


def listed(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return list(dict.fromkeys(str(os.fspath(path)) for path in several))


def read_groups(
    paths: Paths, options: LogOptions, as_config: str | None = None, progress: bool = False
) -> list[Group]:
    """Run folders, then saved baselines, then logs."""
    runs: list[RunFolder] = []
    saved, others = [], []
    for path in map(user_path, listed(paths)):
        if not path.exists():
            raise InputError(f"{path}: no such file, and no run folder; check the path")
        if is_baseline(path):
            saved += read_baseline(path)
        else:
            runs += find_runs(path)
            others.append(path)
    logs = read_log_groups(others, options, as_config, runs)
    return [*read_runs(runs, progress), *saved, *logs]
