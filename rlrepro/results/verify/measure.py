"""Scoring a run's policy by a source's protocol."""

import json
import sys
from contextlib import closing, suppress
from dataclasses import asdict
from hashlib import sha256
from math import ceil
from statistics import fmean

from tqdm import tqdm

from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.core.seeds import episode_seeds
from rlrepro.core.storage import FORMAT_VERSION
from rlrepro.errors import RunError
from rlrepro.files import write_atomically
from rlrepro.results.verify.protocols import Protocol
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.folder.manifest import code_of
from rlrepro.runs.loading import require_playable

QUIET_SECONDS = 2.0


def kept_score(
    folder: RunFolder, policy: Policy, protocol: Protocol, progress: bool
) -> tuple[float, int]:
    """The mean return and its episodes. They are kept in the folder until the code changes."""
    path, experiment = folder.path / "measurement.json", folder.experiment()
    what = (code_of(experiment), asdict(protocol), experiment.seed, weights_sha256(policy))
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

    require_playable(policy)
    first = episode_seeds(1, seed, "verify")[0]
    returns: list[float] = []
    steps, wanted = 0, protocol.episodes
    bar = tqdm(
        desc=f"scoring {label}",
        total=protocol.steps or protocol.episodes,
        unit=" steps" if protocol.steps else " episodes",
        disable=label is None,
        delay=QUIET_SECONDS,
        mininterval=0.5 if sys.stderr.isatty() else 10,
        leave=False,
    )
    with closing(make_player(policy.spec)) as player, bar:
        while True:
            seeds = range(first + len(returns), first + len(returns) + wanted)
            plan = [Episode(number, protocol.cutoff, protocol.sample) for number in seeds]
            outcomes: dict[int, Outcome] = {}
            for positions, finished in player.play_each([policy.theta] * len(plan), plan):
                outcomes.update(zip(positions, finished, strict=True))
                bar.update(sum(one.length for one in finished) if protocol.steps else len(finished))
            for _, outcome in sorted(outcomes.items()):
                returns.append(float(outcome.score))
                steps += int(outcome.length)
                if len(returns) >= protocol.episodes and steps >= protocol.steps:
                    return returns
            # A few short episodes say little of the rest, so the batch grows by stages.
            wanted = min(ceil((protocol.steps - steps) * len(returns) / steps), 16 * len(returns))
