"""Sharing cores and standard error among trainings that run at once."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from rlrepro.errors import InputError
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.resources import Resources
from rlrepro.streams import say


def share_of(resources: Resources, runs: int) -> Resources:
    """What each of so many runs gets. Only one that runs alone shows its own progress."""
    if resources.ray_address:
        return replace(resources, workers=resources.workers or 1, ray_address=None, progress=False)
    cores = resources.cores
    at_once = min(cores, runs)
    return replace(
        resources, workers=cores // at_once, progress=resources.progress and at_once == 1
    )


@contextmanager
def progress_shown(folders: Mapping[str, RunFolder], visible: bool) -> Iterator[None]:
    """Several processes cannot share one bar, so their logs are read now and then."""
    done = threading.Event()

    def watch() -> None:
        pause = 5.0
        say(f"training {len(folders)} runs")
        while not done.wait(pause):
            pause = min(1.2 * pause, 300)
            with suppress(InputError, OSError):
                say(progress_line(folders))

    if visible:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def progress_line(folders: Mapping[str, RunFolder]) -> str:
    finished, running = 0, []
    for label, folder in folders.items():
        for row in folder.metrics()[-1:]:
            if folder.experiment().is_finished(row["steps"], row["iteration"]):
                finished += 1
            else:
                running.append(f"{label} at {row['steps']:,} steps")
    return "; ".join([f"{finished} of {len(folders)} runs trained", *running])
