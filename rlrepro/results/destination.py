"""The file that a command is asked to write, checked before the long work."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.runs.folder.layout import RunFolder


def prepare_destination(out: Path, endings: Collection[str], flag: str = "--out") -> None:
    """Makes its folder, if need be."""
    if out.suffix.lower() not in endings or os.path.isdir(out):
        *others, last = endings
        choices = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"{flag} {out}: name a file that ends in {choices}")
    run = RunFolder(out.parent)
    try:
        if run.exists() and out in (run.config_path, run.manifest_path, run.metrics_path):
            raise InputError(f"{flag} {out}: that is one of the run's own files; name another")
        out.parent.mkdir(parents=True, exist_ok=True)
        # Writing ends in a rename, which would replace even a write-protected file.
        if out.exists() and not out.stat().st_mode & stat.S_IWUSR:
            raise InputError(f"{flag} {out}: it is write-protected; name another file")
    except OSError as error:
        raise InputError(f"{flag} {out}: {error.strerror}; name a writable folder") from error
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{flag} {out}: its folder is read-only; name a writable one")
