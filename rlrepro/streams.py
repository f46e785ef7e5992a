"""Standard streams: progress, a log whose failure never ends a run, and a result kept clean."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TextIO

TERMINAL_SECONDS, LOG_SECONDS = 0.1, 10.0  # between one status and the next
_LONGEST_PAUSE = 300.0


def say(line: str) -> None:
    """A line of progress, if standard error takes it."""
    with suppress(OSError):
        if sys.stderr:
            print(line, file=sys.stderr)


class StatusLine:
    """Progress on standard error: rewritten in place on a terminal, and now and then in a log."""

    def __init__(self, leave: bool = True) -> None:
        self.on_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._leave, self._due = leave, 0.0
        self._line: Any = None

    def show(self, text: str, always: bool = False) -> None:
        if (now := time.monotonic()) < self._due and not always:
            return
        self._due = now + (TERMINAL_SECONDS if self.on_terminal else LOG_SECONDS)
        if not self.on_terminal:
            say(text)
        elif self._line is None:
            from tqdm import tqdm

            self._line = tqdm(desc=text, bar_format="{desc}", dynamic_ncols=True, leave=self._leave)
        else:
            self._line.set_description_str(text)

    def close(self) -> None:
        if self._line is not None:
            self._line.close()


@contextmanager
def watched(status: Callable[[], str], visible: bool = True) -> Iterator[None]:
    """Shows `status()` from a thread while the block works. Quick work shows nothing."""
    done = threading.Event()

    def watch() -> None:
        with closing(StatusLine(leave=False)) as line:
            pause = 1.0 if line.on_terminal else LOG_SECONDS
            while not done.wait(pause):
                line.show(status(), always=True)
                if not line.on_terminal:  # days of work must not flood a log
                    pause = min(1.2 * pause, _LONGEST_PAUSE)

    watcher = threading.Thread(target=watch, daemon=True)
    if visible:
        watcher.start()
    try:
        yield
    finally:
        done.set()
        if visible:
            watcher.join()


def forgive_stderr() -> None:
    """For a process that is ours: standard error may be closed, full, or a pipe with no reader."""
    # A stream that was closed would lend its number to the next file that we open.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = _text_stream(2, OSError)


def reserve_stdout() -> None:
    """For a process that is ours: what native code and children print goes to standard error."""
    sys.stdout = _text_stream(os.dup(1), BrokenPipeError)
    os.dup2(2, 1)


class _ForgivingFile(io.FileIO):
    def __init__(self, descriptor: int, forgiven: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._forgiven = forgiven

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except self._forgiven:
            return len(data)


def _text_stream(descriptor: int, forgiven: type[OSError]) -> TextIO:
    buffer = io.BufferedWriter(_ForgivingFile(descriptor, forgiven))
    return io.TextIOWrapper(buffer, errors="backslashreplace", line_buffering=True)
