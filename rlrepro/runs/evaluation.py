"""Scoring a stored policy, or one offspring of a stored generation."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlrepro.core.fit import check_still_fits
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import ATARI_STARTS
from rlrepro.runs.folder.clouds import read_cloud
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.loading import load_policy, on_env

DEFAULT_EPISODES = 10


@dataclass(frozen=True)
class Subject:
    policy: Policy
    episode: Episode | None  # an offspring's own, as it was played in training
    label: str


@dataclass(frozen=True)
class Evaluation:
    env: str
    returns: list[float]
    lengths: list[int]
    mean: float
    std: float
    cut: int  # episodes that a step limit ended before the environment did


def select(
    path: str | os.PathLike[str],
    *,
    env: str | None = None,
    model: str | None = None,
    generation: int | None = None,
    offspring: int | None = None,
) -> Subject:
    subject = _find(Path(path), env, model, generation, offspring)
    check_still_fits(subject.policy.spec, os.fspath(path))
    return subject


def _find(
    path: Path, env: str | None, model: str | None, generation: int | None, offspring: int | None
) -> Subject:
    from rlrepro.legacy import vine
    from rlrepro.legacy.environments import require_environment

    if generation is None and offspring is not None:
        raise InputError(f"--offspring {offspring}: say which --generation it belongs to")
    if generation is None and vine.is_vine_folder(path):
        generation = max(vine.saved_generations(path), default=0)
    if generation is None:
        policy = load_policy(path, env, model)
        _refuse_unasked_code(policy, path, env)
        require_environment(policy, path)
        return Subject(policy, None, path.resolve().name)
    label = f"generation {generation}" + ("" if offspring is None else f", offspring {offspring}")
    if vine.is_vine_folder(path):
        if offspring is None:
            return Subject(vine.parent(path, generation, env), None, label)
        return Subject(*vine.offspring(path, generation, offspring, env), label)
    folder = RunFolder(path)
    folder.require()
    if offspring is None:
        file = _kept(folder.snapshots(), generation, path, "snapshot")
        return Subject(load_policy(file, env), None, label)
    policy, episode = _offspring(_kept(folder.clouds(), generation, path, "offspring"), offspring)
    return Subject(on_env(policy, env, path), episode, label)


def episodes_for(
    subject: Subject,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    all_starts: bool = False,
    max_steps: int | None = None,
) -> list[Episode]:
    """Episode k has the seed `seed` + k. An offspring plays its own unless told otherwise."""
    for name, value, least in (
        ("episodes", episodes, 1),
        ("seed", seed, 0),
        ("max_steps", max_steps, 1),
    ):
        if value is not None and not least <= value < 2**62:
            raise InputError(f"{name} is {value}; give a whole number from {least}")
    if all_starts:
        env = subject.policy.spec.env.id
        if env not in GAMES:
            raise InputError(f"--all-starts is for Atari games, not {env}; use --episodes")
        if episodes not in (None, ATARI_STARTS):
            raise InputError(f"--all-starts plays {ATARI_STARTS} episodes; drop --episodes")
        return [Episode(start, max_steps, sample) for start in range(ATARI_STARTS)]
    if (own := subject.episode) and seed is None and (episodes or 1) == 1:
        cutoff = min(filter(None, (own.cutoff, max_steps)), default=None)
        return [Episode(own.seed, cutoff, own.sample or sample)]
    count = episodes or DEFAULT_EPISODES
    return [Episode((seed or 0) + k, max_steps, sample) for k in range(count)]


def score(policy: Policy, episodes: list[Episode]) -> Evaluation:
    from rlrepro.core.players.select import make_player

    with closing(make_player(policy.spec)) as player:
        outcomes = player.play(policy.theta, episodes)
    returns = [float(outcome.score) for outcome in outcomes]
    return Evaluation(
        env=policy.spec.env.id,
        returns=returns,
        lengths=[int(outcome.length) for outcome in outcomes],
        mean=float(np.mean(returns)),
        std=float(np.std(returns)),
        cut=sum(bool(outcome.cut) for outcome in outcomes),
    )


def _refuse_unasked_code(policy: Policy, path: Path, env: str | None) -> None:
    """A run folder is its owner's, as a config is. A lone snapshot may be anyone's."""
    named = policy.spec.env.id
    in_a_run = any(RunFolder(folder).exists() for folder in (path, *path.resolve().parents[:2]))
    if ":" in named and env is None and not in_a_run:
        raise InputError(f"{path}: it plays on the code {named}; pass --env {named} to run that")


def _kept(series: dict[int, Path], generation: int, run: Path, what: str) -> Path:
    if generation in series:
        return series[generation]
    nearest = sorted(sorted(series, key=lambda number: abs(number - generation))[:4])
    remedy = f"the nearest are {', '.join(map(str, nearest))}" if series else "this run has none"
    raise InputError(f"{run}: no {what} of generation {generation} is kept; {remedy}")


def _offspring(file: Path, number: int) -> tuple[Policy, Episode]:
    from rlrepro.neuroevolution.search import clouds

    cloud = read_cloud(file)
    rows = np.flatnonzero(cloud.rows["offspring"] == number)
    if not rows.size:
        raise InputError(
            f"{file}: no offspring {number} among the {len(cloud.fitness)} recorded, numbered from "
            "0; `rlrepro inspect` shows them"
        )
    return clouds.offspring(cloud, int(rows[0]))
