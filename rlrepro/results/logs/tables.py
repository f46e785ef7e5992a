"""Returns from a CSV file: a Monitor's, a library's progress, an export, or the user's own."""

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np

from rlrepro.errors import InputError
from rlrepro.results.logs import writers
from rlrepro.results.logs.layouts import KNOWN_NAMES, Layout, layout_of
from rlrepro.results.logs.writers import LogOptions, NoReturns, Series

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_THE_HEADER = 100
_SEED_COLUMNS = ("seed", "run", "run id", "run name", "trial", "trial id")
_EXPERIMENT_COLUMNS = (
    *("algorithm", "algo", "method", "experiment", "exp name"),
    *("env", "env id", "env name", "environment", "game", "phase", "mode", "split"),
)
_BLOCK = 2**16  # characters
_MOST_SEEDS_OF_ONE_ROW = 100  # more, and the column is of episodes' seeds
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass
class _Table:
    path: Path
    names: list[str]
    separator: str
    above: list[str]  # the lines before the header
    lines: MutableSequence[int] = field(default_factory=lambda: array("q"))
    cells: dict[str, list[str]] = field(default_factory=dict)  # of the columns that matter
    last_row: Sequence[str] = ()
    notes: tuple[str, ...] = ()


def read_table(path: Path, options: LogOptions) -> list[Series]:
    """A series for each seed in the file."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        table, layout = _header(path, file, options)
        figures = [*layout.returns.values(), *layout.counts]
        labels = writers.worded_as(table.names, (*_SEED_COLUMNS, *_EXPERIMENT_COLUMNS))
        _read_rows(table, file, figures, labels)
    found = [
        _series(table, layout, column, rows, run or seed)
        for run, column in layout.returns.items()
        for seed, rows in _rows_by_seed(table, layout, column).items()
    ]
    if not found:
        raise InputError(f"{path}: no episode has been logged; name a log that holds some")
    return found if len(found) > 1 else [replace(found[0], seed=None)]


def _header(path: Path, file: TextIO, options: LogOptions) -> tuple[_Table, Layout]:
    above: list[str] = []
    nearest: tuple[int, NoReturns] | None = None
    for line in islice(file, MAX_LINES_ABOVE_THE_HEADER):
        if len(line) > csv.field_size_limit():
            break
        if "\0" in line:
            raise InputError(f"{path}: not UTF-8 text, but perhaps UTF-16; save it as UTF-8")
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            try:
                return _Table(path, names, separator, above), layout_of(path, names, options)
            except NoReturns as error:  # of all the lines' errors, the header's tells the most
                known = len(writers.worded_as(names, KNOWN_NAMES))
                if known > (nearest[0] if nearest else 0) and len(names) > 1:
                    nearest = known, error
        above.append(line)
    if any(line.startswith("| ") for line in above) and any(x.startswith("---") for x in above):
        raise NoReturns(
            f"{path}: a logger's printed tables, whose figures are rounded; "
            "name the run's progress.csv, Monitor files or event files"
        )
    if nearest:
        raise nearest[1]
    raise NoReturns(
        f"{path}: no header row names the columns; a log is separated by commas, semicolons or "
        "tabs, with columns `steps` and `return`, or those that --step-column and --tag name"
    )


def _read_rows(table: _Table, file: TextIO, figures: list[str], labels: list[str]) -> None:
    table.cells = {name: [] for name in (*figures, *labels)}
    columns = [(table.names.index(name), cells) for name, cells in table.cells.items()]
    width = max(position for position, name in enumerate(table.names, 1) if name)
    rest, ended = chain(_read_plain_rows(table, file, width), file), True

    def lines() -> Iterator[str]:
        nonlocal ended
        for line in rest:
            ended = line.endswith(("\n", "\r"))
            yield line

    last = table.names[width - 1]
    for line, row in _rows(table, lines(), width):
        if len(row) < width or (
            not ended and len(row) == width and last in figures and _cut(row[-1], table.cells[last])
        ):
            table.notes = (f"{table.path}: line {line} is only half written, and is left out",)
            break
        table.lines.append(line)
        table.last_row = row
        for position, cells in columns:
            cells.append(row[position].strip())


def _read_plain_rows(table: _Table, file: TextIO, width: int) -> list[str]:
    """Quickly, while every line is whole and has no quote. Returns the lines that it has left."""
    while block := file.readlines(_BLOCK):
        text, separators = (
            table.separator.join(block),
            map(str.count, block, repeat(table.separator)),
        )
        if '"' in text or not text.endswith("\n") or set(separators) != {width - 1}:
            break
        first, every_cell = len(table.above) + len(table.lines) + 2, text.split(table.separator)
        table.lines.extend(range(first, first + len(block)))
        table.last_row = every_cell[-width:]
        for name, cells in table.cells.items():
            cells += map(str.strip, every_cell[table.names.index(name) :: width])
    return block


def _rows(table: _Table, lines: Iterator[str], width: int) -> Iterator[tuple[int, list[str]]]:
    """With their lines' numbers, and without empty rows. Only the last may be short."""
    reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True)
    first = line = len(table.above) + len(table.lines) + 2
    open_quote = "opens a quote that runs on over the next rows; close it, or take it out"
    try:
        for row in reader:
            if first + reader.line_num > line + 1 and _swallows_rows(row, table.separator, width):
                raise InputError(f"{table.path}: line {line} {open_quote}")
            if len(row) == width:
                yield line, row
            elif "".join(row).strip():
                more_follow = len(row) < width and any(map(str.strip, lines))
                if more_follow or "".join(row[width:]).strip():
                    raise InputError(
                        f"{table.path}: line {line} has {len(row)} cells, and the header {width}; "
                        "mend the line, and write decimals with a point"
                    )
                yield line, row
            line = first + reader.line_num
    except csv.Error as error:  # a cell is too long
        raise InputError(f"{table.path}: line {line} {open_quote}") from error


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    """A note may have several lines, but none of them is a row of figures."""
    within = (line.split(separator) for cell in row for line in cell.splitlines()[1:])
    return any(len(cells) >= width and any(map(_number, filter(None, cells))) for cells in within)


