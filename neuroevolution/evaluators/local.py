"""Evaluators within this process."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

from rlrepro.neuroevolution.evaluators.jobs import (
    Arrivals,
    Broadcast,
    Evaluator,
    EvaluatorSpec,
    Job,
)
from rlrepro.neuroevolution.evaluators.worker import Worker, plan_chunks


class InlineEvaluator(Evaluator):
    """One worker in the calling thread: the plain twin of every other evaluator."""

    def __init__(self, spec: EvaluatorSpec) -> None:
        super().__init__(spec)
        self._worker = Worker(spec, self.decoder)
        self._libraries = ThreadpoolController()

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        # As in worker processes: BLAS sums in another order when it has more threads.
        with self._libraries.limit(limits=1, user_api="blas"):
            for chunk in plan_chunks(jobs, broadcast.spec, cores=1):
                yield from self._worker.arrivals(jobs, chunk, broadcast)

    def close(self) -> None:
        self._worker.close()


class ThreadEvaluator(Evaluator):
    """For players that release the GIL. The threads share one cache of decoded parents."""

    def __init__(self, spec: EvaluatorSpec, cores: int) -> None:
        super().__init__(spec)
        self._cores = cores
        self._worker: Worker | None = None

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        if self._worker is None:
            self._threads = ThreadPoolExecutor(self._cores, thread_name_prefix="evaluator")
            self._worker = Worker(self.spec, self.decoder, self._cores)
        worker, waiting = self._worker, iter(plan_chunks(jobs, broadcast.spec, self._cores))
        news: SimpleQueue[Any] = SimpleQueue()  # arrivals, and the future of each finished chunk
        running = 0

        def play(chunk: list[int]) -> None:
            for arrival in worker.arrivals(jobs, chunk, broadcast):
                news.put(arrival)

        try:
            while True:
                # A chunk in reserve for each core keeps it busy while outcomes are measured.
                for chunk in islice(waiting, 2 * self._cores - running):
                    self._threads.submit(play, chunk).add_done_callback(news.put)
                    running += 1
                if not running:
                    return
                while not isinstance(item := news.get(), Future):
                    yield item
                item.result()
                running -= 1
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.cancel()
            self._threads.shutdown(cancel_futures=True)
            worker.close()
