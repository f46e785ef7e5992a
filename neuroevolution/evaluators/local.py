"""Evaluators for the cores of this machine."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from queue import SimpleQueue

from threadpoolctl import ThreadpoolController

from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators.contract import Arrivals, Evaluator
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.worker import Worker, plan_chunks
from rlrepro.neuroevolution.genomes.decoder import CACHE_BYTES, Decoder
from rlrepro.system.processes import Workers


class InlineEvaluator(Evaluator):
    """One worker in the calling thread: the plain twin of every other evaluator."""

    def __init__(self, task: EvaluatorSpec) -> None:
        super().__init__(task)
        self._worker = Worker(task, self.decoder)
        self._libraries = ThreadpoolController()

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        # As in worker processes: BLAS sums in another order when it has more threads.
        with self._libraries.limit(limits=1, user_api="blas"):
            for chunk in plan_chunks(jobs, broadcast.spec, cores=1):
                yield chunk, self._worker.play([jobs[position] for position in chunk], broadcast)

    def close(self) -> None:
        self._worker.close()


class ThreadEvaluator(Evaluator):
    """For players that release the GIL. The threads share one cache of decoded parents."""

    _workers: list[Worker]

    def __init__(self, task: EvaluatorSpec, cores: int) -> None:
        super().__init__(task)
        self._cores = cores
        self._start()

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        if not self._workers:
            self._start()
        waiting = iter(plan_chunks(jobs, broadcast.spec, self._cores))
        running: dict[Future[list[Outcome]], list[int]] = {}
        try:
            while True:
                # A chunk in reserve for each core keeps it busy while outcomes are digested.
                for chunk in islice(waiting, 2 * self._cores - len(running)):
                    its_jobs = [jobs[position] for position in chunk]
                    running[self._threads.submit(self._play, its_jobs, broadcast)] = chunk
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        workers, self._workers = self._workers, []
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.cancel()
        self._threads.shutdown()
        for worker in workers:
            worker.close()

    def _start(self) -> None:
        self._threads = ThreadPoolExecutor(self._cores, thread_name_prefix="evaluator")
        self._workers = [Worker(self.task, self.decoder) for _ in range(self._cores)]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def _play(self, jobs: list[Job], broadcast: Broadcast) -> list[Outcome]:
        worker = self._idle.get()
        try:
            return worker.play(jobs, broadcast)
        finally:
            self._idle.put(worker)


class ProcessEvaluator(Evaluator):
    """For environments written in Python, which hold the GIL."""

    def __init__(self, task: EvaluatorSpec, cores: int) -> None:
        super().__init__(task)
        self._cores = cores
        self._workers: Workers | None = None

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        arguments = [(self.task, CACHE_BYTES // self._cores)] * self._cores
        workers = self._workers or Workers(RemoteWorker, arguments, env=self.task.spec.env.id)
        self._workers = workers
        waiting = iter(plan_chunks(jobs, broadcast.spec, self._cores))
        running: dict[int, list[int]] = {}

        def hand_out(index: int, news: Broadcast | None = None) -> None:
            if chunk := next(waiting, None):
                workers.submit(index, "play", [jobs[position] for position in chunk], news)
                running[index] = chunk

        try:
            for index in range(self._cores):
                hand_out(index, broadcast)
            while running:
                for index in workers.ready(running):
                    chunk, outcomes = running.pop(index), workers.result(index)
                    hand_out(index)
                    yield chunk, outcomes
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._workers:
            self._workers.close()
        self._workers = None


class RemoteWorker:
    """A worker in another process, which remembers the last broadcast that it was sent."""

    def __init__(self, task: EvaluatorSpec, cache_bytes: int) -> None:
        self._worker = Worker(task, Decoder(task, cache_bytes))
        self._broadcast = Broadcast(task.spec)

    def play(self, jobs: Sequence[Job], broadcast: Broadcast | None = None) -> list[Outcome]:
        self._broadcast = broadcast or self._broadcast
        return self._worker.play(jobs, self._broadcast)

    def close(self) -> None:
        self._worker.close()
