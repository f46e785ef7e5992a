"""The file that the user asks us to write. The rule: we replace only files that we wrote."""

import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.files import atomic_path, keep_receipt, receipt, user_path


class Destination:
    """Checked, and its folder made, before the long work; checked again as it is written.

    A file is ours if we hold a receipt for its exact bytes, so one that the user has edited since
    is theirs. `is_ours` also admits a format that says who wrote it, from any machine.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        endings: Collection[str] = (),
        flag: str = "--out",
        is_ours: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self.path, self._is_ours = user_path(path), is_ours
        self._label = f"{flag} {self.path}".lstrip()
        if endings and (self.path.suffix.lower() not in endings or os.path.isdir(self.path)):
            *others, last = endings
            choices = f"{', '.join(others)} or {last}" if others else last
            raise InputError(f"{self._label}: name a file that ends in {choices}")
        self._check()

    def write(self, content: bytes | str) -> None:
        with self.partial() as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def partial(self) -> Iterator[Path]:
        """A path to write to, which becomes the file only if the block ends well."""
        with atomic_path(self.path) as partial:
            yield partial
            self._check()
            keep_receipt("files", _sha256(partial))

    def _check(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists() or self.path.is_symlink():
                self._require_replaceable()
        except (FileExistsError, NotADirectoryError) as error:
            raise InputError(f"{self._label}: its folder is a file; name another file") from error
        except OSError as error:
            raise InputError(f"{self._label}: {error.strerror}; name another file") from error
        if not os.access(self.path.parent, os.W_OK):
            raise InputError(f"{self._label}: its folder is read-only; name a writable one")

    def _require_replaceable(self) -> None:
        path, found = self.path, self.path.stat()
        # Writing ends in a rename, which would replace even a write-protected file.
        if not found.st_mode & stat.S_IWUSR:
            raise InputError(f"{self._label}: it is write-protected; name another file")
        if not path.is_file() or not (
            found.st_size == 0 or self._is_ours(path) or receipt("files", _sha256(path)).exists()
        ):
            raise InputError(
                f"{self._label}: it exists, and rlrepro did not write it here, or it has been "
                "edited since; name another file, or delete it"
            )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
