"""Handing out work: one loop, over this machine's processes or a cluster's (`ray_pool.py`)."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from rlrepro.system import signals
from rlrepro.system.processes import Workers

Facts = dict[str, str]
Shared = Mapping[str, Any]
Answer = tuple[int, Any]  # a request's position, and what the service returned for it
Worker = TypeVar("Worker")


class Service(Protocol):
    """The work. It is pickled, and each worker process gets its own copy."""

    def probe(self) -> Facts:
        """Results of a little fixed work, by name, in which a node must agree with the driver."""

    def start(self, threads: int) -> None:
        """From now on, this many calls may run at once."""

    def call(self, *request: Any, **shared: Any) -> Any:
        """A local worker also calls `close` as it ends, if there is one."""


class Pool(ABC, Generic[Worker]):
    """An error or an interrupt ends its workers, and the next call of `results` starts others."""

    _waiting: deque[int]  # positions of requests
    _idle: deque[Worker]  # once for each free thread

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many requests run at once."""

    def results(self, requests: Sequence[tuple], **shared: Any) -> Generator[Answer, None, None]:
        """Each request's answer, once, in any order. The caller may append more after any answer.

        A `shared` value travels only when it is another object than in the last call, and until
        then the service gets the same object too.
        """
        try:
            self._waiting = deque(range(len(requests)))
            self._idle = deque(self._begin(shared))
            for _ in requests:
                answer = None
                while answer is None:
                    self._hand_out(requests)
                    answer = self._receive()
                self._hand_out(requests)  # so that no worker waits for the caller
                known = len(requests)
                yield answer
                self._waiting.extendleft(range(known, len(requests)))
        except BaseException as error:
            self._abandon(error)
            raise

    @abstractmethod
    def close(self) -> None: ...

    def _hand_out(self, requests: Sequence[tuple]) -> None:
        while self._waiting and self._idle:
            position = self._waiting.popleft()
            self._send(self._idle.popleft(), position, requests[position])

    @abstractmethod
    def _begin(self, shared: Shared) -> Iterable[Worker]:
        """The idle workers."""

    @abstractmethod
    def _send(self, worker: Worker, position: int, request: tuple) -> None: ...

    @abstractmethod
    def _receive(self) -> Answer | None:
        """Waits for news, and notes who is idle again. None is news other than an answer."""

    @abstractmethod
    def _abandon(self, error: BaseException) -> None: ...


class ProcessPool(Pool[int]):
    """`env` is as for `Workers`. After a stop signal, busy workers get `saving_seconds` to end."""

    def __init__(
        self, service: Service, count: int, *, env: str | None, saving_seconds: float = 0
    ) -> None:
        self._arguments, self._env = [(service,)] * count, env
        self._saving_seconds = saving_seconds
        self._workers: Workers | None = None

    @property
    def capacity(self) -> int:
        return len(self._arguments)

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        self._workers = None

    def _begin(self, shared: Shared) -> Iterable[int]:
        if self._workers is None:
            self._workers = Workers(_Host, self._arguments, self._env)
            self._sent: list[dict[str, Any]] = [{} for _ in self._arguments]
        self._shared = shared
        self._running: dict[int, int] = {}  # the request's position, by worker
        self._answered: list[int] = []
        return range(self.capacity)

    def _send(self, worker: int, position: int, request: tuple) -> None:
        assert self._workers
        news = changed(self._shared, self._sent[worker])
        self._sent[worker] |= news
        self._running[worker] = position
        self._workers.submit(worker, "call", request, news)

    def _receive(self) -> Answer:
        assert self._workers
        self._answered = self._answered or self._workers.ready(self._running)
        self._idle.append(worker := self._answered.pop())
        return self._running.pop(worker), self._workers.result(worker)

    def _abandon(self, error: BaseException) -> None:
        try:
            if self._workers and isinstance(error, signals.STOPS):
                self._workers.pass_on_stop(self._saving_seconds)
        finally:
            self.close()


def changed(shared: Shared, sent: Shared) -> dict[str, Any]:
    return {name: x for name, x in shared.items() if name not in sent or sent[name] is not x}


class _Host:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shared: dict[str, Any] = {}
        service.start(1)

    def call(self, request: tuple, news: Shared) -> Any:
        self._shared |= news
        return self._service.call(*request, **self._shared)

    def close(self) -> None:
        if hasattr(self._service, "close"):
            self._service.close()
