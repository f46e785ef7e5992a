"""Signs of life on standard error while a policy is scored. Quick scoring shows none."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

from tqdm import tqdm

from rlrepro.streams import say

TERMINAL_SECONDS = 1.0
LOG_SECONDS = 10.0


@contextmanager
def scoring_progress(env: str, returns: Sequence[float], total: int) -> Iterator[None]:
    """Reports on `returns` as the caller adds to it, from a thread: one game can take minutes."""
    done, started, on_terminal = threading.Event(), time.monotonic(), sys.stderr.isatty()

    def report() -> None:
        with tqdm(bar_format="{desc}", delay=0.1, leave=False, disable=not on_terminal) as line:
            while not done.wait(TERMINAL_SECONDS if on_terminal else LOG_SECONDS):
                played = list(returns)
                text = f"scoring on {env}: {len(played):,} of {total:,} episodes"
                text += f" in {tqdm.format_interval(time.monotonic() - started)}"
                text += f", mean {fmean(played):,.6g}" if played else ""
                if on_terminal:
                    line.set_description_str(text, refresh=False)
                    line.update(0)
                else:
                    say(text)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