def _cut(cell: str, above: list[str]) -> bool:
    """Whether the end of a file without a last newline has lost digits that matter.

    Many a whole file lacks that newline, so the cell must also look short beside the others.
    """
    others = [other for other in above[-10:] if other and _number(other) is not None]
    if not others or not (cell := cell.strip()):
        return False
    if "e" in others[-1].lower():
        return len(cell.lstrip("-")) < len(others[-1].lstrip("-"))
    if "." in cell or "," in cell:
        return False
    wholes = [re.split("[.,]", other)[0] for other in others]
    return len(cell) < len(wholes[-1]) or not set(wholes) & set(others)


def _rows_by_seed(table: _Table, layout: Layout, column: str) -> dict[str | None, np.ndarray]:
    # A progress table has rows without an episode, but a length without a return is a fault.
    filled = table.cells[layout.counts[0] if layout.are_lengths else column]
    rows = np.flatnonzero(_are_filled(table.cells[column]) | _are_filled(filled))
    for name in writers.worded_as(table.cells, _EXPERIMENT_COLUMNS):
        values = sorted({table.cells[name][row] for row in rows})
        if len(values) > 1 and any(_number(value) is None for value in values):
            raise InputError(
                f"{table.path}: {name} is both {values[0]!r} and {values[1]!r}; "
                "give each a file of its own"
            )
    if not (names := writers.worded_as(table.cells, _SEED_COLUMNS)):
        return {None: rows} if len(rows) else {}
    by_seed: dict[str | None, list[int]] = defaultdict(list)
    for row in rows.tolist():
        by_seed[", ".join(f"{name} {table.cells[name][row]}" for name in names)].append(row)
    if len(by_seed) == len(rows) > _MOST_SEEDS_OF_ONE_ROW:
        raise InputError(
            f"{table.path}: every row has another {names[0]}; rename it if it is no run's own"
        )
    return {seed: np.array(own) for seed, own in by_seed.items()}


def _are_filled(cells: list[str]) -> np.ndarray:
    return np.fromiter(map(bool, cells), bool, len(cells))


