"""Observations that are numbers or vectors: reading them, and what is known of them before any model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_floats
from sepset.model.labels import is_null
from sepset.runtime.jit import lean_kernel
from sepset.sequences.tagger import where

_MANY = 1000
_LARGEST = 1e100
_LARGEST_COUNT = 1e10  # Beyond it, rounding shows in the logarithm of a factorial.


class Points:
    """`values` is (positions, dimensions), with NaN where one is missing."""

    def __init__(self, values: Floats, has_gaps: bool) -> None:
        self.values, self.has_gaps = values, has_gaps

    def take(self, rows: Ints) -> Points:
        return Points(self.values[rows], self.has_gaps)

    @cached_property
    def overall(self) -> tuple[Floats, Floats]:
        """The mean and variance of each dimension, from some of the points. A constant one gets a variance of 1."""
        moments = np.zeros((2, self.values.shape[1]))
        _find_moments(self.values, 1 if self.has_gaps else max(1, len(self.values) // 5000), moments)
        return moments[0], moments[1]

    @cached_property
    def flat_directions(self) -> Floats:
        """An orthonormal basis, in units of the spread, of the directions in which no point differs from another."""
        constant = ~(np.fmin.reduce(self.values) < np.fmax.reduce(self.values))
        others = self.values[:, ~constant]
        whole = others[~np.isnan(others).any(axis=1)]
        axes = np.eye(len(constant))
        if len(whole) <= 2 * len(constant) or constant.all():
            return axes[:, constant]
        scaled = (whole - whole.mean(axis=0)) / np.sqrt(self.overall[1][~constant] * len(whole))
        _, sizes, directions = np.linalg.svd(scaled, full_matrices=False)
        return np.hstack((axes[:, constant], axes[:, ~constant] @ directions[sizes < 1e-7].T))

    @cached_property
    def tabled(self) -> tuple[Points, Ints | None]:
        """For many small counts in one dimension: each value once, and each position's row. Otherwise itself."""
        n, width = self.values.shape
        if width > 1 or n < _MANY or not (most := np.fmax.reduce(self.values, None)) < n // 4:
            return self, None
        rows = np.nan_to_num(self.values, nan=most + 1) if self.has_gaps else self.values
        return Points(np.append(np.arange(most + 1), np.nan)[:, None], True), rows.ravel().astype(np.int64)

    @cached_property
    def patterns(self) -> tuple[Ints, Ints]:
        """The positions, in runs that lack the same dimensions; and the offsets of those runs."""
        n = len(self.values)
        if not self.has_gaps:
            return np.arange(n), np.array([0, n] if n else [0])
        lacking = np.packbits(np.isnan(self.values), axis=1)
        order = np.lexsort(lacking.T)
        return order, np.r_[0, np.flatnonzero(np.diff(lacking[order], axis=0).any(axis=1)) + 1, n]


def looks_continuous(sequence: Any) -> bool:
    """Whether some observation is a vector, or a number that is not whole."""
    if isinstance(sequence, np.ndarray) and sequence.dtype != object:
        return sequence[:1].size > 1 or (sequence.dtype.kind == "f" and bool((sequence > np.floor(sequence)).any()))
    if isinstance(sequence, str) or set(map(type, sequence)) <= {str, int, bool, type(None)}:
        return False
    return any(np.ndim(x) or (isinstance(x, float | np.floating) and x > np.floor(x)) for x in sequence)


def width_of(sequences: Sequence[Any]) -> int:
    """The number of dimensions, by the first observation."""
    first = next((x for x in chain.from_iterable(sequences) if not is_null(x)), 0)
    if not (width := np.array(first, object).size):
        raise InputError("the first observation is an empty vector; write None for a missing one")
    return width


def _rows_of(sequence: Any, width: int, name: str) -> Floats:
    if width > 1 and isinstance(sequence, list | tuple):
        sequence = [[None] * width if is_null(x) else x for x in sequence]
    rows = as_floats(sequence, name)
    if not rows.ndim or rows.size != len(sequence) * width:
        hint = "; for one sequence of numbers pass [X]" if not rows.ndim else ""
        raise InputError(f"{name} has shape {rows.shape}, but an observation has {width} dimensions{hint}")
    return rows


def read_points(sequences: Sequence[Any], offsets: Ints, width: int, counts: bool) -> Points:
    own = (width,), () if width == 1 else None
    if not all(type(x) is np.ndarray and x.dtype.kind in "fiub" and x.shape[1:] in own for x in sequences):
        end_to_end = len(sequences) != len(offsets) - 1
        sequences = [_rows_of(x, width, "X" if end_to_end else f"sequence {i}") for i, x in enumerate(sequences)]
    if len(sequences) == 1 and sequences[0].dtype == np.float64 and sequences[0].flags.carray:
        flat = sequences[0].ravel()
    else:
        flat = np.concatenate(sequences, axis=None, dtype=np.float64) if len(sequences) else np.empty(0)
    fault, has_gaps = _survey(flat, counts)
    if fault >= 0:
        rule = "a count is a whole number from 0 to 1e10" if counts else "that is beyond 1e100"
        raise InputError(f"the observation at {where(offsets, fault // width)} holds {flat[fault]:.15g}: {rule}")
    return Points(flat.reshape(-1, width), has_gaps)


@lean_kernel
def _survey(values: Floats, counts: bool) -> tuple[int, bool]:
    """The place of the first value that is out of range, or -1; and whether any is missing."""
    least, most = (0.0, _LARGEST_COUNT) if counts else (-_LARGEST, _LARGEST)
    has_gaps, is_plain = False, not counts
    for at in range(0 if counts else len(values)):  # With no branch, this loop runs on vectors.
        is_plain &= abs(values[at]) <= most
    for at in range(0 if is_plain else len(values)):
        value = values[at]
        if value != value:
            has_gaps = True
        elif value < least or value > most or (counts and value != math.ceil(value)):
            return at, has_gaps
    return -1, has_gaps


@lean_kernel
def _find_moments(values: Floats, step: int, moments: Floats) -> None:
    """Sums are taken about a dimension's first value, so that a constant one has no variance at all."""
    for d in range(values.shape[1]):
        origin, count, total, squares = 0.0, 0, 0.0, 0.0
        for t in range(0, len(values), step):
            if values[t, d] == values[t, d]:
                origin = origin if count else values[t, d]
                gap = values[t, d] - origin
                count, total, squares = count + 1, total + gap, squares + gap * gap
        shift = total / max(count, 1)
        variance = squares / max(count, 1) - shift * shift
        moments[0, d], moments[1, d] = origin + shift, variance if variance > 1e-280 else 1.0
