"""A group of slots on one device, each of which takes a new job as soon as its episode is over."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlrepro.core.players.contract import Outcome
from rlrepro.core.seeds import generator
from rlrepro.neuroevolution.evaluators.gpu.bank import Bank
from rlrepro.neuroevolution.evaluators.gpu.environments import Played, Turn, make_world
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.system.runtime import tf

_NO_CUTOFF = np.iinfo(np.int64).max

Ticket = tuple[Job, list[int]]  # a job, and the positions of all that have its outcome


class Group:
    """One thread plays it. While that waits for the device, another group's has the cores."""

    def __init__(
        self, task: EvaluatorSpec, decoder: Decoder, device: str, slots: int, cores: int
    ) -> None:
        assert not task.recording.trace, "no algorithm asks an evaluator for traces"
        self._device, self._size = device, slots
        with tf.device(device):
            self.bank = Bank(task, decoder, device, slots)
            self.world = make_world(task.spec, task.recording, self.bank, slots, cores)

    def play(
        self, take: Callable[[int], Sequence[Ticket]], broadcast: Broadcast
    ) -> Iterator[list[tuple[Ticket, Outcome]]]:
        """What has finished, after every turn. `take(n)` gives up to n more jobs."""
        board = _Scoreboard(self._size)
        while True:
            with tf.device(self._device):
                free = np.flatnonzero(~board.busy)
                tickets = take(len(free))
                board.seat(free[: len(tickets)], tickets)
                if not board.busy.any():
                    return
                self.bank.load(free[: len(tickets)], [t[0].candidate for t in tickets], broadcast)
                turn = board.turn()
                played = self.world.advance(turn, broadcast.spec)
                over = board.add(turn, played)
                slots, cuts = turn.slots[over], (~played.ended[over]).tolist()
                behaviours = list(self.world.behaviours(slots)) if len(slots) else []
            yield list(map(board.release, slots.tolist(), behaviours, cuts))


class _Scoreboard:
    """Sums run in step order, so that they do not depend on an episode's neighbours."""

    def __init__(self, size: int) -> None:
        self.busy, self._observing = np.zeros((2, size), bool)
        self._scores, self._signs = np.zeros((2, size))
        self._seeds, self._lengths, self._cutoffs = np.zeros((3, size), np.int64)
        self._tickets: dict[int, Ticket] = {}
        self._rngs: dict[int, np.random.Generator] = {}
        self._sums: dict[int, np.ndarray] = {}
        self._paths: dict[int, list[np.ndarray]] = {}

    def seat(self, slots: np.ndarray, tickets: Sequence[Ticket]) -> None:
        self.busy[slots] = True
        self._scores[slots] = self._signs[slots] = self._lengths[slots] = 0
        for slot, ticket in zip(slots.tolist(), tickets, strict=True):
            self._tickets[slot], episode = ticket, ticket[0].episode
            self._seeds[slot], self._cutoffs[slot] = episode.seed, episode.cutoff or _NO_CUTOFF
            self._observing[slot] = episode.observe
            if episode.sample:
                self._rngs[slot] = generator(episode.seed, "actions")

    def turn(self) -> Turn:
        slots = np.flatnonzero(self.busy).astype(np.int32)
        lengths = self._lengths[slots]
        rngs = list(map(self._rngs.get, slots.tolist()))
        left = self._cutoffs[slots] - lengths
        return Turn(slots, self._seeds[slots], lengths == 0, left, self._observing[slots], rngs)

    def add(self, turn: Turn, played: Played) -> np.ndarray:
        """Whether each of the turn's episodes is over."""
        slots = turn.slots
        self._lengths[slots] += played.steps
        self._signs[slots] += np.sign(played.rewards).sum(axis=0)
        for rewards in played.rewards:
            self._scores[slots] += rewards
        if played.observations is not None:
            values = played.observations.astype(np.float64)
            totals = sum(np.stack([step, step * step], axis=1) for step in values)
            for slot, total in zip(slots[turn.observing].tolist(), np.asarray(totals), strict=True):
                self._sums[slot] = self._sums.get(slot, 0) + total
        if played.behaviours is not None:
            for row, slot in enumerate(slots.tolist()):
                path = played.behaviours[: played.steps[row], row].copy()
                self._paths.setdefault(slot, []).append(path)
        return played.ended | (played.steps >= turn.steps_left)

    def release(self, slot: int, behaviour: np.ndarray, cut: bool) -> tuple[Ticket, Outcome]:
        self.busy[slot] = False
        self._rngs.pop(slot, None)
        path = self._paths.pop(slot, None)
        return self._tickets.pop(slot), Outcome(
            score=float(self._scores[slot]),
            sign_score=float(self._signs[slot]),
            length=int(self._lengths[slot]),
            behaviour=np.concatenate(path) if path else behaviour.copy(),
            cut=cut,
            observation_sums=self._sums.pop(slot, None),
        )
