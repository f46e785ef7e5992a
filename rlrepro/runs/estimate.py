"""How long an experiment's whole budget takes on this machine, from a short sample of it."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from rlrepro.errors import InputError
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.resources import EVERY_CORE, Resources
from rlrepro.runs.runner import make_algorithm

SAMPLE_SECONDS = 10.0
_UNITS = (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60))


@dataclass(frozen=True)
class Estimate:
    seconds: float  # for one seed, start-up included
    steps_per_second: float
    sampled_seconds: float
    workers: int
    lower_bound: bool  # the budget is in iterations, and episodes may grow longer

    def describe(self) -> str:
        return (
            f"{'at least' if self.lower_bound else 'about'} {duration_text(self.seconds)} a seed "
            f"with {self.workers} worker{'s' * (self.workers != 1)}, "
            f"from {self.sampled_seconds:.0f} s at {self.steps_per_second:,.0f} steps/s"
        )


class _Mark(NamedTuple):
    time: float
    steps: int
    iterations: float


class _SampleTaken(Exception):
    """Ends an iteration that would take longer than the sample."""


class _Stopwatch:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.between: list[_Mark] = []  # at the ends of iterations
        self.inside: list[_Mark] = []  # within the current iteration's largest phase
        self._phase, self._total = "", 0

    def within(self, phase: str, done: int, total: int, steps: int) -> None:
        if total > self._total:
            self._phase, self._total, self.inside = phase, total, []
        if phase == self._phase and done:
            self.inside.append(_Mark(time.monotonic(), steps, done / total))
        if self._spans_the_sample(self.inside):
            raise _SampleTaken

    def after(self, steps: int) -> bool:
        """Whether the sample is complete."""
        self.between.append(_Mark(time.monotonic(), steps, len(self.between) + 1))
        self._total, self.inside = 0, []
        return self._spans_the_sample(self.between)

    def _spans_the_sample(self, marks: list[_Mark]) -> bool:
        moved = len(marks) > 1 and marks[-1].steps > marks[0].steps
        return moved and marks[-1].time - marks[0].time >= self.seconds


def estimate(
    experiment: Experiment, resources: Resources = EVERY_CORE, seconds: float = SAMPLE_SECONDS
) -> Estimate:
    """Trains for a moment and keeps nothing. Compilation and warm-up are counted only once."""
    if experiment.steps is None and experiment.iterations is None:
        raise InputError(f"{experiment.name} has no budget; give --steps or --iterations")
    started, watch = time.monotonic(), _Stopwatch(seconds)
    with closing(make_algorithm(experiment, resources, watch.within)) as algorithm:
        with suppress(_SampleTaken):
            while True:
                algorithm.step()
                complete = watch.after(algorithm.steps)
                if complete or experiment.is_finished(algorithm.steps, len(watch.between)):
                    break
        done = _Mark(time.monotonic(), algorithm.steps, len(watch.between))
    marks = watch.inside or watch.between
    if watch.inside:
        done = _Mark(
            done.time, done.steps + marks[-1].steps, done.iterations + marks[-1].iterations
        )
    # The later half is past any steps that an agent takes before it starts to learn.
    earlier = [mark for mark in marks[: len(marks) // 2] if mark.steps < marks[-1].steps]
    first, last = (earlier[-1] if earlier else _Mark(started, 0, 0)), marks[-1]
    span = last.time - first.time
    steps_per_second = (last.steps - first.steps) / span
    left = {}
    if experiment.steps:
        left["steps"] = (experiment.steps - done.steps) / steps_per_second
    if experiment.iterations:
        pace = span / (last.iterations - first.iterations)
        left["iterations"] = (experiment.iterations - done.iterations) * pace
    limit = min(left, key=left.__getitem__)
    return Estimate(
        seconds=done.time - started + max(left[limit], 0),
        steps_per_second=steps_per_second,
        sampled_seconds=done.time - started,
        workers=resources.cores,
        lower_bound=limit == "iterations" and left[limit] > 0,
    )


def duration_text(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.0f} seconds"
