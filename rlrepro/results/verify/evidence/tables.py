"""One log file's returns, and reading them from a CSV file: a Monitor's, or a plain one."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np

from rlrepro.errors import InputError

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_THE_HEADER = 100
# Column names, best first. Letter case, spaces and punctuation do not count.
RETURN_COLUMNS = (
    *("r", "return", "returns", "episode return", "episodic return", "charts/episodic_return"),
    *("episode reward", "reward", "rewards", "score", "rollout/ep_rew_mean", "eprewmean"),
    *("mean return", "mean reward", "value"),
)
STEP_COLUMNS = (
    *("steps", "step", "global step", "timesteps", "timestep", "total timesteps", "total steps"),
    *("time/total_timesteps", "misc/total_timesteps", "env steps", "frames", "frame"),
)
LENGTH_COLUMNS = ("l", "length", "lengths", "episode length", "episodic length")
_SEED_COLUMNS = ("seed", "run")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, kw_only=True)
class LogFile:
    path: Path
    name: str  # of the column or tag that holds the returns
    returns: np.ndarray
    steps: np.ndarray  # at which each was logged
    of_one_environment: bool = False  # the steps are sums of its episodes' lengths
    in_frames: bool = False  # by the file's own word
    env: str | None = None
    clock: tuple[float, float] | None = None  # when it began and ended


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]
    returns: int
    counts: int
    above: str  # the text before it

    def find(self, wanted: Sequence[str]) -> int | None:
        return _find(self.names, wanted)


def read_table(path: Path, column: str | None = None) -> LogFile:
    """`column` names the returns, in place of the usual names."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = _header(path, file, (column,) if column else RETURN_COLUMNS)
            return _body(path, header, file)
    except (OSError, csv.Error) as error:
        raise InputError(f"{path}: {error}; name a readable CSV file") from error


def _header(path: Path, file: TextIO, return_columns: Sequence[str]) -> _Header:
    above: list[str] = []
    for line in islice(file, MAX_LINES_ABOVE_THE_HEADER):
        for separator in SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            returns, counts = (
                _find(names, return_columns),
                _find(names, STEP_COLUMNS + LENGTH_COLUMNS),
            )
            if returns is not None and counts is not None:
                return _Header(len(above) + 1, separator, names, returns, counts, "".join(above))
        above.append(line)
    raise InputError(
        f"{path}: no header row names the columns; a log is UTF-8 text, separated by commas, "
        "semicolons or tabs, with a column `steps` (or `l`, each episode's length) and a column "
        f"`{return_columns[0] if len(return_columns) == 1 else 'return'}`, or one that --tag names"
    )


def _body(path: Path, header: _Header, file: TextIO) -> LogFile:
    are_lengths = header.find(STEP_COLUMNS) is None
    lines, returns, counts, last = [], [], [], []
    seed, seeds = header.find(_SEED_COLUMNS), set()
    for line, row in _rows(path, header, file):
        # A progress table has rows without an episode, but a length without a return is a fault.
        if row[header.returns].strip() or (are_lengths and row[header.counts].strip()):
            lines.append(line)
            returns.append(row[header.returns])
            counts.append(row[header.counts])
            seeds.add(None if seed is None else row[seed].strip())
            last = row
    if not lines:
        raise InputError(f"{path}: no episode has been logged; name a log that holds some")
    if len(seeds) > 1:
        raise InputError(f"{path}: holds {len(seeds)} seeds; give each a file of its own")
    steps = _Column(path, header, header.counts, lines, counts).counts(rising=not are_lengths)
    env = re.search(r'env_id"*: *"+([^"]+)"', header.above)
    return LogFile(
        path=path,
        name=header.names[header.returns].strip(),
        returns=_Column(path, header, header.returns, lines, returns).numbers(),
        steps=steps.cumsum() if are_lengths else steps,
        of_one_environment=are_lengths,
        in_frames=header.counts == header.find(("frames", "frame")),
        env=env[1] if env and env[1] != "None" else None,
        clock=_clock(header, last),
    )


def _rows(path: Path, header: _Header, file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """Without empty rows, or a last one that a running program has only begun to write."""
    width = max(position for position, name in enumerate(header.names, 1) if name.strip())
    reader = csv.reader(file, delimiter=header.separator, skipinitialspace=True)
    for row in reader:
        line = header.line + reader.line_num
        if len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
            yield line, row
        elif "".join(row).strip() and (len(row) > width or any(map(str.strip, file))):
            raise InputError(
                f"{path}: line {line} has {len(row)} cells, and the header {width}; "
                "mend the line, and write decimals with a point"
            )


def _clock(header: _Header, last_row: list[str]) -> tuple[float, float] | None:
    began, seconds = re.search(r't_start"*: *(\d+\.?\d*)', header.above), header.find(("t",))
    with suppress(ValueError):
        if began and seconds is not None:
            return float(began[1]), float(began[1]) + float(last_row[seconds].replace(",", "."))
    return None


@dataclass(frozen=True)
class _Column:
    path: Path
    header: _Header
    position: int
    lines: list[int]
    cells: list[str]

    def numbers(self, *, points_may_group: bool = False) -> np.ndarray:
        """With decimal points or decimal commas, and never a guess at which 1,234 is."""
        commas, points = self._first_with(","), self._first_with(".")
        if commas is not None and points is not None:
            self._refuse(commas, "a column mixes commas and points; drop the thousands separators")
        marked = points if commas is None else commas
        in_doubt = commas is not None or points_may_group or self.header.separator == ";"
        if marked is not None and in_doubt:
            cells = (cell.strip() for cell in self.cells if "," in cell or "." in cell)
            if all(map(_MAYBE_THOUSANDS.fullmatch, cells)):
                self._refuse(marked, "that may be a decimal or thousands; write it plainly")
        values = np.fromiter(map(_number, self.cells), float, len(self.cells))
        self._require(np.isfinite(values), "write a finite number, without thousands marks")
        return values

    def counts(self, *, rising: bool) -> np.ndarray:
        values = self.numbers(points_may_group=True)
        self._require((values >= 0) & (values % 1 == 0), "give whole steps, from 0")
        if rising:
            remedy = "sort the rows, give each seed a file, or call episodes' lengths `length`"
            self._require(np.diff(values, prepend=0) >= 0, f"the steps fall there; {remedy}")
            if len(values) > 1 and values[0] == values[-1]:
                self._refuse(1, f"the steps never grow; {remedy}")
        return values

    def _first_with(self, mark: str) -> int | None:
        return next((row for row, cell in enumerate(self.cells) if mark in cell), None)

    def _require(self, holds: np.ndarray, problem: str) -> None:
        if not holds.all():
            self._refuse(int(holds.argmin()), problem)

    def _refuse(self, row: int, problem: str) -> NoReturn:
        name, cell = self.header.names[self.position].strip(), self.cells[row][:40]
        raise InputError(f"{self.path}: line {self.lines[row]}: {name} is {cell!r}: {problem}")


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    keys = [_key(name) for name in names]
    return next((keys.index(key) for key in map(_key, wanted) if key in keys), None)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
