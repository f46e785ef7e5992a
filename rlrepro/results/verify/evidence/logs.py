"""Other programs' logs as seeds: which files make a seed, and what their steps count."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np

from rlrepro.errors import InputError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import FRAMES_PER_STEP, EnvConfig
from rlrepro.results.verify.curves import Curve, Measure, recent_returns, smoothed
from rlrepro.results.verify.evidence.events import missing_tag, read_events
from rlrepro.results.verify.evidence.group import Group, Seed, group_of
from rlrepro.results.verify.evidence.tables import LogFile, read_table
from rlrepro.results.verify.random_play import random_play
from rlrepro.results.verify.result import Measurement
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment, shipped_names

Unit = Literal["steps", "frames"]

FIRST_EPISODES = 5
# The length of a log's first episodes over that of random play's, in each unit.
LENGTH_RATIOS: dict[Unit, tuple[float, float]] = {"steps": (0, 2), "frames": (2.5, 8)}
BLIND_SPOTS = (
    "a log does not show its wrappers or settings: its returns are taken to be raw, for whole "
    "episodes, on the source's task"
)
_ALREADY_A_MEAN = re.compile("mean|avg|average", re.IGNORECASE)


@dataclass(frozen=True)
class LogOptions:
    as_config: str | None = None
    env: str | None = None
    tag: str | None = None  # or the column, of the returns
    unit: Unit | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, *LENGTH_RATIOS):
            raise InputError(f"--log-unit is {self.unit!r}; give 'steps' or 'frames'")


def is_log(path: Path) -> bool:
    return _is_events(path) or path.suffix.lower() in (".csv", ".tsv")


def find_logs(path: Path, tag: str | None = None) -> list[list[Path]]:
    """The files of each seed. A folder of Monitor files or of event files is one seed."""
    if not path.is_dir():
        return [[path]]
    inside = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in inside if entry.is_file() and is_log(entry)]
    monitors, events = list(filter(_is_monitor, files)), list(filter(_is_events, files))
    if own := (events or monitors) if tag else (monitors or events):
        return [own]
    below = [entry for entry in inside if entry.is_dir() and not entry.is_symlink()]
    deeper = [seed for folder in below for seed in find_logs(folder, tag)]
    if files and deeper:
        raise InputError(f"{path}: holds both {files[0].name} and folders of logs; name each seed")
    return deeper or [[file] for file in files]


def read_logs(seeds: Sequence[list[Path]], options: LogOptions) -> list[Group]:
    """A group for each environment."""
    by_env: dict[str | None, list[list[LogFile]]] = {}
    for paths in seeds:
        files = _read(paths, options.tag)
        by_env.setdefault(_environment(files, options.env), []).append(files)
    return [_group(env, logs, options) for env, logs in by_env.items()]


def _read(paths: list[Path], tag: str | None) -> list[LogFile]:
    if not _is_events(paths[0]):
        return [read_table(path, tag) for path in paths]
    if files := [file for path in paths if (file := read_events(path, tag))]:
        return files
    raise missing_tag(paths, tag)


def _environment(files: list[LogFile], flag: str | None) -> str | None:
    names = [name for name in (*(file.env for file in files), flag) if name]
    if len({registry.find(name) or name for name in names}) > 1:
        raise InputError(
            f"{files[0].path}: the environment is given as {' and '.join(dict.fromkeys(names))}; "
            "drop --env, or keep each environment's logs in a folder of their own"
        )
    return names[0] if names else None


def _group(env: str | None, logs: list[list[LogFile]], options: LogOptions) -> Group:
    if options.as_config:
        experiment = _experiment(options.as_config, env, logs[0][0].path)
        group = group_of(experiment, [], name=f"logs as {experiment.name}")
    else:
        # Only the user's own flag may name code to run, never a log's header.
        known = env and (registry.resolve(env) if env == options.env else registry.find(env))
        config = EnvConfig(id=known) if known else None
        group = Group(
            name="logs", experiment=None, env_config=config, env=known or env or "", seeds=[]
        )
    notes = [BLIND_SPOTS]
    seeds: dict[Hashable, Seed] = {}
    if env and group.env in GAMES:
        notes += [f"the log's {note}" for note in registry.departures(env) if note.startswith(env)]
    for files in logs:
        unit = _unit(files, group.env, options.unit)
        steps, returns = _joined(files)
        seed = _seed(
            len(seeds), files, steps // (FRAMES_PER_STEP if unit == "frames" else 1), returns
        )
        notes.append(_how_it_was_read(files, unit))
        if (first := seeds.setdefault((seed.steps, returns.tobytes()), seed)) is not seed:
            notes.append(f"{seed.label} is a copy of {first.label}, and counts once")
    alone = [files[0].path for files in logs if len(files) == 1 and _is_monitor(files[0].path)]
    if len({path.parent for path in alone}) < len(alone):
        notes.append(
            "Monitor files of one folder were named one by one, so each counts as a seed; "
            "name their folder if they are one run's parallel environments"
        )
    return replace(group, seeds=list(seeds.values()), from_logs=True, notes=notes)


def _experiment(config: str, env: str | None, path: Path) -> Experiment:
    if env and ":" in env:
        raise InputError(f"{path}: no score is published for {env}; compare it with --against")
    experiment = load_experiment(config, env=env)
    task = experiment.env.id.partition("-")[0].lower()
    if (
        env is None
        and experiment.name in shipped_names()
        and task not in experiment.name.replace("-", "")
    ):
        raise InputError(
            f"{path} does not name its environment, and {experiment.name} serves several; "
            f"add --env, such as --env {experiment.env.id}"
        )
    return experiment


def _unit(files: list[LogFile], env: str, stated: Unit | None) -> Unit:
    """Stable-Baselines3's Monitor counts Atari's frames, and its forerunners' count steps.

    Their files look alike, but an untrained agent's episodes are about as long as random play's.
    """
    if stated or env not in GAMES:
        return stated or "steps"
    if not files[0].of_one_environment:
        return "frames" if files[0].in_frames else "steps"
    length = fmean(np.diff(file.steps[:FIRST_EPISODES], prepend=0).mean() for file in files)
    expected = random_play(EnvConfig(id=env)).length
    for unit, (least, most) in LENGTH_RATIOS.items():
        if least <= length / expected <= most:
            return unit
    raise InputError(
        f"{files[0].path}: its first episodes last {length:,.0f}, and random play's "
        f"{expected:,.0f} steps, so the unit is unclear; add --log-unit steps or --log-unit frames"
    )


def _joined(files: list[LogFile]) -> tuple[np.ndarray, np.ndarray]:
    """The steps and returns of a whole run."""
    parts = _side_by_side(files) if files[0].of_one_environment else _in_turn(files)
    steps, returns = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(steps, kind="stable")
    return steps[order].round(), returns[order]


def _in_turn(files: list[LogFile]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A resumed run writes a new file, which replaces what earlier ones hold from there on."""
    for position, file in enumerate(files):
        kept = file.steps < min((later.steps[0] for later in files[position + 1 :]), default=np.inf)
        if kept.mean() <= 0.5:
            raise InputError(
                f"{file.path}: a later file in its folder logs the same steps; "
                "give each run a folder of its own, or name the files"
            )
        yield file.steps[kept], file.returns[kept]


