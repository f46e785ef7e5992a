"""Policies out of upstream's VINE folders: a generation's parent, or any of its offspring."""

from pathlib import Path

import numpy as np

from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.legacy.environments import require_environment
from rlrepro.legacy.policies import read_policy
from rlrepro.legacy.vine_tables import generation_folders, member, read_generation
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.neuroevolution.genomes.models import PRESETS, GenomeSpec, decode, mutate


def is_vine_folder(path: Path) -> bool:
    return bool(generation_folders(Path(path)))


def saved_generations(run: Path) -> list[int]:
    """Those that can be replayed, because their parent's weights are there."""
    folders = generation_folders(run).items()
    return [number for number, folder in folders if member(folder, "parent", ".h5").is_file()]


def parent(run: Path, generation: int, env: str | None = None) -> Policy:
    path = member(_saved_folder(run, generation), "parent", ".h5")
    policy = read_policy(path, env=env)
    require_environment(policy, path)
    return policy


def offspring(
    run: Path, generation: int, row: int, env: str | None = None
) -> tuple[Policy, Episode]:
    """The weights of that row of the table, counted from 0, and its training episode."""
    folder = _saved_folder(run, generation)
    table, path = read_generation(folder), member(folder, "offspring", ".dat")
    if not 0 <= row < len(table.fitness):
        raise InputError(f"{path}: no offspring {row}; give 0 to {len(table.fitness) - 1}")
    centre = parent(run, generation, env)
    indices = table.noise_indices[row].tolist()
    try:
        if table.writer == "atari_ga":
            preset = PRESETS["GAAtariPolicy"]
            model = GenomeSpec(
                architecture=centre.spec.architecture,
                init=preset.init,
                output_scale=preset.output_scale,
            )
            theta = decode(model, Genome.from_seeds(indices, table.sigma))
        else:
            perturbation = (indices[0], table.signs[row] * table.sigma)
            theta = mutate(centre.theta, [perturbation], np.empty_like(centre.theta))
    except InputError as error:
        raise InputError(f"{path}: offspring {row}: {error}") from error
    # The tables do not state the cutoff, but it is the longest episode's length if any reached it.
    cutoff = None if table.lengths is None else max(int(table.lengths.max()), 1)
    noisy = centre.spec.architecture.head.noise_std > 0
    return Policy(centre.spec, theta), Episode(int(table.episode_seeds[row]), cutoff, noisy)


def _saved_folder(run: Path, generation: int) -> Path:
    saved = saved_generations(run)
    if generation in saved:
        return generation_folders(run)[generation]
    nearest = min(saved, key=lambda number: abs(number - generation), default=None)
    remedy = "no generation here has one" if nearest is None else f"the nearest is {nearest}"
    raise InputError(f"{run}: generation {generation} has no parent .h5 file to play; {remedy}")
