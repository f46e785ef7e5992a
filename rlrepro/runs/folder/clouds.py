"""Generations of offspring as files."""

from pathlib import Path

import numpy as np

from rlrepro.core.cloud import Cloud
from rlrepro.core.files.snapshot import spec_from_tree, spec_to_tree
from rlrepro.core.files.storage import read_tree, write_tree

MAX_OFFSPRING = 10_000
MAX_BEHAVIOUR_BYTES = 4 * 2**20


def write_cloud(cloud: Cloud, path: Path) -> None:
    """Thins a large generation evenly by rank, so that the best and the worst stay."""
    count = len(cloud.fitness)
    room = max(2, MAX_BEHAVIOUR_BYTES // max(cloud.behaviours[:1].nbytes, 1))
    ranks = np.linspace(0, count - 1, min(count, MAX_OFFSPRING, room)).round().astype(int)
    kept = np.sort(np.argsort(cloud.fitness, kind="stable")[ranks])
    tree = {
        "blueprint": spec_to_tree(cloud.spec),
        "fitness": cloud.fitness[kept],
        "behaviours": cloud.behaviours[kept],
        "lengths": cloud.lengths[kept],
        "rows": {"offspring": kept} | {name: rows[kept] for name, rows in cloud.rows.items()},
        "shared": cloud.shared | {"count": count},
    }
    write_tree(path, "cloud", tree)


def read_cloud(path: Path) -> Cloud:
    """`rows["offspring"]` holds each row's number in its generation of `shared["count"]`."""
    tree = read_tree(path, "cloud")
    return Cloud(spec_from_tree(tree.pop("blueprint")), **tree)
