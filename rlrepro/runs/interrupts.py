"""Ctrl-C that lets a short iteration end, so that its work is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 1.0


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event. A second one, or the end of the grace, raises as usual."""
    asked = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield asked
        return
    insist = threading.Timer(
        GRACE_SECONDS, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)
    )

    def ask(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        asked.set()
        insist.start()

    signal.signal(signal.SIGINT, ask)
    try:
        yield asked
    finally:
        insist.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
