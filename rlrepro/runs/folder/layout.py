"""The run folder: where each file lies, and reading it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlrepro.core.storage import FORMAT_VERSION, check_version
from rlrepro.errors import InputError
from rlrepro.files import PARTIAL_PREFIX, write_atomically, write_failure
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.validation import validate

_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config_path = self.path / "config.json"
        self.manifest_path = self.path / "manifest.json"
        self.metrics_path = self.path / "metrics.jsonl"
        self.best = self.path / "best.h5"
        self.last = self.path / "last.h5"

    def exists(self) -> bool:
        return self.config_path.is_file()

    def is_unused(self) -> bool:
        """Absent, empty, or left by a run that was killed before it wrote anything."""
        if not self.path.is_dir():
            return not self.path.exists()
        return all(name.startswith((_LOCK, PARTIAL_PREFIX)) for name in os.listdir(self.path))

    def require(self) -> None:
        if not self.exists():
            raise InputError(
                f"{self.path}: not a run folder (no config.json); "
                "name the --out folder of `rlrepro train`"
            )

    def experiment(self) -> Experiment:
        self.require()
        return validate(read_json(self.config_path), lambda key: f"{self.config_path}: {key}")

    def write_experiment(self, experiment: Experiment) -> None:
        write_json(self.config_path, experiment.model_dump(mode="json"))

    def manifest(self) -> dict[str, Any]:
        return read_json(self.manifest_path)

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        write_json(self.manifest_path, manifest)

    def metrics(self) -> list[dict[str, Any]]:
        """A row for each iteration. A last line that a kill cut short is left out."""
        if not self.metrics_path.exists():
            return []
        rows = []
        for number, line in enumerate(self.metrics_path.read_bytes().split(b"\n")[:-1], start=1):
            try:
                rows.append(json.loads(line))
            except ValueError:
                raise InputError(
                    f"{self.metrics_path}: line {number} is damaged; restore or delete that line"
                ) from None
        return rows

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
        try:
            (self.path / name).mkdir(exist_ok=True)
        except OSError as error:
            raise write_failure(self.path / name, error) from error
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
            raise InputError(f"{self.path}: {error.strerror}; name a writable folder") from error
        try:
            for partial in self.path.rglob(f"{PARTIAL_PREFIX}*"):
                partial.unlink()
            yield
        finally:
            lock.release()


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_json(path: Path, content: dict[str, Any]) -> None:
    stamped = {"format_version": FORMAT_VERSION, **content, "checksum": _checksum(content)}
    write_atomically(path, json.dumps(stamped, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    content = read_document(path)
    check_version(path, content.pop("format_version", FORMAT_VERSION))
    if content.pop("checksum", None) != _checksum(content):
        raise InputError(
            f"{path}: edited or damaged (its checksum does not match); undo the change, "
            "or train the edited config into a new folder"
        )
    return content
