"""The contract between algorithms and whatever plays their jobs. What they ask can be pickled."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Outcome, Recording, in_order
from rlrepro.neuroevolution.genomes.decoder import CACHE_BYTES, Decoder
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector
from rlrepro.neuroevolution.genomes.models import GenomeSpec

_NOTHING = -1

ROW = np.dtype(
    [
        ("parent", "<i4"),  # its place among the call's genomes; _NOTHING for a vector
        ("index", "<i4"),  # of the mutation, or _NOTHING
        ("scale", "<f8"),
        ("seed", "<u8"),
        ("cutoff", "<i8"),  # or _NOTHING
        ("sample", "?"),
        ("observe", "?"),
    ]
)


class Job(NamedTuple):
    candidate: Candidate
    episode: Episode


@dataclass(frozen=True, eq=False)
class EvaluatorSpec:
    """What holds for a whole run."""

    genome_spec: GenomeSpec
    policy_spec: PolicySpec  # later ones differ from it in the normaliser alone
    recording: Recording
    parents: int = 0  # how many genomes a generation mutates

    def decoder(self, cache_bytes: int = CACHE_BYTES) -> Decoder:
        return Decoder(self.genome_spec, self.parents, cache_bytes)


@dataclass(frozen=True, eq=False)
class Broadcast:
    """The arrays that all jobs of a call share. Nothing in it is ever changed in place.

    So a part need only be sent to a worker when it is not the object that was last sent.
    """

    spec: PolicySpec
    vector: np.ndarray | None = None


# Positions in the list of jobs with their outcomes, a few at a time, in any order.
Arrivals = Generator[tuple[Sequence[int], Sequence[Outcome]], None, None]


class Evaluator(ABC):
    """A subclass says how jobs get played. An outcome may depend on its job and broadcast alone."""

    def __init__(self, spec: EvaluatorSpec) -> None:
        self.spec = spec
        self.decoder = spec.decoder()

    def evaluate(self, jobs: Sequence[Job], broadcast: Broadcast) -> list[Outcome]:
        """Outcomes in job order."""
        return in_order(self.arrivals(jobs, broadcast), len(jobs))

    @abstractmethod
    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        """Play every job once. If an error or an interrupt ends it early, cancel what is left."""

    @abstractmethod
    def close(self) -> None: ...


def encode(jobs: Sequence[Job]) -> tuple[list[Genome], np.ndarray]:
    """The distinct parent genomes, and a `ROW` for each job."""
    places: dict[Genome, int] = {}
    rows = [
        (
            places.setdefault(parent, len(places)) if isinstance(parent, Genome) else _NOTHING,
            *(mutation or (_NOTHING, 0.0)),
            seed,
            _NOTHING if cutoff is None else cutoff,
            sample,
            observe,
        )
        for (parent, mutation), (seed, cutoff, sample, observe) in jobs
    ]
    return list(places), np.array(rows, ROW)


def own_vectors(jobs: Sequence[Job]) -> dict[int, Vector]:
    """By position: the parents that `encode` leaves out."""
    return {k: parent for k, ((parent, _), _) in enumerate(jobs) if isinstance(parent, Vector)}


def decode(parents: Sequence[Genome], rows: np.ndarray, vectors: dict[int, Vector]) -> list[Job]:
    return [
        Job(
            Candidate(
                vectors.get(k) if place == _NOTHING else parents[place],
                None if index == _NOTHING else (index, scale),
            ),
            Episode(seed, None if cutoff == _NOTHING else cutoff, sample, observe),
        )
        for k, (place, index, scale, seed, cutoff, sample, observe) in enumerate(rows.tolist())
    ]
