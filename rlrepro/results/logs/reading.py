"""From the paths that a user names to seeds: which files make one, and what its steps count."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.atari_settings import FRAMES_PER_STEP
from rlrepro.results.logs.events import read_events
from rlrepro.results.logs.tables import read_table
from rlrepro.results.logs.writers import (
    LogOptions,
    NoReturns,
    Series,
    Unit,
    refuse_a_counter,
    worded_as,
)

__all__ = ["Log", "LogOptions", "LogSet", "Unit", "is_log", "read_logs"]

# From an environment's id to the steps of a random episode, or to None if it is no Atari game.
RandomLength = Callable[[str | None], float | None]

FIRST_EPISODES = 5
LIKE_RANDOM_PLAY = 1.4  # the factor by which an untrained agent's episodes may be longer or shorter
_TABLES = (".csv", ".tsv")
_OF_TESTS = re.compile(
    r"(?:.*[\W_])?(eval|evaluation|test|validation)(?:[\W_]|\d|env|logs?|monitor|csv|tsv)*", re.I
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    """One seed. Both arrays are [N]; the steps are the agent's, and never fall."""

    label: str
    path: Path
    steps: np.ndarray
    returns: np.ndarray
    is_mean: bool  # else each return is one episode's
    writer: str
    step_column: str
    return_column: str
    unit: Unit  # that the log counted
    env: str | None  # as the log or --env spells it; it must never name code to run
    experiment: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        kind = "a mean already" if self.is_mean else "one for each episode"
        unit = f"frames, {FRAMES_PER_STEP} to a step" if self.unit == "frames" else "steps"
        return (
            f"returns from `{self.return_column}` ({self.writer}; {kind}), "
            f"and `{self.step_column}` as {unit}"
        )


@dataclass(frozen=True, eq=False)
class LogSet:
    """The seeds of one experiment."""

    name: str
    env: str | None
    logs: list[Log]
    notes: list[str]


def is_log(path: Path) -> bool:
    return _is_events(path) or path.suffix.lower() in (*_TABLES, ".txt", ".log")


def read_logs(
    paths: Sequence[Path],
    options: LogOptions,
    random_length: RandomLength,
    runs: Collection[Path] = (),
) -> list[LogSet]:
    """Seeds that lie side by side, or are named side by side, make a set for each environment.

    `runs` are our own run folders among the paths or below them, which are passed over.
    """
    own = {path for run in runs for path in (run.absolute(), run.resolve())}
    reader = _Reader(options, random_length, own)
    alone = []
    try:
        for path in paths:
            sets_before = len(reader.sets)
            alone += (found := reader.read(path))
            if not (found or len(reader.sets) > sets_before or reader.holds_runs(path)):
                raise InputError(
                    f"{path}: no run folder, log or saved baseline there; name the --out folder of "
                    "train or verify, a .csv or TensorBoard log, or a file from --save-baseline"
                )
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; name readable logs") from error
    reader.collect(alone, least=1)
    return [_log_set(logs, reader.notes) for logs in reader.sets]


