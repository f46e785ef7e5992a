"""Saving and finding the state from which a run goes on."""

import logging
from dataclasses import dataclass

from rlrepro.core.algorithm import State
from rlrepro.core.files.storage import DamagedFile, read_tree, write_tree
from rlrepro.core.policy import Policy, policy_from_tree, policy_to_tree
from rlrepro.errors import InputError
from rlrepro.runs.folder.layout import RunFolder

KEPT = 3

log = logging.getLogger(__name__)


@dataclass
class Position:
    """The runner's own part of a checkpoint."""

    iteration: int = 0
    seconds: float = 0.0
    score: float | None = None
    best_score: float | None = None
    best: Policy | None = None


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    state: State


def save(folder: RunFolder, position: Position, state: State) -> None:
    path = folder.new_file("checkpoints", position.iteration)
    own = vars(position) | {"best": policy_to_tree(position.best) if position.best else None}
    write_tree(path, "checkpoint", {"position": own, "algorithm": state})
    for old in list(folder.checkpoints().values())[:-KEPT]:
        old.unlink()


def newest(folder: RunFolder) -> Checkpoint | None:
    """The newest sound checkpoint. Changes nothing."""
    paths, damaged = folder.checkpoints().values(), []
    for path in reversed(paths):
        try:
            tree = read_tree(path, "checkpoint")
        except DamagedFile:
            damaged.append(path)
            continue
        for bad in damaged:
            log.warning("%s is damaged; falling back to the earlier checkpoint %s", bad, path.name)
        best = tree["position"].pop("best")
        position = Position(**tree["position"], best=policy_from_tree(best) if best else None)
        return Checkpoint(position, tree["algorithm"])
    if paths:
        raise InputError(f"{folder.path}: every checkpoint is damaged; {folder.remedy_for_loss()}")
    return None


def set_aside_after(folder: RunFolder, iteration: int) -> None:
    """The damaged checkpoints that `newest` passed over become *.damaged."""
    for number, path in folder.checkpoints().items():
        if number > iteration:
            path.replace(path.with_suffix(".damaged"))
