"""Which policies a video shows, and which episode each one plays."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.gym_tf.ids import EnvName
from rlrepro.legacy import vine
from rlrepro.runs.evaluation import episodes_for, select
from rlrepro.runs.folder.layout import RunFolder

MAX_CLIPS = 16

Snapshot = str | os.PathLike[str] | Policy


class Clip(NamedTuple):
    policy: Policy
    episode: Episode
    label: str


def gather_clips(
    snapshots: Sequence[Snapshot],
    *,
    env: EnvName | None = None,
    model: str | None = None,
    generations: Sequence[int] = (),
    offspring: int | str | None = None,
    history: int | None = None,
    seed: int | None = None,
    sample: bool | None = None,
    max_steps: int | None = None,
) -> list[Clip]:
    """Each plays the first episode that `evaluate` would play with the same arguments."""
    if not snapshots:
        raise InputError("nothing to film; give a snapshot, a run folder or a Policy")
    if history and (generations or offspring is not None):
        raise InputError("--history picks its own generations; drop --generation and --offspring")
    chosen: Sequence[int | None] = generations
    wanted = [
        (position, generation)
        for position, snapshot in enumerate(snapshots)
        for generation in (_spread(snapshot, history) if history else chosen or [None])
    ]
    if len(wanted) > MAX_CLIPS:
        raise InputError(f"{len(wanted)} policies do not fit side by side; at most {MAX_CLIPS} do")
    clips, names = [], _distinct_names(snapshots)
    for position, generation in wanted:
        snapshot, name = snapshots[position], names[position]
        subject = select(snapshot, env=env, model=model, generation=generation, offspring=offspring)
        [episode] = episodes_for(subject, episodes=1, seed=seed, sample=sample, max_steps=max_steps)
        label = subject.label
        if len(snapshots) > 1:
            label = name if generation is None else f"{name}, {label}"
        clips.append(Clip(subject.policy, episode, label))
    return clips


def _distinct_names(snapshots: Sequence[Snapshot]) -> list[str]:
    """Paths without the folders that all share. Their last names alone may well be the same."""
    paths = {
        position: Path(os.path.abspath(user_path(snapshot)))
        for position, snapshot in enumerate(snapshots)
        if isinstance(snapshot, str | os.PathLike)
    }
    shared = os.path.commonpath([path.parent for path in paths.values()] or [Path("/")])
    return [
        str(paths[position].relative_to(shared)) if position in paths else f"policy {position + 1}"
        for position in range(len(snapshots))
    ]


def _spread(snapshot: Snapshot, count: int) -> list[int]:
    """Up to `count` of the generations that have a snapshot, ending with the last."""
    if not isinstance(snapshot, str | os.PathLike):
        raise InputError("history chooses from a run folder; give its path, or leave history out")
    if vine.is_vine_folder(run := user_path(snapshot)):
        kept = vine.saved_generations(run)
    else:
        RunFolder(run).require()
        kept = list(RunFolder(run).snapshots())
    if not kept:
        raise InputError(f"{run} keeps no snapshots of its generations; drop --history")
    places = np.linspace(len(kept) - 1, 0, min(count, len(kept))).round().astype(int)
    return [kept[place] for place in places[::-1]]
