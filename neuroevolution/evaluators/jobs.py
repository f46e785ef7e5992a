"""What an algorithm asks an evaluator to play. Everything here can be pickled."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.neuroevolution.genomes.genome import Genome, Mutation
from rlrepro.neuroevolution.genomes.models import GenomeSpec


class Candidate(NamedTuple):
    """A parent's weights plus one mutation. Siblings share the parent, however long its chain."""

    parent: Genome | None  # None stands for the broadcast vector
    mutation: Mutation | None = None

    def genome(self) -> Genome:
        assert self.parent is not None, "a broadcast vector has no genome"
        return self.parent.mutated(self.mutation) if self.mutation else self.parent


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

    model = property(lambda self: self.genome_spec)
    spec = property(lambda self: self.policy_spec)


@dataclass(frozen=True, eq=False)
class Broadcast:
    """The arrays that all jobs of a call share. Nothing in it is ever changed in place.

    So a part need only be sent to a worker when it is not the object that was last sent.
    """

    spec: PolicySpec
    vector: np.ndarray | None = None
