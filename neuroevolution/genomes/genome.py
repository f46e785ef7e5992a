"""Weights as a chain of noise indices (Such et al. 2017, section 3.1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from rlrepro.errors import InputError
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH

Mutation = tuple[int, float]  # adds scale * ε(index)

_BARE_INDEX_SCALE = 0.005  # what upstream's older files leave unsaid


@dataclass(frozen=True)
class Genome:
    """`base` is the index of the start values; `models.decode` gives the weights."""

    base: int
    mutations: tuple[Mutation, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, because a long chain is looked up once for each of its offspring."""
        return hash((self.base, self.mutations))

    def mutated(self, mutation: Mutation) -> "Genome":
        return Genome(self.base, (*self.mutations, mutation))

    def descends_from(self, other: "Genome") -> bool:
        if self.base != other.base:
            return False
        # Cousins differ at the end, so looking there first spares comparing whole chains.
        count = len(other.mutations)
        last = slice(max(count - 1, 0), count)
        ends_alike = self.mutations[last] == other.mutations[last]
        return ends_alike and self.mutations[:count] == other.mutations

    def seeds(self) -> list[Any]:
        """Upstream's form: [index, [index, scale], ...]."""
        return [self.base, *map(list, self.mutations)]

    @classmethod
    def from_seeds(cls, seeds: Any, bare_scale: float = _BARE_INDEX_SCALE) -> "Genome":
        """Reads upstream's form from an untrusted file, where a mutation may be a bare index."""
        if not isinstance(seeds, list | tuple) or not seeds:
            raise InputError(f"seeds: {seeds!r:.40} is no genome; give [index, [index, σ], ...]")
        return cls(_index(seeds[0]), tuple(_mutation(seed, bare_scale) for seed in seeds[1:]))


@dataclass(frozen=True, eq=False)
class Vector:
    """Weights that no genome describes."""

    theta: np.ndarray


class Candidate(NamedTuple):
    """A parent's weights plus one mutation. Siblings share the parent, however long its chain."""

    parent: Genome | Vector | None  # None stands for ES's centre, which is sent apart
    mutation: Mutation | None = None

    def genome(self) -> Genome:
        assert isinstance(self.parent, Genome), "a vector has no genome"
        return self.parent.mutated(self.mutation) if self.mutation else self.parent


def _index(value: Any) -> int:
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not is_whole or not 0 <= value < TABLE_LENGTH:
        raise InputError(
            f"seeds: {value!r:.40} is no noise index; give a whole number below {TABLE_LENGTH:,}"
        )
    return int(value)


def _mutation(seed: Any, bare_scale: float) -> Mutation:
    if not isinstance(seed, list | tuple):
        return _index(seed), bare_scale
    try:
        index, scale = seed
        valid = isfinite(scale)
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid:
        raise InputError(f"seeds: {seed!r:.40} is no mutation; give [index, σ]")
    return _index(index), float(scale)


def pack(genomes: Sequence[Genome]) -> dict[str, np.ndarray]:
    """Genomes of any lengths as flat arrays, for a checkpoint or a cloud."""
    mutations = [mutation for genome in genomes for mutation in genome.mutations]
    return {
        "bases": np.array([genome.base for genome in genomes], np.int64),
        "counts": np.array([len(genome.mutations) for genome in genomes], np.int64),
        "indices": np.array([index for index, _ in mutations], np.int64),
        "scales": np.array([scale for _, scale in mutations], np.float64),
    }


def unpack(arrays: dict[str, np.ndarray]) -> list[Genome]:
    mutations = tuple(zip(arrays["indices"].tolist(), arrays["scales"].tolist(), strict=True))
    ends = np.cumsum(arrays["counts"]).tolist()
    return [
        Genome(base, mutations[start:end])
        for base, start, end in zip(arrays["bases"].tolist(), [0, *ends], ends, strict=False)
    ]
