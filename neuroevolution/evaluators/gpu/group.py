"""A group of slots on one device, each of which takes a new job as soon as its episode is over."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rlrepro.core.players.contract import Outcome
from rlrepro.core.seeds import generator
from rlrepro.neuroevolution.evaluators.gpu.bank import Bank
from rlrepro.neuroevolution.evaluators.gpu.rollouts import Running, Segment, make_rollouts
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.system.runtime import tf

_NO_CUTOFF = np.iinfo(np.int64).max


class DistinctJob(NamedTuple):
    job: Job
    positions: list[int]  # of all the jobs that have its outcome


class Group:
    """One thread plays it. While that waits for the device, another group's has the cores."""

    def __init__(
        self, spec: EvaluatorSpec, decoder: Decoder, device: str, slots: int, cores: int
    ) -> None:
        assert not spec.recording.trace, "no algorithm asks an evaluator for traces"
        self._device, self._size = device, slots
        with tf.device(device):
            self.bank = Bank(spec, decoder, device, slots)
            self.rollouts = make_rollouts(spec.policy_spec, spec.recording, self.bank, slots, cores)
        has_limit = self.rollouts.env.info.max_episode_steps
        self._cap = None if has_limit else spec.policy_spec.env.episode_cap

    def play(
        self, take: Callable[[int], Sequence[DistinctJob]], broadcast: Broadcast
    ) -> Iterator[list[tuple[DistinctJob, Outcome]]]:
        """What has finished, after every segment. `take(n)` gives up to n more jobs."""
        stats = EpisodeStats(self._size, self._cap)
        while True:
            with tf.device(self._device):
                free = np.flatnonzero(~stats.busy)
                jobs = take(len(free))
                stats.begin(free[: len(jobs)], jobs)
                if not stats.busy.any():
                    return
                self.bank.load(free[: len(jobs)], [j.job.candidate for j in jobs], broadcast)
                running = stats.running()
                segment = self.rollouts.advance(running, broadcast.spec)
                over = stats.add(running, segment)
                slots, cuts = running.slots[over], (~segment.ended[over]).tolist()
                behaviours = list(self.rollouts.behaviours(slots)) if len(slots) else []
            yield list(map(stats.release, slots.tolist(), behaviours, cuts))


class EpisodeStats:
    """Sums run in step order, so that they do not depend on an episode's neighbours."""

    def __init__(self, size: int, cap: int | None) -> None:
        self._cap = cap or _NO_CUTOFF  # for an episode without a cutoff
        self.busy, self._observing = np.zeros((2, size), bool)
        self._scores, self._signs = np.zeros((2, size))
        self._seeds, self._lengths, self._cutoffs = np.zeros((3, size), np.int64)
        self._jobs: dict[int, DistinctJob] = {}
        self._rngs: dict[int, np.random.Generator] = {}
        self._sums: dict[int, np.ndarray] = {}
        self._paths: dict[int, list[np.ndarray]] = {}

    def begin(self, slots: np.ndarray, jobs: Sequence[DistinctJob]) -> None:
        self.busy[slots] = True
        self._scores[slots] = self._signs[slots] = self._lengths[slots] = 0
        for slot, distinct in zip(slots.tolist(), jobs, strict=True):
            self._jobs[slot], episode = distinct, distinct.job.episode
            self._seeds[slot], self._cutoffs[slot] = episode.seed, episode.cutoff or self._cap
            self._observing[slot] = episode.observe
            if episode.sample:
                self._rngs[slot] = generator(episode.seed, "actions")

    def running(self) -> Running:
        slots = np.flatnonzero(self.busy).astype(np.int32)
        rngs = list(map(self._rngs.get, slots.tolist()))
        seeds, lengths, cutoffs = self._seeds[slots], self._lengths[slots], self._cutoffs[slots]
        return Running(slots, seeds, lengths, cutoffs, self._observing[slots], rngs)

    def add(self, running: Running, segment: Segment) -> np.ndarray:
        """Whether each of the running episodes is over."""
        slots = running.slots
        self._lengths[slots] += segment.steps
        self._signs[slots] += np.sign(segment.rewards).sum(axis=0)
        for rewards in segment.rewards:
            self._scores[slots] += rewards
        if segment.observations is not None:
            values = segment.observations.astype(np.float64)
            totals = sum(np.stack([step, step * step], axis=1) for step in values)
            for slot, total in zip(
                slots[running.observing].tolist(), np.asarray(totals), strict=True
            ):
                self._sums[slot] = self._sums.get(slot, 0) + total
        if segment.behaviours is not None:
            for row, slot in enumerate(slots.tolist()):
                path = segment.behaviours[: segment.steps[row], row].copy()
                self._paths.setdefault(slot, []).append(path)
        return segment.ended | (self._lengths[slots] >= running.cutoffs)

    def release(self, slot: int, behaviour: np.ndarray, cut: bool) -> tuple[DistinctJob, Outcome]:
        self.busy[slot] = False
        self._rngs.pop(slot, None)
        path = self._paths.pop(slot, None)
        return self._jobs.pop(slot), Outcome(
            score=float(self._scores[slot]),
            sign_score=float(self._signs[slot]),
            length=int(self._lengths[slot]),
            behaviour=np.concatenate(path) if path else behaviour.copy(),
            cut=cut,
            observation_sums=self._sums.pop(slot, None),
        )
