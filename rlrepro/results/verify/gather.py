"""From the paths that a user names to verdicts. `verify` and `report` share this code."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.results.verify.against_baseline import compare_with_baseline
from rlrepro.results.verify.against_published import compare_with_published
from rlrepro.results.verify.comparison import Comparison
from rlrepro.results.verify.evidence.baselines import is_baseline, read_baseline
from rlrepro.results.verify.evidence.group import Group
from rlrepro.results.verify.evidence.logs import LogOptions, Unit, is_log, read_logs
from rlrepro.results.verify.evidence.runs import find_runs, read_runs
from rlrepro.results.verify.verdict import MARGIN
from rlrepro.runs.folder.layout import RunFolder

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


def gather(
    paths: Paths,
    *,
    as_config: str | None = None,
    env: str | None = None,
    tag: str | None = None,
    log_unit: Unit | None = None,
    against: Paths | None = None,
    margin: float | None = None,
    progress: bool = False,
) -> list[Comparison]:
    """Each path is a run folder, a log, a saved baseline, or a folder above runs or logs."""
    options = LogOptions(as_config, env, tag, log_unit)
    judge = Judge(against, margin, options)
    groups = read_groups(paths, options, progress)
    refuse_idle_log_flags(options, [*groups, *judge.baselines])
    return [judge(group) for group in groups]


class Judge:
    """Holds groups against the user's baseline if there is one, and else against their sources."""

    def __init__(self, against: Paths | None, margin: float | None, options: LogOptions) -> None:
        self.margin = MARGIN if margin is None else margin
        if not (isinstance(self.margin, int | float) and 0 <= self.margin < 1):
            raise InputError(
                f"--margin is {margin!r}; give a share of the gain from 0 to below 1, such as 0.1"
            )
        self.baselines = read_groups(against or (), replace(options, as_config=None))

    def __call__(self, group: Group) -> Comparison:
        if baseline := self.baseline_for(group.name, group.env):
            return compare_with_baseline(group, baseline, self.margin)
        return compare_with_published(group, self.margin)

    def baseline_for(self, name: str, env: str) -> Group | None:
        if len(self.baselines) <= 1:
            return next(iter(self.baselines), None)
        fitting = [baseline for baseline in self.baselines if baseline.env == env]
        if len(fitting) > 1:
            fitting = [baseline for baseline in fitting if baseline.name == name] or fitting
        if len(fitting) != 1:
            held = ", ".join(f"{one.name} on {one.env}" for one in (fitting or self.baselines)[:5])
            raise InputError(
                f"--against holds {len(fitting) or 'no'} experiments on {env} ({held}); "
                f"name the runs of the one that {name} should be held against"
            )
        return fitting[0]


def listed(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return list(dict.fromkeys(str(os.fspath(path)) for path in several))


def is_evidence(path: Path) -> bool:
    return path.is_dir() or is_log(path) or is_baseline(path)


def read_groups(paths: Paths, options: LogOptions, progress: bool = False) -> list[Group]:
    """Run folders, then saved baselines, then logs."""
    folders: list[RunFolder] = []
    saved, logs = [], []
    for path in map(user_path, listed(paths)):
        if not path.exists():
            raise InputError(f"{path}: no such file, and no run folder; check the path")
        if is_baseline(path):
            saved += read_baseline(path)
        else:
            folders += find_runs(path) if path.is_dir() else []
            logs.append(path)
    others = read_logs(logs, options, [folder.path for folder in folders])
    return [*read_runs(folders, progress), *saved, *others]


def refuse_idle_log_flags(options: LogOptions, groups: Sequence[Group]) -> None:
    flags = {"--as": options.as_config, "--tag": options.tag, "--log-unit": options.unit}
    given = [flag for flag, value in flags.items() if value]
    if given and not any(group.from_logs for group in groups):
        raise InputError(f"{given[0]} applies to other programs' logs, and none is named; drop it")
