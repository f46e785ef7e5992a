"""Users' paths, atomic writes, the cache, and receipts for what this user did here."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path, user_state_path

from rlrepro.errors import MachineError

PARTIAL_PREFIX = ".partial-"


def user_path(path: str | os.PathLike[str]) -> Path:
    """As a shell would have it, with `~` for the home folder."""
    return Path(os.path.expanduser(path))


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` only if the block ends well."""
    partial = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{target.name}")
    try:
        with writing(target):
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)
    finally:
        if partial.exists():
            partial.unlink()


def write_atomically(target: Path, content: bytes | str) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_failure(target, error) from error


def write_failure(target: Path, error: OSError) -> MachineError:
    return MachineError(
        f"cannot write {target}: {error.strerror or error}; "
        "check that its folder exists, is writable and has free space"
    )


def cache_root() -> Path:
    return user_path(os.environ.get("RLREPRO_CACHE") or user_cache_path("rlrepro"))


def writable_cache(name: str) -> Path:
    """A folder of the cache, for adding to it. Look for what is there under `cache_root` first."""
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise MachineError(
            f"cannot write to the cache {folder}: {error.strerror}; "
            "set RLREPRO_CACHE to a writable folder"
        ) from error
    return folder


def receipt(kind: str, key: str) -> Path:
    """Not in the cache, which several users may share."""
    return user_state_path("rlrepro") / kind / sha256(key.encode()).hexdigest()


def keep_receipt(kind: str, key: str, text: str = "") -> None:
    """Where the home folder is read-only, later commands ask instead."""
    with suppress(OSError, MachineError):
        receipt(kind, key).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(receipt(kind, key), text)
