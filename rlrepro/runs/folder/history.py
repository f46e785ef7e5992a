"""Evenly spaced series of snapshots and clouds, which stay bounded however long the run."""

from collections.abc import Callable
from pathlib import Path

from rlrepro.runs.folder.layout import RunFolder

MAX_SERIES_BYTES = 512 * 2**20


class Series:
    """Keeps iteration 1, the last, and the multiples of a stride that doubles when room runs out.

    With `every`, the stride is that instead, without bound; 0 keeps nothing.
    """

    def __init__(self, folder: RunFolder, name: str, room: int, every: int | None = None) -> None:
        self._folder, self._name, self._room, self._every = folder, name, room, every

    def record(self, iteration: int, write: Callable[[Path], None], *, is_last: bool) -> None:
        if self._every == 0 or not (is_last or self._belongs(iteration, iteration)):
            return
        path = self._folder.new_file(self._name, iteration)
        write(path)
        self._room = min(self._room, max(2, MAX_SERIES_BYTES // path.stat().st_size))
        for number, old in self._folder.series(self._name).items():
            if number != iteration and not self._belongs(number, iteration):
                old.unlink()

    def cut_after(self, iteration: int) -> None:
        for number, path in self._folder.series(self._name).items():
            if number > iteration:
                path.unlink()

    def _belongs(self, number: int, newest: int) -> bool:
        stride = self._every or 1 << ((newest - 1) // self._room).bit_length()
        return number == 1 or number % stride == 0
