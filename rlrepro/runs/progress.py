"""What the status line says while a run trains, and while a policy is scored."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from statistics import fmean
from typing import NamedTuple

from tqdm import tqdm

from rlrepro.runs.config.experiment import Experiment
from rlrepro.streams import StatusLine, watched


def scoring_progress(
    env: str, returns: Sequence[float], total: int, visible: bool = True
) -> AbstractContextManager[None]:
    """Reports on `returns` as the caller adds to it, and meanwhile: one game can take minutes."""
    started = time.monotonic()

    def status() -> str:
        played, elapsed = list(returns), tqdm.format_interval(time.monotonic() - started)
        text = f"scoring on {env}: {len(played):,} of {total:,} episodes in {elapsed}"
        return f"{text}, mean {fmean(played):,.6g}" if played else text

    return watched(status, visible)


class _Mark(NamedTuple):
    time: float
    steps: int
    share: float


class Progress:
    def __init__(self, experiment: Experiment, visible: bool) -> None:
        self._experiment, self._visible = experiment, visible
        self._score: float | None = None
        self._phase: str | None = None
        self._first_phase: str | None = None
        self._phase_started, self._phase_done = 0.0, 0  # at its first result
        self._running_steps = 0
        self._line = StatusLine()
        self.begin(0, 0)
        self._show(f"starting {experiment.name} on {experiment.env.id}")

    def begin(self, iteration: int, steps: int) -> None:
        self._iteration, self._steps = iteration, steps
        self._share = self._share_at(iteration, steps)
        self._first: _Mark | None = None

    def within(self, phase: str, done: int, total: int, steps: int) -> None:
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._phase_done = phase, 0
            self._first_phase = self._first_phase or phase
        if not self._phase_done:
            self._phase_started, self._phase_done = now, done
        # Only the first phase, the population's, is sure to count against the budget.
        if phase == self._first_phase:
            self._running_steps = steps
            part = min(done / max(total, 1), 1.0)
            self._advance(self._iteration + 0.9 * part, self._steps + steps)
        text = f"iteration {self._iteration + 1}: {phase} {done}/{total}"
        if self._phase_done < done < total:
            pace = (now - self._phase_started) / (done - self._phase_done)
            text += f" ({tqdm.format_interval(pace * (total - done))})"
        self._show(self._with_totals(text))

    def after(self, iteration: int, steps: int, score: float | None) -> None:
        self._iteration, self._steps, self._score = iteration, steps, score
        self._phase = self._first_phase = None
        self._running_steps = 0
        self._advance(iteration, steps)
        finished = self._experiment.is_finished(steps, iteration)
        self._show(self._with_totals(f"iteration {iteration}"), always=finished or iteration <= 2)

    def close(self) -> None:
        self._line.close()

    def _share_at(self, iterations: float, steps: int) -> float:
        budgets = ((steps, self._experiment.steps), (iterations, self._experiment.iterations))
        return min(1.0, max((used / limit for used, limit in budgets if limit), default=0.0))

    def _advance(self, iterations: float, steps: int) -> None:
        self._share = max(self._share, self._share_at(iterations, steps))

    def _with_totals(self, text: str) -> str:
        now = _Mark(time.monotonic(), self._steps + self._running_steps, self._share)
        parts = [text]
        if self._score is not None:
            parts.append(f"score {self._score:,.6g}")
        # Measured from the first results, since compilation and the journal's replay come before.
        if (first := self._first) and now.steps > first.steps:
            elapsed = max(now.time - first.time, 1e-9)
            parts.append(f"{(now.steps - first.steps) / elapsed:,.0f} steps/s")
            if first.share < now.share < 1:
                left = elapsed * (1 - now.share) / (now.share - first.share)
                parts.append(f"{tqdm.format_interval(left)} left")
        elif not first and (self._running_steps or self._phase is None):
            self._first = now
        parts.append(f"{now.steps:,} steps")
        return ", ".join(parts)

    def _show(self, text: str, always: bool = False) -> None:
        if not self._visible:
            return
        if self._experiment.steps or self._experiment.iterations:
            bar = f"|{'#' * int(12 * self._share):12}|" if self._line.on_terminal else ""
            text = f"{self._share:4.0%}{bar} {text}"
        self._line.show(text, always)
