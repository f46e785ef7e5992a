"""Scoring a policy, or one offspring of a stored generation."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rlrepro.core.fit import check_still_fits, moved_to
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.gym_tf.atari.games import GAMES, step_limit
from rlrepro.gym_tf.atari_settings import ATARI_STARTS
from rlrepro.gym_tf.ids import EnvName, resolve
from rlrepro.gym_tf.registry import is_papers_task
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.folder.clouds import read_cloud
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.loading import load_policy, on_env
from rlrepro.runs.progress import scoring_progress
from rlrepro.schema import MAX_EPISODES, whole
from rlrepro.system import user_code
from rlrepro.system.runtime import eager
from rlrepro.system.user_code import Trust, trusting

DEFAULT_EPISODES = 10
PARENTS = ("elite", "centre")  # in place of an offspring's number: its generation's own
_DISTRIBUTIONS = ("categorical", "gaussian", "gaussian_softplus")  # the heads of policy gradients


@dataclass(frozen=True)
class Subject:
    policy: Policy
    label: str
    episodes: Sequence[Episode] = ()  # an offspring's own, as they were played in training


@dataclass(frozen=True)
class Evaluation:
    env: str
    returns: list[float]
    lengths: list[int]
    mean: float
    std: float
    cut: int  # episodes that a step limit ended before the environment did
    actions: str  # "sampled" or "deterministic"
    stand_ins: list[str]  # what an old file lacked, and what was used instead


def evaluate(
    snapshot: str | os.PathLike[str] | Policy,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool | None = None,
    all_starts: bool = False,
    max_steps: int | None = None,
    env: EnvName | None = None,
    model: str | None = None,
    generation: int | None = None,
    offspring: int | str | None = None,
    trust: Trust = (),
    progress: bool = True,
) -> Evaluation:
    """As `rlrepro evaluate`. `snapshot` may also be a Policy, and `env` a class or function."""
    with trusting(trust), eager():
        subject = select(snapshot, env=env, model=model, generation=generation, offspring=offspring)
        plan = episodes_for(
            subject,
            episodes=episodes,
            seed=seed,
            sample=sample,
            all_starts=all_starts,
            max_steps=max_steps,
        )
        return score(subject.policy, plan, progress=progress)


def select(
    snapshot: str | os.PathLike[str] | Policy,
    *,
    env: EnvName | None = None,
    model: str | None = None,
    generation: int | None = None,
    offspring: int | str | None = None,
) -> Subject:
    """The policy that these arguments of `evaluate` or `viz` mean, ready to be played."""
    user_code.named_by_user(env)
    if isinstance(snapshot, Policy):
        if (model, generation, offspring) != (None, None, None):
            raise InputError("model, generation and offspring choose from files; leave them out")
        source = "policy"
        user_code.named_in_hand(snapshot.spec.env.model_dump())
        subject = Subject(snapshot, source)
    elif isinstance(snapshot, str | os.PathLike):
        source = os.fspath(snapshot)
        row = offspring if offspring in PARENTS else whole("offspring", offspring, 0)
        numbers = whole("generation", generation, 0), row
        subject = _find(user_path(snapshot), resolve(env) if env else None, model, *numbers)
    else:
        raise InputError(f"the snapshot is a {type(snapshot).__name__}; give a path or a Policy")
    if env:  # as it was typed, since an Atari id also says how the game is played
        moved = moved_to(subject.policy.spec, env, source)
        subject = replace(subject, policy=Policy(moved, subject.policy.theta))
    check_still_fits(subject.policy.spec, source)
    return subject


def _find(
    path: Path,
    env: str | None,
    model: str | None,
    generation: int | None,
    offspring: int | str | None,
) -> Subject:
    from rlrepro.legacy import vine
    from rlrepro.legacy.environments import require_environment

    if generation is None and offspring is not None:
        raise InputError(f"--offspring {offspring}: say which --generation it belongs to")
    is_vine = vine.is_vine_folder(path)
    if generation is None and is_vine:
        generation = max(vine.saved_generations(path), default=0)
    if generation is None:
        policy = load_policy(path, env, model)
        require_environment(policy, path)
        return Subject(policy, path.resolve().name)
    label = f"generation {generation}"
    if offspring is not None:
        label += f", {offspring}" if offspring in PARENTS else f", offspring {offspring}"
    if is_vine:
        if not isinstance(offspring, int):
            return Subject(vine.parent(path, generation, env), label)
        policy, episode = vine.offspring(path, generation, offspring, env)
        return Subject(policy, label, [episode])
    folder = RunFolder(path)
    folder.require()
    if offspring is None:
        file = _kept(folder.snapshots(), generation, path, "snapshot")
        return Subject(load_policy(file, env), label)
    policy, own = _offspring(_kept(folder.clouds(), generation, path, "offspring"), offspring)
    return Subject(on_env(policy, env, path), label, own)


def episodes_for(
    subject: Subject,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool | None = None,
    all_starts: bool = False,
    max_steps: int | None = None,
) -> list[Episode]:
    """Episode k has the seed `seed` + k. An offspring plays its own unless told otherwise."""
    asked, sample = sample, is_scored_sampled(subject.policy.spec) if sample is None else sample
    episodes = whole("episodes", episodes, most=MAX_EPISODES)
    seed, max_steps = whole("seed", seed, least=0), whole("max_steps", max_steps)
    if all_starts:
        env = subject.policy.spec.env.id
        if env not in GAMES:
            raise InputError(f"--all-starts is for Atari games, not {env}; use --episodes")
        if episodes not in (None, ATARI_STARTS):
            raise InputError(f"--all-starts plays {ATARI_STARTS} episodes; drop --episodes")
        return [Episode(start, max_steps, sample) for start in range(ATARI_STARTS)]
    if subject.episodes and seed is None and episodes in (None, 1):
        return [
            Episode(
                own.seed, _shorter(own.cutoff, max_steps), own.sample if asked is None else asked
            )
            for own in subject.episodes[:episodes]
        ]
    count = episodes or DEFAULT_EPISODES
    return [Episode((seed or 0) + k, max_steps, sample) for k in range(count)]


def is_scored_sampled(spec: PolicySpec) -> bool:
    """The sources scored policy gradients as they trained. Elsewhere there is no score to match."""
    if spec.sampled is not None:
        return spec.sampled
    return spec.architecture.head.kind in _DISTRIBUTIONS and is_papers_task(spec.env)


def actions_of(spec: PolicySpec, episode: Episode) -> str:
    """How the episode is played. Some heads have nothing to sample."""
    head = spec.architecture.head
    is_random = head.kind in _DISTRIBUTIONS or head.noise_std > 0
    return "sampled" if episode.sample and is_random else "deterministic"


def score(policy: Policy, episodes: list[Episode], progress: bool = False) -> Evaluation:
    from rlrepro.core.players.select import make_player

    env, count = policy.spec.env, len(episodes)
    returns, lengths, so_far, cut = [0.0] * count, [0] * count, list[float](), 0
    shown = scoring_progress(env.id, so_far, count, progress)
    # A player has one core, and BLAS's other threads would only spin.
    with shown, threadpool_limits(1, "blas"), closing(make_player(policy.spec)) as player:
        for positions, outcomes in player.play_each([policy.theta] * count, episodes):
            for position, outcome in zip(positions, outcomes, strict=True):
                returns[position], lengths[position] = float(outcome.score), int(outcome.length)
                so_far.append(returns[position])
                cut += is_cut(outcome, env)
    mean, std = float(np.mean(returns)), float(np.std(returns))
    actions, stand_ins = actions_of(policy.spec, episodes[0]), list(policy.spec.stand_ins)
    return Evaluation(resolve(env.id), returns, lengths, mean, std, cut, actions, stand_ins)


def is_cut(outcome: Outcome, env: EnvConfig) -> bool:
    """Other tasks' time limits are how they end, but Atari's only stops a game that is stuck."""
    return bool(outcome.cut or (env.id in GAMES and outcome.length >= step_limit(env)))


def _shorter(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def _kept(series: dict[int, Path], generation: int, run: Path, what: str) -> Path:
    if generation in series:
        return series[generation]
    nearest = sorted(sorted(series, key=lambda number: abs(number - generation))[:4])
    remedy = f"the nearest are {', '.join(map(str, nearest))}" if series else "this run has none"
    raise InputError(f"{run}: no {what} of generation {generation} is kept; {remedy}")


def _offspring(file: Path, number: int | str) -> tuple[Policy, list[Episode]]:
    from rlrepro.neuroevolution.search import clouds

    cloud = read_cloud(file)
    if number in PARENTS:
        return clouds.rebuild_parent(cloud), []
    rows = np.flatnonzero(cloud.rows["offspring"] == number)
    if not rows.size:
        raise InputError(
            f"{file}: no offspring {number} among the {len(cloud.fitness)} recorded, numbered from "
            "0; `rlrepro inspect` shows them"
        )
    return clouds.rebuild_offspring(cloud, int(rows[0]))
