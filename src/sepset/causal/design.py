"""A table's columns as matrices of numbers for models to learn from, whatever their units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.causal.study import numbers_of
from sepset.errors import TooExpensive
from sepset.model.arrays import Flags, Floats
from sepset.model.intervals import Bins
from sepset.model.states import REAL
from sepset.tables.numbers import MOST_NUMBERS
from sepset.tables.training import Data

_FEW_STATES, _SKEWED = 6, 1.0
_MOST_ENTRIES = 300_000_000
_KNOTS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
FAR = 4.0  # standard deviations, past which a term that is not linear stays level


class Design(NamedTuple):
    """Both are (terms, rows), and centred."""

    linear: Floats  # terms that every model has
    curved: Floats  # terms of one column each, which a model may choose from, on one scale

    def taken(self, rows: Flags) -> Design:
        return Design(self.linear.compress(rows, axis=1), self.curved.compress(rows, axis=1))

    def beside(self, term: Floats) -> Design:
        return Design(np.vstack([self.linear, term]), self.curved)


def _standard(numbers: Floats) -> Floats:
    centred = numbers - numbers.mean()
    centred /= np.abs(centred).max() or 1.0
    return np.asarray(centred / (centred.std() or 1.0))


def _terms(z: Floats) -> tuple[list[Floats], list[Floats]]:
    """A standardised column's linear terms; and its curves, which are powers, ranks, a logarithm, hinges and steps."""
    low, high = np.quantile(z, [0.05, 0.95])
    # The column's scale is that of the bulk of its rows, which one wild number does not move.
    reach = 0.75 * (high - low) or FAR
    near = z.clip(low - reach, high + reach)
    z, near = ((each - near.mean()) / (near.std() or 1.0) for each in (z, near))
    ordered, every = np.sort(z), max(len(z) // 200, 1)
    knots = ordered[(_KNOTS * len(z)).astype(np.int64)]
    ranks = np.interp(z, ordered[::every], np.linspace(-1, 1, len(z))[::every])
    lowest = ordered[0] - (knots[0] - ordered[0]) / 2 - 1e-6
    hinges, steps = [np.maximum(near - knot, 0) for knot in knots], [1.0 * (z > knot) for knot in knots[1:-1]]
    curves = [z - near, near * near, near * near * near, ranks, ranks * ranks * ranks, np.log(z - lowest)]
    curves += [*hinges, *steps]
    # A line through a long tail would give its rows extreme chances, so it must earn its place, as the first curve.
    linear = [near, *[_standard(ranks)] * bool(abs(np.mean(curves[2])) > _SKEWED)]
    for curve in curves:
        # Most are much like the column itself, and are known for what they add only once that is taken out.
        curve -= curve.mean()
        bend = math.sqrt(max(np.mean(curve * curve) - np.mean(curve * linear[-1]) ** 2, 0))
        curve /= max(bend, 1e-3)
    return linear, curves


def is_trend(data: Data, column: int) -> bool:
    """Whether its states are numbers, such as years of school, and too many for each to start with its own term."""
    states = data.states[column]
    return _FEW_STATES < len(states) <= MOST_NUMBERS and not isinstance(states, Bins) and states.moments() is not None


def design(data: Data, columns: list[int], curves: bool = True) -> Design:
    """A gap is a state of its own. Without `curves`, every state has its term among the linear ones."""
    n, linear, curved = len(data.weights), list[Floats](), list[Floats]()
    if (entries := n * sum(len(data.states[i]) or 16 for i in columns)) > _MOST_ENTRIES:
        raise TooExpensive(f"the models need a matrix of {entries:,} numbers, and the limit is {_MOST_ENTRIES:,}")
    for i in columns:
        codes, numbers, states = data.codes[i], numbers_of(data, i), data.states[i]
        occurring = np.flatnonzero(np.bincount(codes + 1)) - 1
        flags = [1.0 * (codes == state) for state in occurring[len(occurring) <= 2 :]]
        if numbers is not None and (states is REAL or (curves and is_trend(data, i))):
            z = _standard(np.where(codes < 0, np.nanmean(numbers), numbers))
            lines, bends = _terms(z) if curves else ([z], [])
            linear += [*lines, *[1.0 * (codes < 0)] * bool(occurring[0] < 0)]
            curved += [*bends, *map(_standard, flags)]
        else:
            linear += flags
    matrices = np.array(linear).reshape(-1, n), np.array(curved).reshape(-1, n)
    for matrix in matrices:
        matrix -= matrix.mean(axis=1, keepdims=True)
    return Design(*matrices)
