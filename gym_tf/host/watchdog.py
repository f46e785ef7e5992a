"""A note when a call of an environment does not come back."""

import logging
import sys
import threading
import time
import traceback
from pathlib import Path
from weakref import WeakSet

PATIENCE_SECONDS = 15.0

_watches: WeakSet["Watch"] = WeakSet()
_lock = threading.Lock()
_patrol: threading.Thread | None = None


class Watch:
    """Set `call` for as long as a call lasts. It is cheap enough for every step, unlike a timer."""

    def __init__(self, name: str) -> None:
        global _patrol
        self.name = name
        self.call: tuple[int, int] | None = None  # the thread, and the step or 0 for the reset
        self._seen: tuple[int, int] | None = None
        self._since = 0.0
        with _lock:
            _watches.add(self)
            if _patrol is None:
                _patrol = threading.Thread(target=_look_now_and_then, daemon=True)
                _patrol.start()

    def look(self) -> None:
        call, now = self.call, time.monotonic()
        if call is not self._seen:
            self._seen, self._since = call, now
        elif call and now - self._since >= PATIENCE_SECONDS:
            self._since = float("inf")  # one note a call
            thread, step = call
            logging.getLogger(__name__).warning(
                "environment %s: %s has not returned in %g seconds (%s); if it never will, stop "
                "the command with Ctrl-C, and give whatever it waits for a timeout",
                self.name,
                f"step {step}" if step else "reset",
                PATIENCE_SECONDS,
                _place_of(thread),
            )


def _place_of(thread: int) -> str:
    """Its innermost line outside Python's own library, where any waiting ends up."""
    for frame, line in traceback.walk_stack(sys._current_frames().get(thread)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in sys.stdlib_module_names:
            return f"{Path(frame.f_code.co_filename).name}, line {line}"
    return "unknown"


def _look_now_and_then() -> None:
    while True:
        time.sleep(1)
        with _lock:
            watches = list(_watches)
        while watches:
            watches.pop().look()
