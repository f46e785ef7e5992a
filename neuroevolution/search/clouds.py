"""A generation as a cloud, and any offspring back out of it."""

import numpy as np

from rlrepro.core.cloud import Cloud
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.neuroevolution.genomes.genome import Genome, pack, unpack
from rlrepro.neuroevolution.genomes.models import GenomeSpec, decode, mutate
from rlrepro.neuroevolution.search.generation import Generation

_NONE = -1


def make_cloud(
    genome_spec: GenomeSpec,
    generation: Generation,
    parent_fitness: float | None,
    parent_behaviour: np.ndarray | None,
) -> Cloud:
    """A row for each training episode. The parent is ES's centre, or the GA's elite."""
    candidates = [job.candidate for job in generation.jobs]
    mutated = dict.fromkeys(parent for parent, mutation in candidates if parent and mutation)
    numbers = {genome: number for number, genome in enumerate(mutated)}
    # Where a row has no parent genome, `index` perturbs the vector or else is a whole genome.
    terms = [mutation or (parent.base if parent else _NONE, 0.0) for parent, mutation in candidates]
    rows: dict[str, np.ndarray] = {
        "parent": np.array([numbers[p] if p and m else _NONE for p, m in candidates], np.int32),
        "index": np.array([index for index, _ in terms], np.int64),
        "scale": np.array([scale for _, scale in terms], np.float64),
        "episode_seed": np.array([job.episode.seed for job in generation.jobs], np.int64),
    }
    episode = generation.jobs[0].episode
    shared = {
        "init": genome_spec.init,
        "output_scale": genome_spec.output_scale,
        "parents": pack(list(mutated)),
        "vector": generation.broadcast.vector,
        "cutoff": episode.cutoff,
        "sample": episode.sample,
        "parent_fitness": parent_fitness,
        "parent_behaviour": parent_behaviour,
    }
    behaviours = np.array([outcome.behaviour for outcome in generation.outcomes])
    return Cloud(
        generation.broadcast.spec,
        fitness=generation.scores.returns,
        behaviours=behaviours.reshape(len(behaviours), -1),
        lengths=generation.scores.lengths,
        rows=rows,
        shared=shared,
    )


def offspring(cloud: Cloud, row: int) -> tuple[Policy, Episode]:
    """The weights and the episode that gave `cloud.fitness[row]`."""
    shared = cloud.shared
    parent, index, scale, seed = (
        cloud.rows[name][row].item() for name in ("parent", "index", "scale", "episode_seed")
    )
    if (vector := shared["vector"]) is not None:
        theta = mutate(vector, [(index, scale)], np.empty_like(vector))
    else:
        genome = Genome(index)
        if parent != _NONE:
            genome = unpack(shared["parents"])[parent].mutated((index, scale))
        genome_spec = GenomeSpec(
            architecture=cloud.spec.architecture,
            init=shared["init"],
            output_scale=shared["output_scale"],
        )
        theta = decode(genome_spec, genome)
    return Policy(cloud.spec, theta), Episode(seed, shared["cutoff"], shared["sample"])
