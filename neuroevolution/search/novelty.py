"""Novelty: the mean distance from a behaviour to its k nearest neighbours (Lehman and Stanley)."""

import zlib
from bisect import insort
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rlrepro.core.algorithm import State

# Between two behaviours, the shorter lengthened by repeating its last row:
# - euclidean: one norm over all elements, as upstream's code has it.
# - squared: its square, as the papers have it for final positions.
# - stepwise: the sum of each step's norm, as Conti et al. have it for Atari.
Distance = Literal["euclidean", "squared", "stepwise"]

_BLOCK = 32  # steps in a row of a trajectory's outline
_EXACT_WIDTH = 256  # up to which float32 holds a sum of squared byte differences exactly


def distance(first: np.ndarray, second: np.ndarray, kind: Distance) -> float:
    """Of two trajectories [steps, width], or two points [width]."""
    return _combine(_squared_by_step(np.atleast_2d(first), np.atleast_2d(second)), kind)


def mean_behaviour(behaviours: Sequence[np.ndarray]) -> np.ndarray:
    """Trajectories are lengthened alike first. A single one keeps its compact type."""
    if len(behaviours) == 1:
        return behaviours[0]
    if behaviours[0].ndim == 2:
        steps = max(map(len, behaviours))
        behaviours = [_lengthened(behaviour, steps) for behaviour in behaviours]
    return np.asarray(np.mean(behaviours, axis=0, dtype=np.float64), np.float32)


class PointArchive:
    """GA-NS's: a random share of all the final behaviours so far."""

    def __init__(self, neighbours: int, kind: Distance, probability: float) -> None:
        self._neighbours, self._kind, self._probability = neighbours, kind, probability
        self.points = np.zeros(0, np.uint8)  # [n, width] once a behaviour's width is known

    def novelty(self, points: np.ndarray) -> np.ndarray:
        """Of each point [n, width], among the other points and the archive."""
        from scipy.spatial import KDTree

        known = np.concatenate([points, self.points.reshape(-1, points.shape[1])], dtype=np.float64)
        if len(known) < 2:
            return np.zeros(len(points))
        # The nearest of all is the point itself.
        ranks = list(range(2, min(self._neighbours + 1, len(known)) + 1))
        nearest, _ = KDTree(known).query(known[: len(points)], k=ranks)
        return (np.square(nearest) if self._kind == "squared" else nearest).mean(axis=1)

    def admit(self, points: np.ndarray, rng: np.random.Generator) -> None:
        lucky = points[rng.random(len(points)) < self._probability]
        self.points = np.concatenate([self.points.reshape(-1, points.shape[1]), lucky])


class Archive:
    """NS-ES's: its agents' behaviours, points or trajectories. Nothing is ever removed."""

    def __init__(self, neighbours: int, kind: Distance) -> None:
        self._neighbours, self._kind = neighbours, kind
        self._clear()

    def _clear(self) -> None:
        self.entries: list[np.ndarray] = []
        self._outlines: list[np.ndarray] = []
        self._points = np.zeros(0)
        self._deflated: list[bytes] = []  # of trajectories, once each, for every later checkpoint

    def add(self, behaviour: np.ndarray) -> None:
        self.entries.append(behaviour)
        if behaviour.ndim == 2:
            self._outlines.append(_outline(behaviour))

    def novelty(self, behaviour: np.ndarray) -> float:
        search = self._nearest_trajectories if behaviour.ndim == 2 else self._nearest_points
        return float(np.mean(search(behaviour)))

    def state(self) -> State:
        if not self._outlines:
            return {"points": np.array(self.entries)}
        # Column by column, since most bytes of RAM stay the same for many steps.
        fresh = self.entries[len(self._deflated) :]
        self._deflated += [zlib.compress(entry.tobytes(order="F")) for entry in fresh]
        return {
            "deflated": np.frombuffer(b"".join(self._deflated), np.uint8),
            "sizes": np.array([len(entry) for entry in self._deflated]),
            "width": self.entries[0].shape[1],
            "dtype": self.entries[0].dtype.name,
        }

    def restore(self, state: State) -> None:
        self._clear()
        if "points" in state:
            self.entries = list(state["points"])
            return
        for part in np.split(state["deflated"], np.cumsum(state["sizes"])[:-1]):
            self._deflated.append(part.tobytes())
            columns = np.frombuffer(zlib.decompress(self._deflated[-1]), state["dtype"])
            self.add(columns.reshape(state["width"], -1).T.copy())

    def _nearest_points(self, point: np.ndarray) -> np.ndarray:
        if len(self._points) != len(self.entries):
            self._points = np.array(self.entries, np.float64)
        nearest = np.sort(np.square(self._points - point).sum(axis=1))[: self._neighbours]
        return nearest if self._kind == "squared" else np.sqrt(nearest)

    def _nearest_trajectories(self, trajectory: np.ndarray) -> np.ndarray:
        """Exact, but skips the entries whose outlines already lie too far away."""
        outline = _outline(trajectory)
        bounds = [
            self._lower_bound(outline, other, max(len(trajectory), len(entry)))
            for entry, other in zip(self.entries, self._outlines, strict=True)
        ]
        nearest: list[float] = []
        for number in np.argsort(bounds, kind="stable"):
            if len(nearest) >= self._neighbours and bounds[number] > nearest[self._neighbours - 1]:
                break
            insort(nearest, distance(trajectory, self.entries[number], self._kind))
        return np.array(nearest[: self._neighbours])

    def _lower_bound(self, first: np.ndarray, second: np.ndarray, steps: int) -> float:
        """Over a block, |Σ d| ≤ Σ |d| and |Σ d|² ≤ block · Σ |d|²."""
        squares = _squared_by_step(first, second)[: steps // _BLOCK]
        return _combine(squares if self._kind == "stepwise" else squares / _BLOCK, self._kind)


def _outline(trajectory: np.ndarray) -> np.ndarray:
    """Sums over blocks of steps. The last lies past the end, so it repeats as the end does."""
    blocks = len(trajectory) // _BLOCK + 2
    rows = _lengthened(trajectory, blocks * _BLOCK).reshape(blocks, _BLOCK, -1)
    return rows.sum(axis=1, dtype=np.int16 if rows.dtype == np.uint8 else np.float64)


def _lengthened(trajectory: np.ndarray, steps: int) -> np.ndarray:
    return np.pad(trajectory, [(0, steps - len(trajectory)), (0, 0)], mode="edge")


def _squared_by_step(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    short, long = (first, second) if len(first) <= len(second) else (second, first)
    are_bytes = first.dtype == second.dtype == np.uint8 and first.shape[1] <= _EXACT_WIDTH
    difference: np.ndarray = long.astype(np.float32 if are_bytes else np.float64)
    difference[: len(short)] -= short
    difference[len(short) :] -= short[-1]
    return np.einsum("ij,ij->i", difference, difference).astype(np.float64)


def _combine(squares: np.ndarray, kind: Distance) -> float:
    if kind == "stepwise":
        return float(np.sqrt(squares).sum())
    return float(squares.sum() if kind == "squared" else np.sqrt(squares.sum()))
