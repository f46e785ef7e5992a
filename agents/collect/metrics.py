"""What the user sees of an iteration: its progress, its row of metrics, and any test."""

import logging
from collections.abc import Sequence
from threading import Lock
from time import monotonic
from typing import NamedTuple

import numpy as np

from rlrepro.agents.collect.environments import EpisodeLog
from rlrepro.agents.settings import AgentSettings
from rlrepro.core.algorithm import Context, Metrics
from rlrepro.core.players.contract import Episode, Player
from rlrepro.core.players.select import make_player
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import episode_seeds
from rlrepro.errors import RunError
from rlrepro.system.arrays import Array, tree_map

logger = logging.getLogger(__name__)

SCORED_EPISODES = 10  # earlier episodes top up an iteration that ended fewer
STALLED_ITERATIONS = 3  # this many without one finite update is a divergence
LONGEST_TEST = 27_000  # steps: the half hour of Atari after which published tests stop


class CycleLog(NamedTuple):
    episodes: EpisodeLog
    tallies: Array  # rows from `optimisers.tally`, or None if there was no update


class StepProgress:
    """Shows the steps of an iteration as they are played, however slowly."""

    seconds = 0.25

    def __init__(self, context: Context) -> None:
        self._progress, self._lock = context.progress, Lock()
        self.begin(0)

    def begin(self, planned: int) -> None:
        self._planned, self._played, self._due = planned, 0, monotonic() + self.seconds

    def add(self, steps: int) -> None:
        self._played += steps
        if monotonic() >= self._due:
            with self._lock:  # A3C's threads share it
                self._due = monotonic() + self.seconds
                self._progress("step", self._played, self._planned, self._played)


class Summariser:
    """Turns the logs of an iteration that began after `steps` into metrics, or ends the run."""

    def __init__(self, env_id: str, statistics: tuple[str, ...]) -> None:
        self._env_id, self._statistics = env_id, statistics
        self.recent_returns: list[float] = []
        self.stalled = 0

    def __call__(self, logs: Sequence[CycleLog], steps: int) -> Metrics:
        return self._of_episodes(logs, steps) | self._of_updates(logs, steps)

    def _of_episodes(self, logs: Sequence[CycleLog], steps: int) -> Metrics:
        log = tree_map(lambda *x: np.concatenate(x, axis=None), *(each.episodes for each in logs))
        if not (finite := np.isfinite(log.score[log.length > 0])).all():
            raise RunError(
                f"{self._env_id}: the reward at step {steps + finite.argmin() + 1} "
                "is not finite; lower the learning rate"
            )
        returns = log.score[log.over].tolist()
        scored = (self.recent_returns + returns)[-max(SCORED_EPISODES, len(returns)) :]
        self.recent_returns = scored[-SCORED_EPISODES:]
        return {
            "score": float(np.mean(scored)) if scored else None,
            "episode_returns": returns,
            "episode_lengths": log.length[log.over].tolist(),
        }

    def _of_updates(self, logs: Sequence[CycleLog], steps: int) -> Metrics:
        totals = np.zeros(len(self._statistics) + 2)
        for log in logs:
            if log.tallies is not None:
                totals += log.tallies.reshape(-1, len(totals)).sum(axis=0)
        applied, skipped = int(totals[0]), int(totals[1])
        self.stalled = 0 if applied else self.stalled + bool(skipped)
        if self.stalled >= STALLED_ITERATIONS:
            raise RunError(
                f"training on {self._env_id} diverged: at step {steps}, no loss and "
                f"gradient had been finite for {self.stalled} iterations; "
                "lower the learning rate, or scale the rewards down"
            )
        if skipped:
            logger.warning(
                "skipped %d of %d updates after step %d: the loss or the gradient was not finite",
                *(skipped, applied + skipped, steps),
            )
        means = (totals[2:] / applied).tolist() if applied else [None] * len(self._statistics)
        named = dict(zip(self._statistics, means, strict=True))
        return {"updates": applied, "skipped_updates": skipped, **named}


class Tester:
    """A snapshot plays without exploration noise, in environments of its own."""

    def __init__(self, settings: AgentSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self._player: Player | None = None

    def returns(self, policy: Policy, number: int) -> list[float]:
        """Of the run's test `number`, whose randomness is its own."""
        self._player = self._player or make_player(policy.spec)
        self._player.spec = policy.spec  # for its normaliser
        seeds = episode_seeds(self._settings.test_episodes, self._seed, "test episodes", number)
        sampled = self._settings.test_actions == "sampled"
        episodes = [Episode(seed, LONGEST_TEST, sampled) for seed in seeds]
        return [float(played.score) for played in self._player.play(policy.theta, episodes)]

    def close(self) -> None:
        if self._player:
            self._player.close()