def _series(table: _Table, layout: Layout, name: str, rows: np.ndarray, seed: str | None) -> Series:
    column = _Column(table, name, rows)
    returns = column.numbers()
    fault = writers.first_fault(returns, layout.is_mean)
    if layout.are_lengths and not np.isfinite(returns).all():
        fault = int(np.isfinite(returns).argmin())
    if fault is not None:
        column.refuse(fault, "a return must be a finite number")
    if not (known := np.isfinite(returns)).any():
        raise InputError(f"{table.path}: no episode has been logged; name a log that holds some")
    rows, returns = rows[known], returns[known]

    counted = _Column(table, layout.counts[0], rows)
    if len(layout.counts) > 1:
        first, *others = (_Column(table, name, rows).numbers() for name in layout.counts)
        if not all(np.array_equal(first, other) for other in others):
            raise writers.two_ways(table.path, "steps", layout.counts, "--step-column")
    steps = counted.counts(rising=not layout.are_lengths)
    if layout.is_mean and not layout.are_lengths:
        twice = (np.diff(steps) == 0) & (np.diff(returns) != 0)
        if 4 * twice.sum() > len(steps):
            counted.refuse(
                int(twice.argmax()) + 1, "several means share each step; add a column `seed`"
            )
    above = "".join(table.above)
    env = re.search(r'env_id"*: *"+([^"]+)"', above)
    return Series(
        path=table.path,
        writer=layout.writer,
        step_column=layout.counts[0],
        return_column=layout.metric,
        is_mean=layout.is_mean,
        steps=steps.cumsum() if layout.are_lengths else steps,
        returns=returns,
        seed=seed,
        from_lengths=layout.are_lengths,
        env=env[1] if env and env[1] != "None" else None,
        clock=_clock(above, dict(zip(table.names, table.last_row, strict=False))),
        notes=table.notes,
    )


def _clock(above: str, last_row: dict[str, str]) -> tuple[float, float] | None:
    began = re.search(r't_start"*: *(\d+\.?\d*)', above)
    lasted = _number(last_row.get("t", "0"))
    return (float(began[1]), float(began[1]) + lasted) if began and lasted else None


@dataclass(frozen=True)
class _Column:
    table: _Table
    name: str
    rows: np.ndarray

    def numbers(self, *, points_may_group: bool = False) -> np.ndarray:
        """With decimal points or decimal commas, and never a guess at which 1,234 is."""
        cells = self.table.cells[self.name]
        cells = cells if len(cells) == len(self.rows) else [cells[row] for row in self.rows]
        text = "".join(cells)
        commas, points = (
            next(row for row, cell in enumerate(cells) if mark in cell) if mark in text else None
            for mark in ",."
        )
        if commas is not None and points is not None:
            self.refuse(commas, "a column mixes commas and points; drop the thousands separators")
        marked = points if commas is None else commas
        in_doubt = commas is not None or points_may_group or self.table.separator == ";"
        with_marks = (cell for cell in cells if "," in cell or "." in cell)
        if marked is not None and in_doubt and all(map(_MAYBE_THOUSANDS.fullmatch, with_marks)):
            self.refuse(marked, "that may be a decimal or thousands; write it plainly")
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
        values = list(map(_number, cells))
        if None in values:
            self.refuse(values.index(None), "write a number, without thousands marks")
        return np.array(values)

    def counts(self, *, rising: bool) -> np.ndarray:
        values = self.numbers(points_may_group=True)
        whole = np.isfinite(values) & (values >= 0) & (values == values.round())
        self._require(whole, "give whole steps, from 0")
        if rising:
            remedy = "sort the rows, add a column `seed`, or call episodes' lengths `length`"
            self._require(np.diff(values, prepend=0) >= 0, f"the steps fall there; {remedy}")
            if len(values) > 1 and values[0] == values[-1]:
                self.refuse(1, f"the steps never grow; {remedy}")
        return values

    def _require(self, holds: np.ndarray, problem: str) -> None:
        if not holds.all():
            self.refuse(int(holds.argmin()), problem)

    def refuse(self, position: int, problem: str) -> NoReturn:
        table, row = self.table, self.rows[position]
        cell = table.cells[self.name][row][:40]
        raise InputError(
            f"{table.path}: line {table.lines[row]}: {self.name} is {cell!r}: {problem}"
        )


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-") or "nan")
    except ValueError:
        return None
