"""Episodes that were played since the last checkpoint, so that a stopped run need not repeat them.

A generation that starts again asks for the same jobs, and an outcome depends on its job alone. So
the run's journal is only a cache: whatever is missing from it is played, with the same bits.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from time import perf_counter
from typing import NamedTuple

import numpy as np

from rlrepro.core.algorithm import Journal
from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Job, encode, own_vectors
from rlrepro.neuroevolution.genomes.genome import pack

# Quick episodes share a record. A kill loses only those that ended this soon after the last one.
RECORD_SECONDS = 0.1
_KEY_BYTES = 16


class Result(NamedTuple):
    outcome: Outcome
    novelty: float  # NaN where there is no archive to measure it against


Results = dict[int, Result]  # by the job's position


class Recall:
    """Follows one list of jobs at a time. A record is that list's key, and some of its results."""

    def __init__(self, journal: Journal | None) -> None:
        self._journal = journal
        self._earlier: dict[bytes, list[bytes]] = defaultdict(list)
        for record in () if journal is None else journal.records():
            self._earlier[record[:_KEY_BYTES]].append(record[_KEY_BYTES:])
        self._recalled_seconds = 0.0
        self._due = perf_counter() + RECORD_SECONDS

    def clock(self) -> float:
        """Seconds, in which recalled episodes count for as long as they once took."""
        return perf_counter() + self._recalled_seconds

    def begin(self, phase: str, jobs: Sequence[Job], broadcast: Broadcast) -> Results:
        """What earlier processes recorded of these jobs."""
        self._work = phase, jobs, broadcast
        self._key = _key(*self._work) if self._earlier else b""
        self._unwritten: Results = {}
        recalled: Results = {}
        for record in self._earlier.pop(self._key, ()):
            results, seconds = _unpacked(record)
            recalled |= results
            self._recalled_seconds += seconds
        self._since = perf_counter()
        return recalled

    def add(self, results: Results) -> None:
        self._unwritten |= results
        if perf_counter() >= self._due:
            self.write()

    def end(self) -> None:
        """Jobs that were all over before a record fell due are as quickly played again."""
        if self._key:
            self.write()

    def write(self) -> None:
        if self._journal is None or not self._unwritten:
            return
        self._key, now = self._key or _key(*self._work), perf_counter()
        self._journal.append(self._key + _packed(self._unwritten, now - self._since))
        self._unwritten, self._since, self._due = {}, now, now + RECORD_SECONDS


def _key(phase: str, jobs: Sequence[Job], broadcast: Broadcast) -> bytes:
    """Of all that differs between the calls of one run."""
    parents, rows = encode(jobs)
    arrays = [rows, *pack(parents).values(), broadcast.vector]
    arrays += [vector.theta for vector in own_vectors(jobs).values()]
    if normaliser := broadcast.spec.normaliser:
        arrays += [normaliser.mean, normaliser.std]
    digest = sha256(phase.encode())
    for array in arrays:
        digest.update(b"" if array is None else array.tobytes())
    return digest.digest()[:_KEY_BYTES]


def _packed(results: Results, seconds: float) -> bytes:
    outcomes = [outcome for outcome, _ in results.values()]
    table = [
        (position, novelty, score, signs, length, cut, len(behaviour), sums is not None)
        for position, ((score, signs, length, behaviour, cut, sums, _), novelty) in results.items()
    ]
    file = io.BytesIO()
    for array in (
        np.array(seconds),
        np.array(table, np.float64),
        np.concatenate([outcome.behaviour for outcome in outcomes]),
        np.array([o.observation_sums for o in outcomes if o.observation_sums is not None]),
    ):
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpacked(record: bytes) -> tuple[Results, float]:
    file = io.BytesIO(record)
    seconds, table, behaviours, all_sums = (np.load(file) for _ in range(4))
    results, start, sums = {}, 0, iter(all_sums)
    for position, novelty, score, signs, length, cut, rows, observed in table.tolist():
        behaviour, start = behaviours[start : start + int(rows)], start + int(rows)
        own_sums = next(sums) if observed else None
        outcome = Outcome(score, signs, int(length), behaviour, bool(cut), own_sums)
        results[int(position)] = Result(outcome, novelty)
    return results, float(seconds)
