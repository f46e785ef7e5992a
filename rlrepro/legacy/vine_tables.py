"""The `.dat` tables of upstream's inspector, VINE.

A row is the behaviour, the fitness, and then the recipe. Nothing states the behaviour's width or
which writer made the file, so both are inferred from the parent's and the offspring's rows.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rlrepro.errors import InputError

# Upstream's largest table, 10,000 offspring with trajectories of 2,000 numbers, is about 300 MB.
MAX_FILE_BYTES = 2**30
MAX_ROWS = 1_000_000
MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 32 * MAX_COLUMNS
RAM_BYTES = 128

Writer = Literal["mujoco_es", "atari_es", "atari_ga"]


@dataclass(frozen=True, eq=False)
class Generation:
    """Arrays have a row for each offspring."""

    writer: Writer
    behaviours: np.ndarray  # [n, width]; uint8 for RAM
    fitness: np.ndarray
    lengths: np.ndarray | None  # the MuJoCo writer leaves them out
    episode_seeds: np.ndarray
    noise_indices: list[np.ndarray]  # one for ES, the whole genome for GA
    signs: np.ndarray
    sigma: float
    parent_behaviour: np.ndarray
    parent_fitness: float


def generation_folders(run: Path) -> dict[int, Path]:
    """By generation, in order. `run` may also be its `snapshots` folder, or one generation's."""
    candidates = [*run.glob("snapshots/snapshot_gen_*"), *run.glob("snapshot_gen_*"), run.resolve()]
    named = ((re.fullmatch(r"snapshot_gen_([0-9]{1,9})", path.name), path) for path in candidates)
    return dict(sorted((int(match[1]), path) for match, path in named if match and path.is_dir()))


def member(folder: Path, kind: Literal["parent", "offspring"], ending: str) -> Path:
    return folder / f"snapshot_{kind}_{folder.name.removeprefix('snapshot_gen_')}{ending}"


def read_generation(folder: Path) -> Generation:
    path = member(folder, "offspring", ".dat")
    parent = _read_rows(member(folder, "parent", ".dat"))[0]
    rows = _read_rows(path)
    writer, width = _infer_layout(path, parent, rows)

    if writer == "atari_ga":
        table = np.array([row[: width + 2] for row in rows])
        seeds = np.array([row[-1] for row in rows])
        indices = [_counts(path, "noise index", row[width + 2 : -1]) for row in rows]
        signs = np.ones(len(rows))
    else:
        table = np.asarray(rows)
        seed_column, index_column = (-3, -2) if writer == "mujoco_es" else (-2, -3)
        seeds = table[:, seed_column]
        indices = list(_counts(path, "noise index", table[:, index_column, None]))
        signs = table[:, -1].copy()

    behaviours = table[:, :width]
    is_ram = writer != "mujoco_es" and width == RAM_BYTES and _are_bytes(behaviours)
    return Generation(
        writer=writer,
        behaviours=behaviours.astype(np.uint8 if is_ram else np.float32),
        fitness=table[:, width].copy(),
        lengths=None if writer == "mujoco_es" else _counts(path, "length", table[:, width + 1]),
        episode_seeds=_counts(path, "episode seed", seeds),
        noise_indices=indices,
        signs=signs,
        sigma=float(parent[-1]),
        parent_behaviour=parent[:width],
        parent_fitness=float(parent[width]),
    )


def _infer_layout(
    path: Path, parent: np.ndarray, rows: np.ndarray | list[np.ndarray]
) -> tuple[Writer, int]:
    """The writer and the behaviour's width."""
    if isinstance(rows, np.ndarray) and (np.abs(rows[:, -1]) == 1).all():
        if rows.shape[1] == len(parent) + 2 and len(parent) > 2:
            return "mujoco_es", len(parent) - 2
        if rows.shape[1] == len(parent) + 1 and len(parent) > 4:
            return "atari_es", len(parent) - 4
    # GA rows end in a genome of any length. Upstream's reducer turns their RAM into two numbers.
    width = RAM_BYTES if len(parent) > RAM_BYTES and _are_bytes(parent[:RAM_BYTES]) else 2
    widths = sorted({len(row) for row in rows})
    if widths[0] >= width + 4 and len(parent) >= width + 5 and _ends_like_a_genome(parent, width):
        return "atari_ga", width
    found = str(widths[0]) if len(widths) == 1 else f"{widths[0]} to {widths[-1]}"
    raise InputError(
        f"{path}: rows of {found} numbers, beside a parent's row of {len(parent)}, fit none of "
        "VINE's layouts (MuJoCo ES, Atari ES, Atari GA); check that no row is cut short"
    )


def _ends_like_a_genome(parent: np.ndarray, width: int) -> bool:
    """An Atari ES parent has one number between its length and σ; a GA parent has two or more."""
    recipe = parent[width + 1 : -1]
    return bool(((recipe >= 0) & (recipe == np.round(recipe))).all())


def _are_bytes(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 255) & (values == np.round(values))).all())


def _counts(path: Path, what: str, values: np.ndarray) -> np.ndarray:
    """The writers put down integers as floats."""
    wrong = (values < 0) | (values >= 2**32) | (values != np.round(values))
    if wrong.any():
        raise InputError(
            f"{path}: {values[wrong][0]:g} cannot be a row's {what}, which is a whole number "
            "below 2^32; check that no row is cut short"
        )
    return values.astype(np.int64)


def _read_rows(path: Path) -> np.ndarray | list[np.ndarray]:
    """A table where all rows are equally wide, or else a list of rows."""
    lines = _read_lines(path)
    try:
        table = np.loadtxt(lines.values(), comments=None, ndmin=2)
        if table.shape[1] <= MAX_COLUMNS and _fit_float32(table).all():
            return table
    except ValueError:
        pass
    # Rows of several widths, or a fault whose line we want to name.
    return [_parse_row(path, number, line) for number, line in lines.items()]


def _read_lines(path: Path) -> dict[int, str]:
    """The lines that hold something, by line number."""
    lines: dict[int, str] = {}
    try:
        if not path.is_file():
            raise InputError(f"{path} is missing; restore it, or remove its generation's folder")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _beyond_limit(path, f"{MAX_FILE_BYTES:,} bytes")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), 1):
                if len(line) > MAX_ROW_BYTES:
                    raise _beyond_limit(path, f"{MAX_ROW_BYTES:,} bytes in a row")
                if number > MAX_ROWS:
                    raise _beyond_limit(path, f"{MAX_ROWS:,} rows")
                if not line.isspace():
                    lines[number] = line
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from error
    if not lines:
        raise InputError(f"{path} has no rows; restore it, or remove its generation's folder")
    return lines


def _parse_row(path: Path, number: int, line: str) -> np.ndarray:
    words = line.split()
    if len(words) > MAX_COLUMNS:
        raise _beyond_limit(path, f"{MAX_COLUMNS:,} numbers in a row")
    try:
        row = np.array(words, dtype=np.float64)
    except ValueError as error:
        raise InputError(
            f"{path}, line {number}: {str(error)[:80]}; rows hold numbers separated by spaces"
        ) from error
    if not _fit_float32(row).all():
        raise InputError(
            f"{path}, line {number}: {row[~_fit_float32(row)][0]} is not a finite 32-bit number; "
            "remove that row"
        )
    return row


def _fit_float32(values: np.ndarray) -> np.ndarray:
    return np.abs(values) <= np.finfo(np.float32).max


def _beyond_limit(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is beyond the limit of {limit}; check that it is a VINE table")
