"""Other people's published weights: found in a folder or downloaded, and always checked."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest, sha256
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.request import urlopen

from rlrepro.errors import InputError, RunError
from rlrepro.files import cache_root, writable_cache, write_atomically

HOST = "https://raw.githubusercontent.com"
MAX_BYTES = 4_000_000  # the largest real file has 0.7 MB
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Weights:
    origin: str  # owner/repository/commit
    path: str
    checksum: str  # SHA-256 of the file, or of a genome's list as JSON
    statistics: str | None = None  # SHA-256 of `obs_rms.pkl`, in a folder named like the file

    @property
    def is_genome(self) -> bool:
        """A genome is published as a list literal inside a Python program."""
        return self.path.endswith(".py")

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def is_in(self, file: Path) -> bool:
        if not _is_small(file):
            return False
        if self.is_genome:
            return genome_in(file.read_bytes(), self.checksum) is not None
        return _has_checksum(file, self.checksum)

    def is_complete_at(self, file: Path) -> bool:
        return self.is_in(file) and (
            self.statistics is None or _has_checksum(_statistics_of(file), self.statistics)
        )


def locate(weights: Weights, folder: Path | None = None) -> Path:
    """A checked copy: from anywhere under `folder`, from the cache, or else downloaded to it."""
    relative = Path("weights", weights.checksum[:16], weights.name)
    for file in (*_candidates(weights, folder), cache_root() / relative):
        if weights.is_complete_at(file):
            return file
    target = writable_cache(str(relative.parent)) / weights.name
    _download(weights, PurePosixPath(weights.path), weights.checksum, target)
    if weights.statistics:
        _statistics_of(target).parent.mkdir(exist_ok=True)
        path = PurePosixPath(_statistics_of(Path(weights.path)))
        _download(weights, path, weights.statistics, _statistics_of(target))
    return target


def check_statistics(weights: Weights, file: Path) -> None:
    if not weights.is_complete_at(file):
        raise InputError(
            f"{file}: this agent needs its published statistics in {_statistics_of(file)}; "
            "copy that folder too"
        )


def genome_in(source: bytes, checksum: str) -> list[Any] | None:
    """The list literal with this checksum, in Python or JSON text. The text is never run."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.List):
            with suppress(ValueError, TypeError):
                text = json.dumps(ast.literal_eval(node))
                if sha256(text.encode()).hexdigest() == checksum:
                    return json.loads(text)
    return None


def _candidates(weights: Weights, folder: Path | None) -> Iterator[Path]:
    if folder is not None:
        yield from sorted(folder.rglob(weights.name))
        if weights.is_genome:
            yield from sorted(folder.rglob("*frostbite*.json"))


def _download(weights: Weights, path: PurePosixPath, checksum: str, target: Path) -> None:
    address = f"{HOST}/{weights.origin}/{path}"
    remedy = "put a copy in a folder and name that with --weights"
    try:
        with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise RunError(f"cannot download {address}: {error}; {remedy}") from error
    if weights.is_genome:
        intact = genome_in(content, checksum) is not None
    else:
        intact = sha256(content).hexdigest() == checksum
    if not intact:
        raise RunError(f"{address} does not have the published checksum {checksum}; {remedy}")
    write_atomically(target, content)


def _statistics_of(file: Path) -> Path:
    return file.with_suffix("") / "obs_rms.pkl"


def _is_small(file: Path) -> bool:
    return file.is_file() and file.stat().st_size <= MAX_BYTES


def _has_checksum(file: Path, checksum: str) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest() == checksum
