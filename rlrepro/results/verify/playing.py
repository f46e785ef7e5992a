"""The episodes that a verdict needs: a policy's, by a source's protocol, and random play's."""

import json
from contextlib import closing, suppress
from hashlib import sha256
from math import ceil, sqrt
from statistics import fmean, pstdev

from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.core.seeds import episode_seeds
from rlrepro.errors import RunError
from rlrepro.files import write_atomically
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.migrations import FORMAT_VERSION
from rlrepro.results.verify.sources import (
    Protocol,
    RandomPlay,
    is_stock,
    recorded_random_play,
    task_of,
)
from rlrepro.runs.config import pins
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.manifest import code_of
from rlrepro.streams import watched

# Random play goes on until it has both. Only a fifth of its error reaches the pass mark.
RANDOM_EPISODES, RANDOM_STEPS = 10, 5_000
LONGEST_EPISODE = 27_000  # for environments that never end by themselves


def kept_score(
    folder: RunFolder, policy: Policy, protocol: Protocol, progress: bool
) -> tuple[float, int]:
    """The mean return and its episodes, kept in the folder until the software changes."""
    path, experiment = folder.path / "measurement.json", folder.experiment()
    software = code_of(experiment), pins.installed(experiment.env)
    what = software, protocol, experiment.seed, weights_sha256(policy)
    key = sha256(repr(what).encode()).hexdigest()
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (kept := json.loads(path.read_text()))["key"] == key:
            return float(kept["score"]), int(kept["episodes"])
    label = f"{experiment.name} seed {experiment.seed}" if progress else None
    returns = play(policy, protocol, experiment.seed, label)
    score, episodes = fmean(returns), len(returns)
    record = {"format_version": FORMAT_VERSION, "key": key, "score": score, "episodes": episodes}
    with suppress(RunError):  # a read-only run can still be judged
        write_atomically(path, json.dumps(record))
    return score, episodes


def play(
    policy: Policy, protocol: Protocol, seed: int = 0, label: str | None = None
) -> list[float]:
    """The returns of the fewest fresh episodes that meet both of the protocol's quotas.

    Their seeds are consecutive, so on Atari they go evenly through the 30 starts. With a `label`,
    progress is shown.
    """
    from rlrepro.core.players.select import make_player

    first = episode_seeds(1, seed, "verify")[0]
    returns: list[float] = []
    lengths: list[int] = []  # of the episodes that have ended, in any order
    steps, wanted = 0, protocol.episodes

    def status() -> str:
        played = list(lengths)
        if protocol.steps:
            return f"scoring {label}: {sum(played):,} of {protocol.steps:,} steps"
        return f"scoring {label}: {len(played):,} of {protocol.episodes:,} episodes"

    with closing(make_player(policy.spec)) as player, watched(status, label is not None):
        while True:
            seeds = range(first + len(returns), first + len(returns) + wanted)
            plan = [Episode(number, protocol.cutoff, protocol.sample) for number in seeds]
            outcomes: dict[int, Outcome] = {}
            for positions, finished in player.play_each([policy.theta] * len(plan), plan):
                outcomes.update(zip(positions, finished, strict=True))
                lengths += (int(outcome.length) for outcome in finished)
            for _, outcome in sorted(outcomes.items()):
                returns.append(float(outcome.score))
                steps += int(outcome.length)
                if len(returns) >= protocol.episodes and steps >= protocol.steps:
                    return returns
            # A few short episodes say little of the rest, so the batch grows by stages.
            wanted = min(ceil((protocol.steps - steps) * len(returns) / steps), 16 * len(returns))


def random_play(env: EnvConfig) -> RandomPlay:
    """From random-play.csv where it has the environment, so that nothing is played."""
    recorded = recorded_random_play().get(task_of(env.id) or "") if is_stock(env) else None
    return recorded or play_at_random(env)


def standard_error(floor: RandomPlay) -> float:
    return floor.deviation / sqrt(max(RANDOM_EPISODES, RANDOM_STEPS / floor.length))


def play_at_random(env: EnvConfig) -> RandomPlay:
    returns: list[float] = []
    steps = 0
    with closing(make_gymnasium(env)) as game:
        game.action_space.seed(0)
        while len(returns) < RANDOM_EPISODES or steps < RANDOM_STEPS:
            game.reset(seed=len(returns))
            returns.append(0.0)
            for _ in range(LONGEST_EPISODE):
                _, reward, terminated, truncated, _ = game.step(game.action_space.sample())
                returns[-1] += float(reward)
                steps += 1
                if terminated or truncated:
                    break
    return RandomPlay(fmean(returns), pstdev(returns), steps / len(returns))
