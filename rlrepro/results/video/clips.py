"""Which policies a video shows, and which episode each one plays."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.legacy import vine
from rlrepro.runs.evaluation import episodes_for, select
from rlrepro.runs.folder.layout import RunFolder

MAX_CLIPS = 16


class Clip(NamedTuple):
    policy: Policy
    episode: Episode
    label: str


def gather_clips(
    snapshots: Sequence[str],
    *,
    env: str | None = None,
    model: str | None = None,
    generations: Sequence[int] = (),
    offspring: int | None = None,
    history: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    max_steps: int | None = None,
) -> list[Clip]:
    """Each plays the first episode that `evaluate` would play with the same arguments."""
    if history and (generations or offspring is not None):
        raise InputError("--history picks its own generations; drop --generation and --offspring")
    chosen: Sequence[int | None] = generations
    wanted = [
        (path, generation)
        for path in snapshots
        for generation in (_spread(Path(path), history) if history else chosen or [None])
    ]
    if len(wanted) > MAX_CLIPS:
        raise InputError(f"{len(wanted)} policies do not fit side by side; at most {MAX_CLIPS} do")
    clips, names = [], _distinct_names(snapshots)
    for path, generation in wanted:
        subject = select(path, env=env, model=model, generation=generation, offspring=offspring)
        [episode] = episodes_for(subject, episodes=1, seed=seed, sample=sample, max_steps=max_steps)
        label = subject.label
        if len(snapshots) > 1:
            label = names[path] if generation is None else f"{names[path]}, {label}"
        clips.append(Clip(subject.policy, episode, label))
    return clips


def _distinct_names(snapshots: Sequence[str]) -> dict[str, str]:
    """Paths without the folders that all share. Their last names alone may well be the same."""
    paths = {snapshot: Path(os.path.abspath(snapshot)) for snapshot in snapshots}
    shared = os.path.commonpath([path.parent for path in paths.values()])
    return {snapshot: str(path.relative_to(shared)) for snapshot, path in paths.items()}


def _spread(run: Path, count: int) -> list[int]:
    """Up to `count` of the generations that have a snapshot, ending with the last."""
    if vine.is_vine_folder(run):
        kept = vine.saved_generations(run)
    else:
        RunFolder(run).require()
        kept = list(RunFolder(run).snapshots())
    if not kept:
        raise InputError(f"{run} keeps no snapshots of its generations; drop --history")
    places = np.linspace(len(kept) - 1, 0, min(count, len(kept))).round().astype(int)
    return [kept[place] for place in places[::-1]]
