"""A generation as a cloud, and any offspring or its parent back out of it."""

import numpy as np

from rlrepro.core.cloud import Cloud
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.neuroevolution.genomes.genome import Genome, pack, unpack
from rlrepro.neuroevolution.genomes.models import GenomeSpec, decode, mutate
from rlrepro.neuroevolution.search.generation import Generation

_NONE = -1


def make_cloud(
    genome_spec: GenomeSpec,
    generation: Generation,
    parent_fitness: float | None,
    parent_behaviour: np.ndarray | None,
    elite: Genome | None = None,
) -> Cloud:
    """The parent is ES's centre, or the GA's `elite`."""
    each = generation.episodes_each
    numbers: dict[Genome, int] = {}  # of the genomes that were mutated
    recipes = []
    for parent, mutation in generation.offspring:
        if not isinstance(parent, Genome):  # the broadcast vector, perturbed
            recipes.append((_NONE, *(mutation or (_NONE, 0.0))))
        elif mutation:
            recipes.append((numbers.setdefault(parent, len(numbers)), *mutation))
        else:  # a fresh genome, which is its index
            recipes.append((_NONE, parent.base, 0.0))
    parents, indices, scales = zip(*recipes, strict=True)
    rows: dict[str, np.ndarray] = {
        "parent": np.array(parents, np.int32),
        "index": np.array(indices, np.int64),
        "scale": np.array(scales, np.float64),
        "episode_seed": np.reshape([job.episode.seed for job in generation.jobs], (-1, each)),
    }
    episode = generation.jobs[0].episode
    shared = {
        "init": genome_spec.init,
        "output_scale": genome_spec.output_scale,
        "parents": pack(list(numbers)),
        "vector": generation.broadcast.vector,
        "cutoff": episode.cutoff,
        "sample": episode.sample,
        "episodes": each,
        "parent_role": "elite" if elite else "centre",
        "elite": elite and pack([elite]),
        "parent_fitness": parent_fitness,
        "parent_behaviour": parent_behaviour,
    }
    behaviours = np.array(generation.behaviours)
    return Cloud(
        generation.broadcast.spec,
        fitness=generation.fitness,
        behaviours=behaviours.reshape(len(behaviours), -1),
        lengths=generation.scores.lengths.reshape(-1, each).mean(axis=1).round().astype(np.int64),
        rows=rows,
        shared=shared,
    )


def rebuild_offspring(cloud: Cloud, row: int) -> tuple[Policy, list[Episode]]:
    """The weights and the episodes whose mean return is `cloud.fitness[row]`."""
    shared = cloud.shared
    parent, index, scale = (cloud.rows[name][row].item() for name in ("parent", "index", "scale"))
    if (vector := shared["vector"]) is not None:
        theta = mutate(vector, [(index, scale)], np.empty_like(vector))
    else:
        genome = Genome(index)
        if parent != _NONE:
            genome = unpack(shared["parents"])[parent].mutated((index, scale))
        theta = _decoded(cloud, genome)
    seeds = cloud.rows["episode_seed"][row].ravel().tolist()
    episodes = [Episode(seed, shared["cutoff"], shared["sample"]) for seed in seeds]
    return Policy(cloud.spec, theta), episodes


def has_parent(cloud: Cloud) -> bool:
    return any(cloud.shared.get(key) is not None for key in ("vector", "elite"))


def rebuild_parent(cloud: Cloud) -> Policy:
    """The elite that the generation ended with, or the centre that it was drawn around."""
    if not has_parent(cloud):
        raise InputError("this generation's elite was not recorded; leave out --offspring")
    theta = cloud.shared["vector"]
    if theta is None:
        theta = _decoded(cloud, unpack(cloud.shared["elite"])[0])
    return Policy(cloud.spec, theta)


def _decoded(cloud: Cloud, genome: Genome) -> np.ndarray:
    start = {key: cloud.shared[key] for key in ("init", "output_scale")}
    return decode(GenomeSpec(architecture=cloud.spec.architecture, **start), genome)
