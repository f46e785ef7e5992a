"""A paper's table as one target: its environments, a share of its runs, and the time they take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.results.verify.estimate import estimate
from rlrepro.results.verify.published import all_rows, environment_id
from rlrepro.results.verify.published_curves import all_curves
from rlrepro.results.verify.trials import Trial
from rlrepro.runs.config.resolve import shipped_documents
from rlrepro.runs.resources import Resources

PREFIX = "suite/"
# Each is a config, on every environment of its kind for which its source has a result.
SUITES = {
    "suite/ga-atari": "ga/frostbite",
    "suite/ppo-atari": "ppo/atari",
    "suite/ppo-mujoco": "ppo/mujoco",
    "suite/a3c-atari": "a3c/atari",
    "suite/ddpg-mujoco": "ddpg/mujoco-tianshou",
}


@dataclass(frozen=True)
class ListedRun:
    """An entry of `runs` in the JSON of `verify --list` and `verify --shard`."""

    name: str
    env: str
    seed: int
    folder: str
    steps: int | None  # its budget
    steps_done: int
    finished: bool
    seconds_left: float | None


def members(suite: str) -> list[tuple[str, str]]:
    """Pairs of a config and an environment."""
    if suite not in SUITES:
        raise InputError(f"{suite}: no such suite; {suggest(suite, SUITES)}")
    config = SUITES[suite]
    published = shipped_documents()[config]["published"]
    results = {(r.source, r.algorithm, environment_id(r.environment)) for r in all_rows()}
    aim = published["source"], published["algorithm"]
    envs = {env for *key, env in results.union(all_curves()) if env and tuple(key) == aim}
    return [(config, env) for env in sorted(envs) if (env in GAMES) == suite.endswith("atari")]


def shard_of(trials: Sequence[Trial], shard: str) -> Sequence[Trial]:
    """Runs are dealt out in turn, so a shard does not depend on what has been done."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard is {shard!r}; write I/N, with I from 1 to N, such as 3/16")
    return trials[int(match[1]) - 1 :: int(match[2])]


def listing(trials: Sequence[Trial], resources: Resources | None = None) -> list[ListedRun]:
    """With `resources`, each config is timed on its first environment, which stands for all."""
    seconds: dict[str, float] = {}
    runs = []
    for trial in trials:
        experiment, finished = trial.experiment, trial.is_finished()
        done = (trial.folder.saved_row() or {}).get("steps", 0)
        left = 0.0 if finished else None
        if resources and not finished:
            if experiment.name not in seconds:
                seconds[experiment.name] = estimate(experiment, resources).seconds
            share = max(1 - done / experiment.steps, 0) if experiment.steps else 1
            left = round(share * seconds[experiment.name], 1)
        place = experiment.name, experiment.env.id, experiment.seed, str(trial.folder.path)
        runs.append(ListedRun(*place, experiment.steps, done, finished, left))
    return runs
