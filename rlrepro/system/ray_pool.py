"""Workers on every fit node of a Ray cluster, whose nodes may come and go."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import ceil, inf
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from rlrepro.errors import MachineError
from rlrepro.system import pool, ray_node
from rlrepro.system.ray_connection import connection, first_sentence

ATTEMPTS = 4  # at a request whose worker keeps dying, and at starting a node's worker
_SURVEY_SECONDS = 1.0
_NOTICE_SECONDS = 60  # without any worker, before the user hears of it
_PATIENCE_SECONDS = 900  # long enough for a lost cloud machine to be replaced

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Node:
    id: str
    name: str
    shares: list[int]  # the threads of each process that it has room for
    workers: dict[int, "_Worker"] = field(default_factory=dict)  # by share
    admitted: bool = False
    refusal: str | None = None
    failed_starts: int = 0


@dataclass(eq=False)
class _Worker:
    node: _Node
    share: int
    actor: Any
    ready: bool = False
    running: set[int] = field(default_factory=set)  # positions of requests

    @property
    def threads(self) -> int:
        return self.node.shares[self.share]

    @property
    def dismissed(self) -> bool:
        return self.node.workers.get(self.share) is not self


class RayPool(pool.Pool[_Worker]):
    """Each worker is a process that serves up to `threads` requests at once, on `cores` each.

    A node's first worker is examined, and meanwhile builds the ops and draws the noise table for
    the others. At most `most_workers` are started.
    """

    def __init__(
        self,
        address: str,
        service: pool.Service,
        *,
        env: str | None,
        threads: int = 1,
        cores: int = 1,
        most_workers: float = inf,
    ) -> None:
        self._address, self._threads, self._cores = address, threads, cores
        self._most_workers = most_workers
        self._nodes: dict[str, _Node] = {}
        self._answers: SimpleQueue[tuple[_Worker, int | None, Future]] = SimpleQueue()
        self._idle, self._waiting = deque(), deque()
        self._sent: dict[str, Any] = {}
        self._references: dict[str, Any] = {}  # to what has been sent, in the object store
        self._losses: Counter[int] = Counter()
        self._next_survey = 0.0
        with ExitStack() as stack:
            self.ray = stack.enter_context(connection(address))
            stack.callback(self._abandon)
            self._actor_type = self.ray.remote(ray_node.ServiceActor)
            self._service = self.ray.put(ray_node.packed(service, env))
            self._survey()
            self._facts = ray_node.facts(service)
            self._cleanup = stack.pop_all()

    @property
    def capacity(self) -> int:
        """How many requests will run at once, when every node has started."""
        return max(1, sum(sum(node.shares) for node in self._usable_nodes()))

    def close(self) -> None:
        self._references.clear()
        self._shared: list[Any] = []
        self._cleanup.close()

    def _begin(self, shared: pool.Shared) -> Iterable[_Worker]:
        self._losses, self._served, self._noticed = Counter(), monotonic(), False
        news = pool.changed(shared, self._sent)
        self._sent |= news
        self._references |= {name: self.ray.put(value) for name, value in news.items()}
        # In a list, or Ray would fetch it for every request.
        self._shared = [self.ray.put(self._references)]
        # Neighbouring requests go to one process, where they can share their preparation.
        return [w for w in self._workers() if w.ready for _ in range(w.threads)]

    def _send(self, worker: _Worker, position: int, request: tuple) -> None:
        worker.running.add(position)
        self._await(worker, position, worker.actor.call.remote(self._shared, *request))

    def _receive(self) -> pool.Answer | None:
        if monotonic() >= self._next_survey:
            self._survey()
            return None  # a node that has gone leaves work to hand out
        if any(worker.ready for worker in self._workers()):
            self._served = monotonic()
        else:
            self._bear_with_no_worker(monotonic() - self._served)
        try:
            worker, position, future = self._answers.get(timeout=_SURVEY_SECONDS)
        except Empty:
            return None
        if worker.dismissed:
            return None
        if lost := future.exception():
            self._lose(worker, lost)
            return None
        error, value = future.result()
        if position is None:
            self._welcome(worker, error, value)
            return None
        if error:
            raise error
        worker.running.remove(position)
        self._idle.append(worker)
        return position, value

    def _abandon(self, error: BaseException | None = None) -> None:
        for worker in self._workers():
            self._dismiss(worker)

    def _await(self, worker: _Worker, position: int | None, reference: Any) -> None:
        reference.future().add_done_callback(lambda f: self._answers.put((worker, position, f)))

    def _survey(self) -> None:
        """Forgets the nodes that have gone, and starts workers wherever there is room."""
        alive = {record["NodeID"]: record for record in self.ray.nodes() if record["Alive"]}
        for gone in self._nodes.keys() - alive.keys():
            node = self._nodes.pop(gone)
            for worker in list(node.workers.values()):
                self._dismiss(worker)
            if node.admitted:
                _log.warning("node %s has left the cluster", node.name)
        for node_id in sorted(alive.keys() - self._nodes.keys()):
            record = alive[node_id]
            name = f"{record['NodeManagerHostname']} ({record['NodeName']}, id {node_id[:8]})"
            slots = int(record["Resources"].get("CPU", 0)) // self._cores
            self._nodes[node_id] = _Node(node_id, name, even_shares(slots, self._threads))
        vacancies = [
            (share, node)
            for node in self._usable_nodes()
            for share in range(len(node.shares) if node.admitted else 1)
            if share not in node.workers
        ]
        room = min(self._most_workers - len(self._workers()), len(vacancies))
        for share, node in sorted(vacancies, key=lambda vacancy: vacancy[0])[: int(room)]:
            self._start(node, share)
        self._next_survey = monotonic() + _SURVEY_SECONDS

    def _start(self, node: _Node, share: int) -> None:
        threads = node.shares[share]
        pinned = self.ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.id, False)
        actor = self._actor_type.options(
            num_cpus=threads * self._cores, max_concurrency=threads, scheduling_strategy=pinned
        ).remote()
        worker = node.workers[share] = _Worker(node, share, actor)
        prepared = actor.prepare.remote(self._service, os.getcwd(), threads, not node.admitted)
        self._await(worker, None, prepared)

    def _welcome(self, worker: _Worker, error: Exception | None, facts: Any) -> None:
        node = worker.node
        if problem := error or (facts and ray_node.first_difference(facts, self._facts)):
            self._refuse(node, str(problem))
            return
        if not node.admitted:
            self._next_survey = 0.0
        node.admitted, node.failed_starts, worker.ready = True, 0, True
        self._idle.extend([worker] * worker.threads)

    def _lose(self, worker: _Worker, error: BaseException) -> None:
        node, cause = worker.node, _cause(error)
        self._losses.update(worker.running)
        if any(self._losses[position] >= ATTEMPTS for position in worker.running):
            raise MachineError(
                f"the same work was lost with its worker {ATTEMPTS} times, last on node "
                f"{node.name} ({cause}); check the environment, and the nodes' free memory"
            )
        self._dismiss(worker)
        if worker.ready:
            _log.warning("lost a worker on node %s; its work is being repeated", node.name)
            return
        node.failed_starts += 1
        if node.failed_starts >= ATTEMPTS:
            self._refuse(node, f"no worker starts there ({cause})")

    def _refuse(self, node: _Node, reason: str) -> None:
        node.refusal = f"node {node.name} is refused: {reason}"
        for worker in list(node.workers.values()):
            self._dismiss(worker)
        if self._usable_nodes():
            _log.warning(node.refusal)
        else:
            raise MachineError(
                f"--ray {self._address}: {node.refusal}, and no other node is left; "
                "give the nodes the driver's installation and kind of CPU"
            )

    def _bear_with_no_worker(self, seconds: float) -> None:
        # Ray's workers run at a low priority, so a node that is busy starves them.
        need = (
            f"each needs {self._cores} free CPU{'s' * (self._cores > 1)}, "
            "on a node that other programs do not keep busy"
        )
        if seconds > _PATIENCE_SECONDS:
            raise MachineError(
                f"--ray {self._address}: no worker started in {_PATIENCE_SECONDS // 60} minutes "
                f"({need}); see `ray status`, add a node, and go on with `rlrepro resume`"
            )
        overdue = seconds > _NOTICE_SECONDS or not self._usable_nodes()
        if overdue and not self._noticed:
            self._noticed = True
            _log.warning("--ray %s: still waiting for a worker; %s", self._address, need)

    def _dismiss(self, worker: _Worker) -> None:
        del worker.node.workers[worker.share]
        self._idle = deque(other for other in self._idle if other is not worker)
        self._waiting.extendleft(sorted(worker.running, reverse=True))
        self.ray.kill(worker.actor)

    def _workers(self) -> list[_Worker]:
        return [worker for node in self._nodes.values() for worker in node.workers.values()]

    def _usable_nodes(self) -> list[_Node]:
        return [node for node in self._nodes.values() if node.shares and not node.refusal]


def even_shares(total: int, most: int) -> list[int]:
    """The fewest parts of at most `most` each, as equal as can be."""
    parts = ceil(total / most)
    return [(total + part) // parts for part in range(parts)]


def _cause(error: BaseException) -> str:
    """Ray ends its message with the traceback of an actor that could not be made."""
    text = str(error).strip()
    return text.splitlines()[-1] if "Traceback" in text else first_sentence(error)
