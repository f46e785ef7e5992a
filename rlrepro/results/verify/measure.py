"""Scoring a run or a policy by a source's protocol, and random play beside it."""

import json
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import cache
from hashlib import sha256
from math import ceil
from statistics import fmean
from typing import Any

import rlrepro
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.core.seeds import episode_seeds
from rlrepro.core.snapshot import read_policy
from rlrepro.core.storage import FORMAT_VERSION
from rlrepro.errors import InputError, RunError
from rlrepro.files import write_atomically
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.protocols import Protocol
from rlrepro.runs.folder.layout import RunFolder

# Random play goes on until it has both. Only 15% of its error reaches the pass mark.
RANDOM_EPISODES, RANDOM_STEPS = 10, 5_000
_PLATFORM = ("cpu", "device", "backend", "commit", "versions")


@dataclass(frozen=True)
class Measurement:
    """Of one training seed."""

    seed: int
    score: float | None  # None where the protocol counts training episodes and none has ended
    episodes: int
    steps: int
    iterations: int
    last_iteration_steps: int
    seconds: float
    weights_sha256: str  # of the policy that was scored
    platform: dict[str, Any]


def saved_metrics(folder: RunFolder) -> list[dict[str, Any]]:
    """Without the iterations that a killed run logged but never saved."""
    saved = max(folder.checkpoints(), default=None)
    return [row for row in folder.metrics() if saved is None or row["iteration"] <= saved]


def measure_run(folder: RunFolder, protocol: Protocol, *, reuse: bool = False) -> Measurement:
    """The result is kept in the folder, and with `reuse` taken from there if it still holds."""
    rows = saved_metrics(folder)
    if not rows:
        raise InputError(f"{folder.path}: no iteration has ended; run `rlrepro resume` on it")
    seed = folder.experiment().seed
    policy = read_policy(folder.best if protocol.subject == "best" else folder.last)
    if protocol.subject == "training":
        returns = [value for row in rows for value in row.get("episode_returns", ())]
        returns = returns[-protocol.episodes :]
        score, episodes = (fmean(returns) if returns else None), len(returns)
    else:
        score, episodes = _played(folder, policy, protocol, seed, rows[-1]["steps"], reuse)
    manifest = folder.manifest()
    return Measurement(
        seed=seed,
        score=score,
        episodes=episodes,
        steps=rows[-1]["steps"],
        iterations=rows[-1]["iteration"],
        last_iteration_steps=rows[-1]["steps"] - (rows[-2]["steps"] if len(rows) > 1 else 0),
        seconds=rows[-1]["seconds"],
        weights_sha256=weights_sha256(policy),
        platform={key: manifest.get(key) for key in _PLATFORM},
    )


def _played(
    folder: RunFolder, policy: Policy, protocol: Protocol, seed: int, steps: int, reuse: bool
) -> tuple[float, int]:
    path = folder.path / "measurement.json"
    what = (rlrepro.__version__, asdict(protocol), steps, weights_sha256(policy))
    key = sha256(repr(what).encode()).hexdigest()
    with suppress(OSError, ValueError, LookupError, TypeError):
        if reuse and (kept := json.loads(path.read_text()))["key"] == key:
            return float(kept["score"]), int(kept["episodes"])
    returns = play(policy, protocol, seed)
    score, episodes = fmean(returns), len(returns)
    record = {"format_version": FORMAT_VERSION, "key": key, "score": score, "episodes": episodes}
    with suppress(RunError):  # a read-only run can still be judged
        write_atomically(path, json.dumps(record))
    return score, episodes


def play(policy: Policy, protocol: Protocol, seed: int = 0) -> list[float]:
    """The returns of the fewest fresh episodes that meet both of the protocol's quotas.

    Their seeds are consecutive, so on Atari they go evenly through the 30 starts.
    """
    from rlrepro.core.players.select import make_player

    first = episode_seeds(1, seed, "verify")[0]
    returns: list[float] = []
    steps, wanted = 0, protocol.episodes
    with closing(make_player(policy.spec)) as player:
        while True:
            seeds = range(first + len(returns), first + len(returns) + wanted)
            plan = [Episode(episode_seed, sample=protocol.sample) for episode_seed in seeds]
            for outcome in player.play(policy.theta, plan):
                returns.append(float(outcome.score))
                steps += int(outcome.length)
                if len(returns) >= protocol.episodes and steps >= protocol.steps:
                    return returns
            # A few short episodes say little of the rest, so the batch grows by stages.
            wanted = min(ceil((protocol.steps - steps) * len(returns) / steps), 16 * len(returns))


@cache
def random_play(env: EnvConfig) -> float:
    """The mean score of uniformly random actions."""
    total, episodes, steps = 0.0, 0, 0
    with closing(make_gymnasium(env)) as game:
        game.action_space.seed(0)
        while episodes < RANDOM_EPISODES or steps < RANDOM_STEPS:
            game.reset(seed=episodes)
            episodes, over = episodes + 1, False
            while not over:
                _, reward, terminated, truncated, _ = game.step(game.action_space.sample())
                total, steps, over = total + float(reward), steps + 1, terminated or truncated
    return total / episodes
