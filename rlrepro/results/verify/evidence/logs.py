"""Other programs' logs as groups of seeds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.logs import reading
from rlrepro.results.logs.reading import Log, LogSet, Unit, is_log
from rlrepro.results.verify.curves import Curve, Measure, recent_returns, smoothed
from rlrepro.results.verify.evidence.group import Group, Seed, group_of
from rlrepro.results.verify.random_play import random_play
from rlrepro.results.verify.result import Measurement
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment, shipped_names

__all__ = ["LogOptions", "Unit", "is_log", "read_logs"]

BLIND_SPOTS = (
    "a log does not show its wrappers or settings: its returns are taken to be raw, for whole "
    "episodes, on the source's task"
)


@dataclass(frozen=True)
class LogOptions:
    as_config: str | None = None
    env: str | None = None
    tag: str | None = None  # or the column, of the returns
    unit: Unit | None = None


def read_logs(paths: Sequence[Path], options: LogOptions, runs: Collection[Path]) -> list[Group]:
    def random_length(env: str | None) -> float | None:
        if env is None and options.as_config:
            env = load_experiment(options.as_config).env.id
        game = env and ids.find(env)
        return random_play(EnvConfig(id=game)).length if game and game in GAMES else None

    flags = reading.LogOptions(env=options.env, tag=options.tag, unit=options.unit)
    return [_group(one, options) for one in reading.read_logs(paths, flags, random_length, runs)]


def _group(found: LogSet, options: LogOptions) -> Group:
    env = found.env
    if options.as_config:
        experiment = _experiment(options.as_config, env, found.logs[0].path)
        group = group_of(experiment, [], name=f"{found.name} as {experiment.name}")
    else:
        # Only the user's own flag may name code to run, never a log's header.
        known = env and (ids.resolve(env) if env == options.env else ids.find(env))
        config = EnvConfig(id=known) if known else None
        group = Group(
            name=found.name, experiment=None, env_config=config, env=known or env or "", seeds=[]
        )
    notes = [BLIND_SPOTS, *found.notes, *(log.description for log in found.logs)]
    if env and group.env in GAMES:
        notes += [f"the log's {note}" for note in ids.departures(env) if note.startswith(env)]
    seeds = [_seed(number, log) for number, log in enumerate(found.logs)]
    return replace(group, seeds=seeds, from_logs=True, notes=notes)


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


def _seed(number: int, log: Log) -> Seed:
    logged = Curve(log.steps, log.returns)
    curve = logged if log.is_mean else recent_returns(log.steps, log.returns)
    run = Measurement(number, steps=curve.end)
    return Seed(
        label=log.label,
        path=log.path,
        run=run,
        # A log has one series, which stands for whatever the reference measured.
        curves=dict.fromkeys(Measure, curve) | {Measure.SMOOTHED_TEST: smoothed(logged)},
        final=lambda protocol: replace(run, score=float(curve.scores[-1])),
    )
