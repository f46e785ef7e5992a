"""The turns of A3C's workers, on threads."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from threading import Event, Lock

import numpy as np
import optree

from rlrepro.agents.loop.agent import Carry
from rlrepro.agents.loop.metrics import CycleLog
from rlrepro.agents.loop.state import Clock, TrainState
from rlrepro.system.arrays import Tree, tree_map
from rlrepro.system.compiler import Compiler


def stacked(trees: list[Tree]) -> Tree:
    return tree_map(lambda *rows: np.stack(rows), *trees)


def unstacked(tree: Tree) -> list[Tree]:
    count = len(optree.tree_leaves(tree)[0])
    return [tree_map(itemgetter(row), tree) for row in range(count)]


class Turns:
    def __init__(
        self, work: Callable[..., Tree], receive: Callable[..., Tree], compiler: Compiler
    ) -> None:
        """`work` and `receive` are `A3C`'s."""
        self._work, self._receive = compiler(work) if compiler.whole else work, compiler(receive)
        self._threads = max(compiler.threads, 1)

    def in_order(
        self, carry: Carry, draws: Tree, first: int, limit: int, length: int
    ) -> tuple[Carry, list[CycleLog]]:
        """Strict turns of at most `length` steps, with the bits of one after another.

        A turn reads only the weights that its worker copied after its last one. So all the workers'
        turns can be played at once, as long as their gradients are applied in order.
        """
        (learners, playing), clock = carry
        shared, workers = learners.shared, unstacked((learners.local, playing))
        rows, start = deque(unstacked(draws)[first:]), int(clock.cycles)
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
        return (TrainState(learners._make((shared, local)), playing), clock), logs

    def free_running(
        self, carry: Carry, draws: Tree, first: int, limit: int
    ) -> tuple[Carry, list[CycleLog]]:
        """Each worker has the turns that it would have had, each as soon as it can."""
        (learners, playing), clock = carry
        shared, workers, rows = (
            learners.shared,
            unstacked((learners.local, playing)),
            unstacked(draws),
        )
        start, logs, lock, stop = int(clock.cycles), [], Lock(), Event()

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
        return (TrainState(learners._make((shared, local)), playing), clock), logs
