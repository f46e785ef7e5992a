"""Finds the first result in which someone's arrays depart from a trace. It needs only NumPy."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby
from math import prod
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from pydantic import ValidationError

from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.results.trace.layout import About, Arrays, meaning, row_stride, stage_of, thinned

Source = str | os.PathLike[str] | Mapping[str, Any]

# Tolerances, as shares of an array's largest entry.
_OF_A_RESULT, _OF_A_STEP, _OF_A_WEIGHT = 1e-4, 1e-3, 4 * float(np.finfo(np.float32).eps)
_GRADIENT_ROUNDING = 1e-6  # about what PyTorch and TensorFlow differ by
_FLOOR = 5e-6  # absolute, for a mean whose terms nearly cancel
_USUAL_FACTORS = (-1, 0.5, 2, 1 / 32, 1 / 16, 16, 32)  # a sign, a half, or a sum for a mean


@dataclass(frozen=True)
class Difference:
    array: str
    where: str  # and by how much, in words
    index: list[int] | None  # of the largest error; None if the shapes differ
    error: float | None  # None also where the user's number is not finite
    tolerance: float | None  # at that index
    explanations: list[str]


@dataclass(frozen=True, repr=False)
class Comparison:
    """It is true if the arrays agree, and prints as the command does."""

    agrees: bool
    first_difference: str | None
    differences: list[Difference]  # the first array of each stage that differs, in order
    agreeing: list[str]  # stages
    not_given: list[str]  # stages, or the missing arrays of a stage that was given in part
    ignored: list[str]  # arrays that the trace does not have

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        lines = [f"AGREES: {', '.join(self.agreeing)}"]
        if self.differences:
            first, *later = self.differences
            lines = [f"DIFFERS, first in {first.array} ({meaning(first.array)})"]
            lines += [f"  {line}" for line in (first.where, *first.explanations)]
            lines += ["Later differences, which may follow from it:"] if later else []
            lines += [f"  {'; '.join([each.array, *each.explanations])}" for each in later]
        listed = {
            "Agrees": self.agreeing if self.differences else [],
            "Not given": self.not_given,
            "Ignored, since the trace has no such arrays": self.ignored,
        }
        return "\n".join([*lines, *(f"{k}: {', '.join(v)}" for k, v in listed.items() if v)])


def compare_traces(reference: Source, mine: Source) -> Comparison:
    """As `rlrepro trace --compare`. Each is a .npz file, or a dictionary of arrays."""
    trace = _Trace(*_read(reference, "the reference"))
    label, given = _read(mine, "your arrays")
    trace.check(label, given)

    differences, agreeing, not_given = [], [], []
    for stage, group in groupby(trace.about.results, stage_of):
        names = list(group)
        results = {name: _Result(trace, name, given[name]) for name in names if name in given}
        not_given += [name for name in names if name not in given] if results else [stage]
        if wrong := [result for result in results.values() if not result.agrees]:
            explanations = [
                f"yours is what results when {when}"
                for number, when in enumerate(trace.about.variants)
                if wrong[0].changes_in_variant(number)
                and all(result.equals_variant(number) for result in results.values())
            ]
            differences.append(wrong[0].difference(explanations))
        elif results:
            agreeing.append(stage)
    first = differences[0].array if differences else None
    ignored = [name for name in given if name not in trace.arrays]
    return Comparison(not differences, first, differences, agreeing, not_given, ignored)


class _Trace:
    def __init__(self, label: str, arrays: Arrays) -> None:
        self.arrays = arrays
        try:
            self.about = About.model_validate_json(str(arrays.get("about")))
            needed = {*self.about.inputs, *self.about.results, "variant_places", "variant_values"}
        except ValidationError:
            needed = None
        if needed is None or needed - arrays.keys():
            raise InputError(
                f"{label}: it is not a whole trace that this rlrepro can read; name first the file "
                "that `rlrepro trace CONFIG --out` wrote, and then your own"
            )

    def check(self, label: str, given: Arrays) -> None:
        missing = [name for name in self.about.results if name not in given]
        for name, array in given.items():
            # Passing over a misspelt result could turn a difference into an agreement.
            if name not in self.arrays and (near := get_close_matches(name, missing, 1, 0.8)):
                raise InputError(f"{label}: the trace has no '{name}'; did you mean '{near[0]}'?")
            if name in self.about.results and array.dtype.kind not in "biuf":
                raise InputError(f"{label}: {name} holds {array.dtype}; give plain numbers")
        if missing == list(self.about.results):
            stages = ", ".join(dict.fromkeys(map(stage_of, missing)))
            raise InputError(f"{label}: it has none of the trace's results; give any of {stages}")
        for name in (name for name in self.about.inputs if name in given):
            ours, theirs = self.arrays[name], given[name]
            comparable = theirs.shape == ours.shape and theirs.dtype.kind in "biuf"
            if comparable and not np.allclose(theirs, ours):
                raise InputError(
                    f"{label}: its {name} is not the trace's; compute from the trace's inputs, "
                    "and save only the results"
                )


class _Result:
    """One of the user's arrays beside ours."""

    def __init__(self, trace: _Trace, name: str, given: np.ndarray) -> None:
        self.trace, self.name, self.given = trace, name, given
        self.shape, self.ours = trace.about.results[name], trace.arrays[name].astype(float)
        self.mine = self._in_our_shape(given.astype(float))
        # Weights are judged by their step, which is small beside them.
        self.before = name.removeprefix("new_").removeprefix("final_")
        self.is_weights = self.before != name
        self.start = thinned(trace.arrays[self.before]) if self.is_weights else np.zeros(())

    @property
    def agrees(self) -> bool:
        return self.mine is not None and self._match(self.mine, self.ours)

    def equals_variant(self, number: int) -> bool:
        return self.mine is not None and self._has_sample(self.mine, number)

    def changes_in_variant(self, number: int) -> bool:
        return not self._has_sample(self.ours, number)

    def difference(self, explanations: list[str]) -> Difference:
        if self.mine is None:
            where = f"yours has the shape {list(self.given.shape)}, and ours {list(self.shape)}"
            hints = ["yours may be transposed"] if self.given.shape == self.shape[::-1] else []
            return Difference(self.name, where, None, None, None, hints)
        errors, allowed = abs(self.mine - self.ours), self._allowed(self.ours)
        wrong = ~(errors <= allowed)
        worst = np.unravel_index(np.where(wrong, errors, 0).argmax(), errors.shape)
        index, tolerance = [int(n) for n in worst], float(allowed[worst])
        where = f"yours is {self.mine[worst]:.7g} and ours {self.ours[worst]:.7g}"
        where += f", off by {errors[worst]:.2g} where {tolerance:.2g} is allowed"
        if index:
            index[0] *= row_stride(self.shape)
            where = f"at {index} {where}; {wrong.sum()} of {wrong.size} differ"
        error = float(errors[worst]) if np.isfinite(errors[worst]) else None
        explanations = explanations or self._patterns(self.mine)
        return Difference(self.name, where, index, error, tolerance, explanations)

    def _patterns(self, mine: np.ndarray) -> list[str]:
        """What no variant is needed for: another order, or a constant factor."""
        ours, step, our_step = self.ours, mine - self.start, self.ours - self.start
        if not np.isfinite(mine).all() or not our_step.any():
            return []
        in_order = (np.sort(x, axis=None).reshape(ours.shape) for x in (mine, ours))
        if not self.is_weights and self._match(*in_order):
            return ["yours has the same numbers in another order"]
        factor = np.sum(step * our_step) / np.sum(our_step * our_step)
        if ours.size == 1:  # any two numbers differ by some factor
            factor = min(_USUAL_FACTORS, key=lambda usual: abs(usual - factor))
        if abs(factor) > 1e-6 and self._match(self.start + step / factor, ours):
            return [f"{'your step' if self.is_weights else 'yours'} is {factor:.4g} times ours"]
        return []

    def _has_sample(self, array: np.ndarray, variant: int) -> bool:
        row = variant, list(self.trace.about.results).index(self.name)
        places, values = (self.trace.arrays[f"variant_{key}"][row] for key in ("places", "values"))
        theirs = array.copy()
        theirs.flat[places] = values
        return self._match(array, theirs)

    def _in_our_shape(self, given: np.ndarray) -> np.ndarray | None:
        """It may be flat, or have axes of length 1."""
        if given.shape == self.ours.shape:
            return given
        sides = tuple(side for side in self.shape if side != 1)
        fits = given.squeeze().shape in (sides, (prod(sides),))
        return thinned(given.reshape(self.shape)) if fits else None

    def _match(self, mine: np.ndarray, expected: np.ndarray) -> bool:
        finite = np.isfinite(expected).all()
        return bool(finite and (abs(mine - expected) <= self._allowed(expected)).all())

    def _allowed(self, expected: np.ndarray) -> np.ndarray:
        """The error of each entry."""
        if self.trace.arrays[self.name].dtype.kind == "i":
            return np.zeros(expected.shape)
        if not self.is_weights:
            return np.full(expected.shape, _OF_A_RESULT * _largest(expected) + _FLOOR)
        share = np.full(expected.shape, _OF_A_STEP)
        gradient = self.trace.arrays.get(self.before.replace("weights", "gradients"))
        if gradient is not None:  # Adam divides by a gradient's size, and so magnifies its rounding
            size = np.where(gradient == 0, np.inf, abs(gradient))
            share += np.minimum(_GRADIENT_ROUNDING * _largest(gradient) / size, 2)
        return share * _largest(expected - self.start) + _OF_A_WEIGHT * _largest(expected)


def _largest(array: np.ndarray) -> float:
    return float(abs(array).max())


def _read(source: Source, what: str) -> tuple[str, Arrays]:
    """What errors call it, and its arrays."""
    if isinstance(source, Mapping):
        try:
            return what, {name: np.asarray(array) for name, array in source.items()}
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{what}: give NumPy arrays; {error}") from error
    path = user_path(source)
    try:
        with path.open("rb") as file:
            return str(path), {name: np.asarray(x) for name, x in NpzFile(file).items()}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a .npz file") from error
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path}: it is not a whole .npz of plain arrays; write it with "
            "numpy.savez(path, advantages=..., ...)"
        ) from error
