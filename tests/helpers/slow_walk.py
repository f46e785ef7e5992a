"""The instant algorithm, slowed down so that a signal finds it at work."""

import os
import time
from pathlib import Path

from toys import RandomWalk

from rlrepro.runs import runner

runner.CHECKPOINT_SECONDS = 3600  # so that only a signal saves, after the first iteration


class SlowWalk(RandomWalk):
    def step(self):
        if self.steps == 30:
            Path(f"{os.getpid()}.walking").touch()
        time.sleep(0.02)
        return super().step()
