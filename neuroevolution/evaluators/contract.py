"""The contract between algorithms and whatever plays their jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.genomes.decoder import Decoder

# Positions in the list of jobs with their outcomes, a chunk at a time, in any order.
Arrivals = Generator[tuple[Sequence[int], Sequence[Outcome]], None, None]


class Evaluator(ABC):
    """A subclass says how jobs get played. An outcome may depend on its job and broadcast alone."""

    def __init__(self, task: EvaluatorSpec) -> None:
        self.task = task
        self.decoder = Decoder(task)

    def evaluate(
        self,
        jobs: Sequence[Job],
        broadcast: Broadcast,
        *,
        progress: Callable[[int, int], None] | None = None,
        digest: Callable[[Outcome], Any] | None = None,
    ) -> list[Any]:
        """Outcomes in job order. Both callbacks run in the calling thread.

        `progress` hears the episodes and steps so far. `digest` replaces each outcome as it
        arrives, so that a population's trajectories are never all in memory.
        """
        results: list[Any] = [None] * len(jobs)
        episodes = steps = 0
        with closing(self.arrivals(jobs, broadcast)) as arrivals:
            for positions, outcomes in arrivals:
                for position, outcome in zip(positions, outcomes, strict=True):
                    results[position] = digest(outcome) if digest else outcome
                    steps += outcome.length
                episodes += len(outcomes)
                if progress:
                    progress(episodes, steps)
        return results

    @abstractmethod
    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        """Play every job once. If an error or an interrupt ends it early, cancel what is left."""

    @abstractmethod
    def close(self) -> None: ...
