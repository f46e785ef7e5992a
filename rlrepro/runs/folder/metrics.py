"""Writes each iteration's row to metrics.jsonl and to TensorBoard."""

import json
import logging
import math
import os
import time
from contextlib import suppress
from typing import Any

import numpy as np

from rlrepro.core.algorithm import Metrics
from rlrepro.files import writing
from rlrepro.runs.folder.layout import RunFolder

log = logging.getLogger(__name__)


class MetricsLog:
    def __init__(self, folder: RunFolder, iteration: int, steps: int) -> None:
        """Drops the rows after `iteration`, which the run is about to compute again."""
        self._folder, self._first_step = folder, steps + 1
        self._events: Any = None
        with writing(self._folder.metrics_path):
            self._rows = folder.metrics_path.open("a+b")
            self._cut_after(iteration)

    def append(self, row: Metrics) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        row = plain(row)
        event = Event(step=row["steps"])
        for tag, value in row.items():
            if isinstance(value, int | float):
                event.summary.value.add(tag=tag, simple_value=value)
        with writing(self._folder.metrics_path):
            self._rows.write(json.dumps(row).encode() + b"\n")
            self._rows.flush()
            if self._events is None:
                self._begin_events()
            self._emit(event)

    def sync(self) -> None:
        """Call before a checkpoint, which must never be ahead of its rows."""
        with writing(self._folder.metrics_path):
            os.fsync(self._rows.fileno())

    def close(self) -> None:
        for file in filter(None, (self._rows, self._events)):
            with suppress(OSError):  # a full disk has been reported by the write that met it
                file.close()

    def _cut_after(self, iteration: int) -> None:
        self._rows.seek(0)
        end = kept = 0
        for line in self._rows:
            if row := self._folder.parse_row(line):
                if row["iteration"] > iteration:
                    break
                end, kept = self._rows.tell(), kept + 1
        self._rows.truncate(end)
        if kept < iteration:
            log.warning("%s lacks %d rows", self._folder.metrics_path, iteration - kept)

    def _begin_events(self) -> None:
        """Only with the first row, so that any TensorBoard log is a result, and is kept."""
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        path = self._folder.subfolder("tensorboard") / f"events.out.tfevents.{time.time_ns()}"
        self._events = RecordWriter(path.open("wb"))
        self._emit(Event(file_version="brain.Event:2"))
        # Tells TensorBoard to forget what earlier files hold from this step on.
        self._emit(Event(step=self._first_step, session_log=SessionLog(status=SessionLog.START)))

    def _emit(self, event: Any) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
        self._events.flush()


def plain(value: Any) -> Any:
    """As strict JSON has it: no NumPy types, and null for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
