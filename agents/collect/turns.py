"""The turns of A3C's workers: one after another, or on threads."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from threading import Event, Lock
from typing import NamedTuple

import numpy as np
import optree

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.environments import TrainingEnv
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.parts.state import Carry, Clock, TrainState
from rlrepro.system.arrays import Array, Tree, tree_map

# (carry, draws, first, limit): the cycles from row `first` of `draws`, to the last or until `limit`
# steps in all.
Iterate = Callable[[Carry, Tree, int, int], tuple[Carry, list[CycleLog]]]


class Learners(NamedTuple):
    """Weights and slots. None marks what the other holds."""

    shared: Tree
    local: Tree  # a row for each worker


def stacked(trees: list[Tree]) -> Tree:
    return tree_map(lambda *rows: np.stack(rows), *trees)


def unstacked(tree: Tree) -> list[Tree]:
    count = len(optree.tree_leaves(tree)[0])
    return [tree_map(itemgetter(row), tree) for row in range(count)]


class Turns:
    def __init__(
        self,
        work: Callable[..., Tree],
        receive: Callable[..., Tree],
        env: TrainingEnv,
        compiler: Backend,
    ) -> None:
        """`work` and `receive` are `A3C`'s."""
        self._env, self._threads = env, compiler.turn_threads
        self._work_in_cycle, self._receive_in_cycle = work, compiler.part(receive)
        self._work, self._receive = compiler(work) if compiler.whole else work, compiler(receive)

    def schedule(self, one_after_another: Iterate) -> Iterate:
        """How an iteration's turns are taken."""
        if not self._env.settings.repeatable:
            return self._free_running
        return self._overlapping if self._threads else one_after_another

    def take(self, worker: Array, state: TrainState, steps: Array, draws: Tree) -> Tree:
        """One worker's turn, as a cycle."""
        xp, shared = self._env.xp, state.learner.shared
        workers = state.learner.local, state.collector
        local, playing = tree_map(lambda x: xp.take(x, worker), workers)
        theta = shared.theta if local.theta is None else local.theta
        playing, message, episodes = self._work_in_cycle(theta, playing, draws, worker)
        shared, local, tallies = self._receive_in_cycle(shared, local.slots, message, steps)
        local, playing = tree_map(lambda x, row: xp.put(x, worker, row), workers, (local, playing))
        return TrainState(Learners(shared, local), playing), CycleLog(episodes, tallies)

    def _overlapping(
        self, carry: Carry, draws: Tree, first: int, limit: int
    ) -> tuple[Carry, list[CycleLog]]:
        """Strict turns, with the bits of one after another.

        A turn reads only the weights that its worker copied after its last one. So all the workers'
        turns can be played at once, as long as their gradients are applied in order.
        """
        (learners, playing), clock = carry
        shared, workers = learners.shared, unstacked((learners.local, playing))
        rows, start, length = deque(unstacked(draws)[first:]), int(clock.cycles), self._env.length
        under_way: deque[Callable[[], Tree]] = deque()
        logs: list[CycleLog] = []
        with ThreadPoolExecutor(self._threads) as threads:
            while (rows or under_way) and clock.steps < limit:
                # A turn moves its environment for good, so it starts only if it will be applied.
                ahead = len(under_way)
                if rows and ahead < len(workers) and clock.steps + ahead * length < limit:
                    index = (start + len(logs) + ahead) % len(workers)
                    local, playing = workers[index]
                    turn = partial(self._work, local.theta, playing, rows.popleft(), index)
                    under_way.append(threads.submit(turn).result if self._threads > 1 else turn)
                    continue
                index = (start + len(logs)) % len(workers)
                playing, message, episodes = under_way.popleft()()
                slots = workers[index][0].slots
                shared, local, tallies = self._receive(shared, slots, message, clock.steps)
                workers[index] = local, playing
                clock = Clock(clock.cycles + 1, clock.steps + (episodes.length > 0).sum())
                logs.append(CycleLog(episodes, tallies))
        local, playing = stacked(workers)
        return (TrainState(Learners(shared, local), playing), clock), logs

    def _free_running(
        self, carry: Carry, draws: Tree, first: int, limit: int
    ) -> tuple[Carry, list[CycleLog]]:
        """Each worker has the turns that it would have had, each as soon as it can."""
        (learners, playing), clock = carry
        shared, workers = learners.shared, unstacked((learners.local, playing))
        rows, start = unstacked(draws), int(clock.cycles)
        logs, lock, stop = [], Lock(), Event()

        def run(index: int) -> Tree:
            nonlocal shared, clock
            local, playing = workers[index]
            try:
                for row in rows[first + (index - start) % len(workers) :: len(workers)]:
                    if stop.is_set() or clock.steps >= limit:
                        break
                    playing, message, episodes = self._work(shared.theta, playing, row, index)
                    with lock:
                        shared, local, tallies = self._receive(
                            shared, local.slots, message, clock.steps
                        )
                        clock = Clock(clock.cycles + 1, clock.steps + (episodes.length > 0).sum())
                        logs.append(CycleLog(episodes, tallies))
            except BaseException:
                stop.set()
                raise
            return local, playing

        with ThreadPoolExecutor(len(workers)) as threads:
            try:
                local, playing = stacked(list(threads.map(run, range(len(workers)))))
            finally:
                stop.set()  # after an interrupt
        return (TrainState(Learners(shared, local), playing), clock), logs
