"""Episodes that may never end: those with neither a time limit nor a cutoff."""

import logging
from time import monotonic

from rlrepro.core.players.contract import Recording
from rlrepro.errors import RunError

PATIENCE_SECONDS = 10
MOST_RECORDED_STEPS = 1_000_000

_REMEDY = "--set max_episode_steps=N in training, --max-steps N in evaluate and viz"


class EndlessWatch:
    """Says so once, when one lasts long. Only a recorded one grows, and that is ended."""

    def __init__(self, env_id: str, time_limit: int | None, recording: Recording) -> None:
        self._env_id = env_id
        self._to_note = not time_limit
        self._grows = not time_limit and (recording.trace or recording.behaviour == "trajectory")

    def check(self, steps: int, began: float) -> None:
        """For an episode without a cutoff, which `began` at that `monotonic` time."""
        if self._to_note and monotonic() - began > PATIENCE_SECONDS:
            self._to_note = False
            logging.getLogger(__name__).warning(
                "environment %s has no time limit, and an episode is still going after %d steps; "
                "if it never ends, stop and give a limit: %s",
                *(self._env_id, steps, _REMEDY),
            )
        if self._grows and steps >= MOST_RECORDED_STEPS:
            raise RunError(
                f"environment {self._env_id} has no time limit, and an episode is too long to "
                f"record after {steps:,} steps; give a limit: {_REMEDY}"
            )
