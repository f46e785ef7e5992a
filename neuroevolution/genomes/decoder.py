"""From candidates to weights, at a cost that does not grow with a genome's length."""

from threading import Lock

import numpy as np

from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector
from rlrepro.neuroevolution.genomes.models import GenomeSpec, decode, mutate

CACHE_BYTES = 700_000_000  # two generations of the paper's 20 parents, at 16 MB each


class Decoder:
    """Keeps this generation's parents, and the last one's, from which they are one step away.

    Threads may share one. It gives the same bits as `models.decode`.
    """

    def __init__(self, spec: GenomeSpec, parents: int, cache_bytes: int = CACHE_BYTES) -> None:
        self._genome_spec = spec
        self.num_params = spec.architecture.num_params
        self._capacity = max(1, min(2 * parents, cache_bytes // (4 * self.num_params)))
        self._parents: dict[Genome, np.ndarray] = {}  # the least recently mutated first
        self._lock = Lock()

    def weights(
        self, candidate: Candidate, vector: np.ndarray | None = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        parent, mutation = candidate
        if parent is None:
            assert vector is not None
            base = vector
        elif mutation or isinstance(parent, Vector):
            base = self.parent(parent)
        else:
            base = self._derive(parent)
        if out is None:
            out = np.empty_like(base)
        return mutate(base, [mutation] if mutation else [], out)

    def parent(self, genome: Genome | Vector) -> np.ndarray:
        """Its weights, which are kept for its offspring and must not be changed."""
        if isinstance(genome, Vector):
            return genome.theta
        with self._lock:
            theta = self._derive(genome)
            self._parents.pop(genome, None)
            self._parents[genome] = theta
            if len(self._parents) > self._capacity:
                del self._parents[next(iter(self._parents))]
            return theta

    def _derive(self, genome: Genome) -> np.ndarray:
        if (theta := self._parents.get(genome)) is not None:
            return theta
        kin = [pair for pair in list(self._parents.items()) if genome.descends_from(pair[0])]
        if not kin:
            return decode(self._genome_spec, genome)
        ancestor, theta = max(kin, key=lambda pair: len(pair[0].mutations))
        return mutate(theta, genome.mutations[len(ancestor.mutations) :], np.empty_like(theta))
