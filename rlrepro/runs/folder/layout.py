"""The run folder: where each file lies, and reading it."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import from_json

from rlrepro import migrations
from rlrepro.errors import InputError, command
from rlrepro.files import PARTIAL_PREFIX, user_path, write_atomically, write_failure, writing
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.validation import validate_stored
from rlrepro.system import user_code

MAX_RECORD_BYTES = 64 * 2**20  # a sweep's record grows with its trials
MAX_ROW_BYTES = 64 * 2**20

_LOCK = ".lock"
_KINDS = ("seconds", (int, float)), ("score", (int, float, NoneType))  # of a row's entries


@dataclass(frozen=True)
class Failure:
    """The run diverged, or its environment broke, in this iteration."""

    iteration: int
    steps: int
    reason: str


@dataclass(frozen=True)
class Extension:
    """A resume moved the schedules' end, so a new run of config.json gives other weights."""

    iteration: int
    steps: int
    schedule_steps_before: int
    schedule_steps: int


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path)
        self.config_path = self.path / "config.json"
        self.manifest_path = self.path / "manifest.json"
        self.metrics_path = self.path / "metrics.jsonl"
        self.journal_path = self.path / "journal.bin"
        self.best = self.path / "best.h5"
        self.last = self.path / "last.h5"

    def exists(self) -> bool:
        return self.config_path.is_file()

    def is_unused(self) -> bool:
        """Absent, empty, or left by a run that was killed before it wrote anything."""
        if not self.path.is_dir():
            return not self.path.exists()
        return all(name.startswith((_LOCK, PARTIAL_PREFIX)) for name in os.listdir(self.path))

    def is_ours(self) -> bool:
        """A config.json with no checksum is the user's own file."""
        return self.exists() and b'"checksum":' in self.config_path.read_bytes()

    def has_results(self) -> bool:
        """Whether any iteration has left a trace."""
        rows = self.metrics_path.exists() and self.metrics_path.stat().st_size
        saved = self.last.exists() or self.best.exists() or any(self.checkpoints())
        logged = any(self.path.glob("tensorboard/*"))
        listed = self.recorded("policies")
        return bool(rows or saved or self.snapshots() or self.clouds() or logged or listed)

    def remedy(self) -> str:
        """For a file that the run lacks: to go on, unless `resume` would refuse that."""
        if self.checkpoints() or not self.has_results():
            return f"go on with {command('rlrepro', 'resume', self.path)}"
        return self.remedy_for_loss()

    def remedy_for_loss(self) -> str:
        """For what no resume can bring back."""
        again = command("rlrepro", "train", self.path, "--out", "NEW")
        return f"restore it from a copy, or repeat the run with {again}"

    def is_finished(self) -> bool:
        row = self.saved_row()
        return row is not None and self.experiment().is_finished(row["steps"], row["iteration"])

    def forget_start(self) -> None:
        """Removes what a run writes before its first iteration ends."""
        assert not self.has_results()
        files = self.metrics_path, self.journal_path, self.manifest_path
        for path in (*self.checkpoints().values(), *files):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / "checkpoints").rmdir()
        self.config_path.unlink()

    def require(self) -> None:
        if not self.exists():
            raise InputError(
                f"{self.path}: not a run folder (no config.json); "
                "name the --out folder of `rlrepro train`"
            )

    def experiment(self) -> Experiment:
        """Runs no code: the settings of a user's own algorithm come as a plain table.

        If the user trained this run here, its code may run for the rest of the command.
        """
        self.require()
        user_code.recall_run(self.path)
        return validate_stored(read_json(self.config_path, "config"), self.config_path)

    def write_experiment(self, experiment: Experiment) -> None:
        write_json(self.config_path, experiment.model_dump(mode="json"))

    def manifest(self) -> dict[str, Any]:
        if not self.manifest_path.exists():
            raise InputError(f"{self.manifest_path} is missing; {self.remedy_for_loss()}")
        return read_json(self.manifest_path, "manifest")

    def recorded(self, key: str) -> Any:
        """That entry of the manifest. None if it has no such entry, or is not there."""
        return self.manifest().get(key) if self.manifest_path.exists() else None

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        write_json(self.manifest_path, manifest)

    def update_manifest(self, **entries: Any) -> None:
        self.write_manifest(self.manifest() | entries)

    def failure(self) -> Failure | None:
        recorded = self.recorded("failure")
        return Failure(**recorded) if recorded else None

    def extensions(self) -> list[Extension]:
        return [Extension(**extension) for extension in self.recorded("extensions") or []]

    def metrics(self) -> list[dict[str, Any]]:
        return list(self.rows())

    def rows(self) -> Iterator[dict[str, Any]]:
        """Of metrics, one for each iteration. A last line that a kill cut short is left out."""
        was_saved = any(self.checkpoints()) or self.last.exists()  # only ever after its rows
        count = 0
        if self.metrics_path.exists():
            with self.metrics_path.open("rb") as file:
                while (line := file.readline(MAX_ROW_BYTES)).endswith(b"\n") or file.peek(1):
                    count += 1
                    if (row := self.parse_row(line)) is None:
                        raise InputError(
                            f"{self.metrics_path}: line {count} is damaged; restore or delete it"
                        )
                    yield row
        if was_saved and not count:
            raise InputError(
                f"{self.metrics_path}: no rows, though the run has trained; "
                f"{self.remedy_for_loss()}"
            )

    def parse_row(self, line: bytes) -> dict[str, Any] | None:
        """A whole line of metrics.jsonl, or None if it is damaged, as a power cut can leave it."""
        try:
            row = from_json(line)
            if not line.endswith(b"\n") or not type(row["iteration"]) is type(row["steps"]) is int:
                return None
        except (ValueError, LookupError, TypeError):
            return None
        for key, kind in _KINDS:
            if not isinstance(row.get(key), kind):
                found = f"{key} = {row[key]!r:.40}, not a number" if key in row else f"no {key}"
                raise InputError(
                    f"{self.metrics_path}: iteration {row['iteration']} has {found}; mend that line"
                )
        return row

    def saved_row(self) -> dict[str, Any] | None:
        """The last row of metrics that is not ahead of the newest checkpoint."""
        saved = max(self.checkpoints(), default=None)
        rows = self.rows_from_the_end()
        return next((row for row in rows if saved is None or row["iteration"] <= saved), None)

    def rows_from_the_end(self) -> Iterator[dict[str, Any]]:
        """The sound rows of metrics, newest first, without reading the whole file."""
        if not self.metrics_path.exists():
            return
        with self.metrics_path.open("rb") as file:
            position, rest = file.seek(0, os.SEEK_END), b""
            while position and len(rest) < MAX_ROW_BYTES:
                size = min(position, max(2**16, len(rest)))
                position = file.seek(position - size)
                lines = (file.read(size) + rest).splitlines(keepends=True)
                rest = lines.pop(0) if position else b""
                yield from filter(None, map(self.parse_row, reversed(lines)))

    def checkpoints(self) -> dict[int, Path]:
        return self.series("checkpoints")

    def snapshots(self) -> dict[int, Path]:
        return self.series("snapshots")

    def clouds(self) -> dict[int, Path]:
        return self.series("clouds")

    def series(self, name: str) -> dict[int, Path]:
        """Files by iteration, oldest first."""
        paths = (self.path / name).glob("*.h5")
        return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))

    def new_file(self, series: str, iteration: int) -> Path:
        return self.subfolder(series) / f"{iteration:08d}.h5"

    def subfolder(self, name: str) -> Path:
        with writing(self.path / name):
            (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The system drops the lock however its holder ends."""
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.path}: another process is writing this run; wait for it, or stop it"
            ) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise write_failure(self.path, error) from error
            raise InputError(f"{self.path}: {error.strerror}; name a writable folder") from error
        try:
            for partial in self.path.rglob(f"{PARTIAL_PREFIX}*"):
                if not partial.is_dir():  # a folder is an export's, not the run's
                    partial.unlink()
            yield
        finally:
            lock.release()


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_json(path: Path, content: dict[str, Any]) -> None:
    stamped = {
        "format_version": migrations.FORMAT_VERSION,
        **content,
        "checksum": _checksum(content),
    }
    write_atomically(path, json.dumps(stamped, indent=2) + "\n")


def read_json(path: Path, kind: migrations.Kind) -> dict[str, Any]:
    content = read_document(path, MAX_RECORD_BYTES)
    version = content.pop("format_version", 1)
    migrations.require_readable(version, path)
    if content.pop("checksum", None) != _checksum(content):
        raise InputError(
            f"{path}: edited or damaged (its checksum does not match); undo the change, "
            "or train the edited config into a new folder"
        )
    return migrations.up_to_date(kind, content, version, path)
