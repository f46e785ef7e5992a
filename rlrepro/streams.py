"""Standard streams: a log that cannot be written never ends a run, and a result stays clean."""

import io
import os
import sys
from contextlib import suppress
from typing import Any, TextIO


def say(line: str) -> None:
    """A line of progress, if standard error takes it."""
    with suppress(OSError):
        if sys.stderr:
            print(line, file=sys.stderr)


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
