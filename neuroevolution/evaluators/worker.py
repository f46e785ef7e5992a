"""One core's share of an evaluation: how jobs are cut into chunks, and how a chunk is played."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.core.players.compiled_loop import block_width
from rlrepro.core.players.contract import Outcome
from rlrepro.core.players.select import make_player
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.gym_tf.spec import noop_count
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate, EvaluatorSpec, Job
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.neuroevolution.genomes.genome import Genome

_LARGEST_CHUNK = 16  # Gymnasium episodes; enough to hide a message's cost behind the shortest


class Worker:
    """Decodes and plays chunks of jobs on one core: in a thread, a process or a cluster."""

    def __init__(self, task: EvaluatorSpec, decoder: Decoder | None = None) -> None:
        self._decoder = decoder or Decoder(task)
        player = make_player(task.spec, task.recording)
        assert isinstance(player, AtariPlayer | CompiledPlayer | StepwisePlayer)
        self._player = player
        self._theta = np.empty(self._decoder.num_params, np.float32)

    def play(self, jobs: Sequence[Job], broadcast: Broadcast) -> list[Outcome]:
        player = self._player
        player.spec = broadcast.spec
        if isinstance(player, CompiledPlayer):
            thetas = np.empty((len(jobs), len(self._theta)), np.float32)
            for job, row in zip(jobs, thetas, strict=True):
                self._decoder.weights(job.candidate, broadcast.vector, row)
            return player.play_each(thetas, [job.episode for job in jobs])
        outcomes = []
        for candidate, its_jobs in groupby(jobs, attrgetter("candidate")):
            theta = self._decoder.weights(candidate, broadcast.vector, self._theta)
            outcomes += player.play(theta, [job.episode for job in its_jobs])
        return outcomes

    def cancel(self) -> None:
        """From another thread: end a running `play` promptly. Only `close` may follow."""
        if isinstance(self._player, AtariPlayer | CompiledPlayer):
            self._player.cancel()

    def close(self) -> None:
        self._player.close()


def plan_chunks(jobs: Sequence[Job], spec: PolicySpec, cores: int) -> list[list[int]]:
    """Positions of jobs, to be handed out in order, a list at a time, to whichever core is free.

    Outcomes do not depend on the plan. Siblings are adjacent, so that their parent is decoded once.
    """
    families: dict[Genome | None, list[int]] = defaultdict(list)
    for position, job in enumerate(jobs):
        families[job.candidate.parent].append(position)
    order = [position for family in families.values() for position in family]
    if AtariPlayer.supports(spec):
        return _by_candidate(jobs, order, cores)
    if CompiledPlayer.supports(spec):
        width = block_width(spec.architecture)
        return [order[start : start + width] for start in range(0, len(order), width)]
    return _shrinking(order, cores)


def _by_candidate(jobs: Sequence[Job], order: list[int], cores: int) -> list[list[int]]:
    """A candidate's Atari episodes share their steps, so they part only to fill idle cores."""
    groups: dict[Candidate, list[int]] = defaultdict(list)
    for position in order:
        groups[jobs[position].candidate].append(position)
    parts = cores // max(len(groups), 1)
    if parts < 2:
        return list(groups.values())
    chunks: dict[tuple[Candidate, int], list[int]] = defaultdict(list)
    for position in order:
        candidate, episode = jobs[position]
        chunks[candidate, noop_count(episode.seed) % parts].append(position)
    return list(chunks.values())


def _shrinking(order: list[int], cores: int) -> list[list[int]]:
    """The last chunks hold one episode each, so that all cores finish together."""
    chunks, start = [], 0
    while start < len(order):
        size = min(max((len(order) - start) // (4 * cores), 1), _LARGEST_CHUNK)
        chunks.append(order[start : start + size])
        start += size
    return chunks