def _side_by_side(files: list[LogFile]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Parallel environments step together, so each one's share of its own steps is the run's."""
    totals = [file.steps[-1] for file in files]
    clocks = [file.clock for file in files if file.clock]
    in_turn = len(clocks) > 1 and max(began for began, _ in clocks) > min(end for _, end in clocks)
    if in_turn or 2 * min(totals) < max(totals):
        how = "were written one after another" if in_turn else "differ much in their steps"
        raise InputError(
            f"{files[0].path.parent}: its Monitor files {how}, so they are not one run's parallel "
            "environments; name each seed's file, or give each seed a folder"
        )
    for file, total in zip(files, totals, strict=True):
        yield file.steps * sum(totals) / max(total, 1), file.returns


def _seed(number: int, files: list[LogFile], steps: np.ndarray, returns: np.ndarray) -> Seed:
    logged = Curve(steps, returns)
    curve = logged if _ALREADY_A_MEAN.search(files[0].name) else recent_returns(steps, returns)
    run = Measurement(number, steps=curve.end)
    path = files[0].path if len(files) == 1 else files[0].path.parent
    return Seed(
        label=str(path),
        path=path,
        run=run,
        # A log has one series, which stands for whatever the reference measured.
        curves=dict.fromkeys(Measure, curve) | {Measure.SMOOTHED_TEST: smoothed(logged)},
        final=lambda protocol: replace(run, score=float(curve.scores[-1])),
    )


def _how_it_was_read(files: list[LogFile], unit: Unit) -> str:
    words = f"returns were read from `{files[0].name}`"
    if files[0].of_one_environment and len(files) > 1:
        words += f" in {len(files)} files, as a run's parallel environments"
    counted = f"frames, {FRAMES_PER_STEP} to a step" if unit == "frames" else "agent steps"
    return f"{words}; the log is taken to count {counted} (--log-unit says otherwise)"


def _is_events(path: Path) -> bool:
    return "tfevents" in path.name


def _is_monitor(path: Path) -> bool:
    return path.name.lower().endswith("monitor.csv")