@dataclass
class _Reader:
    options: LogOptions
    random_length: RandomLength
    runs: set[Path]  # each as it was found, and with its links resolved
    sets: list[list[Log]] = field(default_factory=list)
    notes: list[tuple[Path, str]] = field(default_factory=list)  # each on the logs below a path

    def holds_runs(self, path: Path) -> bool:
        forms = path.absolute(), path.resolve()
        return any(run.is_relative_to(form) for run in self.runs for form in forms)

    def read(self, path: Path, above: tuple[Path, ...] = ()) -> list[Log]:
        """Returns the seeds that have found no others yet."""
        if not path.is_dir():
            return self.collect(self._seeds([path]))
        if path.resolve() in self.runs or path.resolve() in above:  # a link may lead in a circle
            return []
        inside = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        entries = self._without_tests(list(filter(_may_hold_logs, inside)))
        files = [entry for entry in entries if entry.is_file()]
        if own := self._one_run(files):
            return self.collect(own)

        sets_before = len(self.sets)
        below = (*above, path.resolve())
        seeds = [log for entry in entries if entry.is_dir() for log in self.read(entry, below)]
        has_folders = bool(seeds) or len(self.sets) > sets_before
        for file in files:
            try:
                seeds += self.read(file)
            except NoReturns:
                if has_folders or self.holds_runs(path):  # such as a table of results
                    continue
                raise
            if has_folders:
                raise InputError(
                    f"{path}: holds both {file.name} and folders of logs; name each seed"
                )
        if seeds and (lost := next((entry for entry in inside if not entry.exists()), None)):
            raise InputError(f"{lost}: a link to nothing, where a seed may be; mend or delete it")
        return self.collect(seeds)

    def collect(self, logs: Iterable[Log], least: int = 2) -> list[Log]:
        """Make sets of those that belong together, and return the others."""
        alike: dict[Hashable, dict[Hashable, Log]] = defaultdict(dict)
        for log in logs:
            seeds = alike[log.env and _task(log.env), log.experiment]
            first = seeds.setdefault((log.steps.tobytes(), log.returns.tobytes()), log)
            if first is not log:
                note = f"{log.label} is a copy of {first.label}, and counts once"
                self.notes.append((first.path, note))
        self.sets += [list(seeds.values()) for seeds in alike.values() if len(seeds) >= least]
        return [log for seeds in alike.values() if len(seeds) < least for log in seeds.values()]

    def _without_tests(self, entries: list[Path]) -> list[Path]:
        """A log of test episodes beside that of training is neither a seed nor a part of one."""
        tests = [e for e in entries if not _is_events(e) and _OF_TESTS.fullmatch(e.name)]
        if not tests or all(entry in tests or self.holds_runs(entry) for entry in entries):
            return entries
        for entry in tests:
            note = f"{entry} is left out as a log of test episodes; name it to judge those"
            self.notes.append((entry.parent, note))
        return [entry for entry in entries if entry not in tests]

    def _one_run(self, files: list[Path]) -> list[Log]:
        """Libraries give a run a folder. Of its kinds of file, the first with returns is read."""
        monitors = list(filter(_is_monitor, files))
        by_seed = defaultdict(list)
        for file in monitors:
            seed = re.search(r"seed[\W_]?\d+", file.name, re.IGNORECASE)
            by_seed[seed and seed[0]].append(file)
        events = list(filter(_is_events, files))
        progress = [file for file in files if file.name == "progress.csv"]
        # Beside other tables and nothing else, it is one of them.
        progress = progress if monitors or events or len(files) == 1 else []
        errors = []
        for seeds in filter(any, (list(by_seed.values()), [events], [progress])):
            try:
                return [log for seed in seeds for log in self._seeds(seed)]
            except NoReturns as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return []

    def _seeds(self, files: list[Path]) -> list[Log]:
        """Several files are one seed, and only a lone table may hold several."""
        if _is_events(files[0]):
            return [self._log(_all_events(files, self.options))]
        found = [series for file in files for series in read_table(file, self.options)]
        return [self._log(found)] if len(files) > 1 else [self._log([one]) for one in found]

    def _log(self, parts: list[Series]) -> Log:
        first = parts[0]
        for part in parts:
            refuse_a_counter(part, self.options)
        env = _environment(parts, self.options.env)
        unit = _unit(parts, env, self.options.unit, self.random_length)
        pieces = _side_by_side(parts) if first.from_lengths else _in_turn(parts)
        steps, returns = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(steps, kind="stable")
        path = first.path if len(parts) == 1 else first.path.parent
        parallel = first.from_lengths and len(parts) > 1
        return Log(
            label=f"{path} ({first.seed})" if first.seed else str(path),
            path=path,
            steps=steps[order].round() // (FRAMES_PER_STEP if unit == "frames" else 1),
            returns=returns[order],
            is_mean=first.is_mean,
            writer=first.writer + (f", {len(parts)} parallel environments" if parallel else ""),
            step_column=first.step_column,
            return_column=first.return_column,
            unit=unit,
            env=env,
            experiment=first.experiment,
            notes=tuple(note for part in parts for note in part.notes),
        )


def _log_set(logs: list[Log], notes: list[tuple[Path, str]]) -> LogSet:
    own = [note for log in logs for note in log.notes]
    own += [note for path, note in notes if any(log.path.is_relative_to(path) for log in logs)]
    monitors = [log.path for log in logs if _is_monitor(log.path)]
    if len({path.parent for path in monitors}) < len(monitors):
        own.append(
            "Monitor files of one folder each count as a seed; "
            "name their folder if they are one run's parallel environments"
        )
    return LogSet(logs[0].experiment or _name(logs), logs[0].env, logs, own)


