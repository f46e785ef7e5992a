"""Ctrl-C and a scheduler's signals, as exceptions that wait until the work can be saved."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


class Terminated(SystemExit):
    """A stop signal other than Ctrl-C. Uncaught, it ends the process with 128 plus its number."""


STOPS = (KeyboardInterrupt, Terminated)


@dataclass
class _Request:
    """A process has one, as it has one handler for each signal."""

    number: int | None = None  # of the first signal
    raised: bool = False
    patience: float = 0.0  # seconds from a signal to its exception
    deadline: float = math.inf
    timer: threading.Timer | None = None


_request: _Request | None = None  # None outside `handled`


@contextmanager
def handled() -> Iterator[None]:
    """Stop signals raise one of STOPS, once; a second Ctrl-C raises again, and at once.

    A signal that the caller ignores (nohup) or handles itself is left alone.
    """
    global _request
    if _request or not _in_main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    ours = [n for n in before if before[n] in (signal.SIG_DFL, signal.default_int_handler)]
    _request = _Request()
    try:
        for number in ours:
            signal.signal(number, _receive)
        yield
    except Exception:
        raise_if_asked()  # the same signal may have ended a simulator or a compiler of ours
        raise
    finally:
        for number in ours:
            signal.signal(number, before[number])
        _request = None


@contextmanager
def delayed(seconds: float) -> Iterator[None]:
    """Inside `handled`, a signal raises only after the block has had so long to end."""
    if not (request := _request) or not _in_main_thread():
        yield
        return
    before = request.patience
    try:
        _wait_at_most(request, seconds)
        yield
    finally:
        _wait_at_most(request, before)


def asked() -> bool:
    return _request is not None and _request.number is not None


def raise_if_asked() -> None:
    if _request and _request.number:
        _request.raised = True
        number = _request.number
        raise (KeyboardInterrupt() if number == signal.SIGINT else Terminated(128 + number))


@contextmanager
def blocked() -> Iterator[None]:
    """A child that starts here is safe from stop signals until it calls `unblock`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _receive(number: int, frame: object) -> None:
    assert _request
    if _request.number is None:
        _request.number = number
        _wait_at_most(_request, _request.patience)
    elif number == signal.SIGINT or (time.monotonic() >= _request.deadline and not _request.raised):
        raise_if_asked()


def _wait_at_most(request: _Request, seconds: float) -> None:
    request.patience, request.deadline = seconds, math.inf
    if request.timer:
        request.timer.cancel()
    if request.number is None or request.raised or seconds == math.inf:
        return
    if seconds == 0:
        raise_if_asked()
    # Only a signal can break into the main thread while it waits, so the timer repeats ours.
    request.deadline = time.monotonic() + seconds
    again = (threading.get_ident(), request.number)
    request.timer = threading.Timer(seconds, signal.pthread_kill, again)
    request.timer.start()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
