"""How jobs are cut into chunks, and how a chunk is played."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby, islice
from queue import SimpleQueue

import numpy as np

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Player
from rlrepro.core.players.select import make_player, player_type
from rlrepro.neuroevolution.evaluators.jobs import Arrivals, Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.neuroevolution.genomes.genome import Candidate

_LARGEST_CHUNK = 16  # Gymnasium episodes; enough to hide a message's cost behind the shortest


class Worker:
    """One process's share of the work: it decodes and plays chunks, in up to `threads` at once."""

    def __init__(self, spec: EvaluatorSpec, decoder: Decoder, threads: int = 1) -> None:
        self._decoder = decoder
        self._players = [make_player(spec.policy_spec, spec.recording) for _ in range(threads)]
        self._idle: SimpleQueue[tuple[Player, np.ndarray]] = SimpleQueue()
        for player in self._players:
            room = np.empty((player.width(spec.policy_spec), decoder.num_params), np.float32)
            self._idle.put((player, room))

    def arrivals(self, jobs: Sequence[Job], chunk: Sequence[int], broadcast: Broadcast) -> Arrivals:
        """Plays the jobs at the positions `chunk`, as many candidates at once as the player can."""
        player, room = self._idle.get()
        try:
            player.spec = broadcast.spec
            runs = ((key, list(run)) for key, run in groupby(chunk, lambda k: jobs[k].candidate))
            while block := list(islice(runs, len(room))):
                places, thetas = [], []
                for (candidate, run), row in zip(block, room, strict=False):
                    places += run
                    thetas += [self._decoder.weights(candidate, broadcast.vector, row)] * len(run)
                for ended, outcomes in player.play_each(thetas, [jobs[k].episode for k in places]):
                    yield [places[k] for k in ended], outcomes
        finally:
            self._idle.put((player, room))

    def cancel(self) -> None:
        """From another thread: end what is being played promptly. Only `close` may follow."""
        for player in self._players:
            player.cancel()

    def close(self) -> None:
        for player in self._players:
            player.close()


def plan_chunks(jobs: Sequence[Job], spec: PolicySpec, cores: int) -> list[list[int]]:
    """Positions of jobs, to be handed out in order, a list at a time, to whichever core is free.

    Outcomes do not depend on the plan. Siblings are adjacent, so that their parent is decoded once.
    """
    families: dict[Hashable, list[int]] = defaultdict(list)
    for position, job in enumerate(jobs):
        families[job.candidate.parent].append(position)
    order = [position for family in families.values() for position in family]
    player = player_type(spec)
    if jobs and player.start(jobs[0].episode) is not None:
        # A candidate's episodes share their steps, so they part only to fill idle cores.
        parts = max(cores // len({job.candidate for job in jobs}), 1)
        chunks: dict[tuple[Candidate, int], list[int]] = defaultdict(list)
        for position in order:
            candidate, episode = jobs[position]
            chunks[candidate, hash(player.start(episode)) % parts].append(position)
        return list(chunks.values())
    if (width := player.width(spec)) > 1:
        return [order[start : start + width] for start in range(0, len(order), width)]
    return _shrinking(order, cores)


def _shrinking(order: list[int], cores: int) -> list[list[int]]:
    """The last chunks hold one episode each, so that all cores finish together."""
    chunks, start = [], 0
    while start < len(order):
        size = min(max((len(order) - start) // (4 * cores), 1), _LARGEST_CHUNK)
        chunks.append(order[start : start + size])
        start += size
    return chunks