def _name(logs: list[Log]) -> str:
    """Of the nearest folder that is not named for the task, so that it holds on other tasks."""
    home = Path(os.path.commonpath([os.path.abspath(log.path) for log in logs]))
    if _is_events(home) or _is_monitor(home) or home.name == "progress.csv":
        home = home.parent
    env = logs[0].env or ""
    while env and worded_as([home.name], (env, env.partition("-")[0], _task(env))):
        home = home.parent
    return (home.stem if home.is_file() else home.name) or "logs"


def _all_events(files: list[Path], options: LogOptions) -> list[Series]:
    """A run's folder may also hold event files without returns."""
    found, errors = [], []
    for file in files:
        try:
            found.append(read_events(file, options))
        except NoReturns as error:
            errors.append((file.stat().st_size, error))
    if not found:
        raise max(errors, key=lambda pair: pair[0])[1]
    return found


def _environment(parts: list[Series], flag: str | None) -> str | None:
    names = [name for name in (*(part.env for part in parts), flag) if name]
    if len(set(map(_task, names))) > 1:
        raise InputError(
            f"{parts[0].path}: the environment is given as {' and '.join(dict.fromkeys(names))}; "
            "drop --env, or keep each environment's logs in a folder of their own"
        )
    return names[0] if names else None


def _task(env: str) -> str:
    return ids.find(env) or env


def _unit(
    parts: list[Series], env: str | None, stated: Unit | None, random_length: RandomLength
) -> Unit:
    """Stable-Baselines3's Monitor counts Atari's frames, and its forerunners' count steps.

    Their files look alike, but an untrained agent's episodes are about as long as random play's.
    """
    first, expected = parts[0], random_length(env)
    if stated == "frames" and env and expected is None:
        raise InputError(f"--log-unit is frames, but {env} is no Atari game; drop the flag")
    if stated or expected is None:
        return stated or "steps"
    if not first.from_lengths:
        return "frames" if "frame" in first.step_column.lower() else "steps"
    length = fmean(np.diff(part.steps[:FIRST_EPISODES], prepend=0).mean() for part in parts)
    units: dict[Unit, int] = {"steps": 1, "frames": FRAMES_PER_STEP}
    for unit, factor in units.items():
        if 1 / LIKE_RANDOM_PLAY <= length / factor / expected <= LIKE_RANDOM_PLAY:
            return unit
    raise InputError(
        f"{first.path}: its first episodes last {length:,.0f}, and random play's {expected:,.0f} "
        "steps, so the unit is unclear; add --log-unit frames for Stable-Baselines3's Atari "
        "wrappers, or --log-unit steps"
    )


def _in_turn(parts: list[Series]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A resumed run writes a new file, which replaces what earlier ones hold from there on."""
    for position, part in enumerate(parts):
        kept = part.steps < min((later.steps[0] for later in parts[position + 1 :]), default=np.inf)
        if kept.mean() <= 0.5:
            raise InputError(
                f"{part.path}: a later file in its folder logs the same steps; "
                "give each run a folder of its own, or name the files"
            )
        yield part.steps[kept], part.returns[kept]


def _side_by_side(parts: list[Series]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Parallel environments step together, so each one's share of its own steps is the run's."""
    totals = [part.steps[-1] for part in parts]
    clocks = [part.clock for part in parts if part.clock]
    how = None
    if len(clocks) > 1 and max(began for began, _ in clocks) > min(end for _, end in clocks):
        how = "were written one after another"
    elif 2 * min(totals) < max(totals):
        how = "differ much in their steps"
    elif len({re.sub(r"\d+", "", part.path.name) for part in parts}) > 1:
        how = "differ in more than a number in their names"
    if how:
        raise InputError(
            f"{parts[0].path.parent}: its Monitor files {how}, so they are not one run's parallel "
            "environments; name each seed's file, or give each seed a folder"
        )
    for part, total in zip(parts, totals, strict=True):
        yield part.steps * sum(totals) / max(total, 1), part.returns


def _may_hold_logs(path: Path) -> bool:
    if path.is_dir():
        return any(entry.is_symlink() or _may_hold_logs(entry) for entry in path.iterdir())
    return path.is_file() and (_is_events(path) or path.suffix.lower() in _TABLES)


def _is_events(path: Path) -> bool:
    return "tfevents" in path.name


def _is_monitor(path: Path) -> bool:
    return path.name.lower().endswith("monitor.csv")
