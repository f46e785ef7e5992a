"""The file that a command is asked to write, checked before the long work."""

import os
from collections.abc import Collection
from pathlib import Path

from rlrepro.errors import InputError


def prepare_destination(out: Path, endings: Collection[str], flag: str = "--out") -> None:
    """Makes its folder, if need be."""
    if out.suffix.lower() not in endings or out.is_dir():
        raise InputError(f"{flag} {out}: name a file that ends in {' or '.join(endings)}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{flag} {out}: {error.strerror}; name a writable folder") from error
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{flag} {out}: its folder is read-only; name a writable one")
