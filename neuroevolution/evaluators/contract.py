"""The contract between algorithms and whatever plays their jobs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence

from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job

# Positions in the list of jobs with their outcomes, a few at a time, in any order.
Arrivals = Generator[tuple[Sequence[int], Sequence[Outcome]], None, None]


class Evaluator(ABC):
    """A subclass says how jobs get played. An outcome may depend on its job and broadcast alone."""

    def __init__(self, spec: EvaluatorSpec) -> None:
        self.spec = spec
        self.decoder = spec.decoder()

    def evaluate(self, jobs: Sequence[Job], broadcast: Broadcast) -> list[Outcome]:
        """Outcomes in job order."""
        found: dict[int, Outcome] = {}
        for positions, outcomes in self.arrivals(jobs, broadcast):
            found.update(zip(positions, outcomes, strict=True))
        return [found[position] for position in range(len(jobs))]

    @abstractmethod
    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        """Play every job once. If an error or an interrupt ends it early, cancel what is left."""

    @abstractmethod
    def close(self) -> None: ...
