"""Working a formula out on a table's rows, with an interval for each result."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sepset.causal.formula import Formula, Probability, check_cells, value
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints
from sepset.tables.training import Data

_BATCH = 1_000_000  # cells of all the resamples that are worked out at once


def default_resamples(level: float) -> int:
    """Enough for 25 to fall beyond each end."""
    return min(round(50 / (1 - level)), 50_000)


def stratum_name(data: Data, states: Iterable[tuple[int, int]]) -> str:
    return ", ".join(f"{data.names.labels[i]}={data.states[i].labels[state]}" for i, state in states)


def grouped(data: Data, columns: list[int]) -> tuple[Ints, Ints]:
    """A row of each joint state of these columns that occurs, and the position of each row's among those."""
    keys, span = np.zeros(data.codes.shape[1], np.int64), 1
    for i in columns:
        if span > 2**40:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        card = len(data.states[i]) + 2
        keys, span = keys * card + data.codes[i] + 1, span * card
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return first, groups


def totals(groups: Ints, weights: Floats, count: int) -> Floats:
    """(groups, resamples), from weights that are (rows, resamples)."""
    width = weights.shape[1]
    places = groups[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), weights.ravel(), count * width).astype(float).reshape(count, width)


def interval(draws: Floats, level: float) -> tuple[Floats, Floats]:
    """From the Bayesian bootstrap's plain, low and high draws, which are along the first axis.

    The low and high ones have one more row in each stratum, which counts against the end being found. For one
    proportion that is Clopper and Pearson's interval, so no event in a few rows still leaves room for some. No resample
    empties a stratum, and a thin one can move the ends by no more than its weight.
    """
    ends = []
    for side, sign in ((1, -1), (2, 1)):
        leaning = np.nan_to_num(draws[side], nan=max(sign, 0), posinf=1, neginf=-1)
        # The added rows all push one way, but the errors of many strata partly cancel. So their push counts for
        # no more than twice its own spread, which for one stratum is all of it.
        push = sign * (leaning - np.where(np.isfinite(draws[0]), draws[0], leaning))
        excess = np.maximum(push.mean(axis=-1) - 2 * push.std(axis=-1), 0)
        ends.append(np.quantile(leaning, (1 + sign * level) / 2, axis=-1) - sign * excess)
    return ends[0], ends[1]


def _sparing(counts: Floats) -> Floats:
    """Each stratum's chance of being given a row.

    A difference of two ends that each allow for the worst is far too wide. So two arms share about one row, as in a
    mid-p interval. A thin stratum still needs its own, since resamples show too little of its spread.
    """
    shares = counts / counts.sum(axis=tuple(range(counts.ndim - 1)))
    return np.asarray(np.sum(shares**2, axis=tuple(range(counts.ndim - 1))) + 1.5 / counts)


class Strata:
    """Works a formula out on weighted rows, for many weightings at once. Column i is the variable `axes[i]`."""

    def __init__(self, data: Data, axes: list[int], formula: Formula, n_outcomes: int) -> None:
        self._data, self._axes, self._formula, self._n_outcomes = data, axes, formula, n_outcomes
        self._cells: dict[frozenset[int], tuple[list[int], Any]] = {}
        if len(axes) > 60:
            raise InputError(f"this formula has {len(axes)} variables, which is more than any table can stratify")

    def _counts(self, variables: frozenset[int], weights: Floats) -> Floats:
        if variables not in self._cells:
            shape = [len(states) if v in variables else 1 for v, states in zip(self._axes, self._data.states)]
            check_cells(shape)
            self._cells[variables] = shape, np.ravel_multi_index(tuple(self._data.codes), shape, mode="clip")
        shape, cells = self._cells[variables]
        return totals(cells, weights, math.prod(shape)).reshape(*shape, -1)

    def resampled(self, count: int, rng: np.random.Generator, weights: Floats | None = None) -> Iterator[Floats]:
        """The Bayesian bootstrap's weights, as (rows, resamples), a batch at a time."""
        weights = self._data.weights if weights is None else weights
        step = max(_BATCH // max(math.prod(map(len, self._data.states)), len(weights)), 1)
        for done in range(0, count, step):
            yield rng.standard_gamma(weights[:, None], (len(weights), min(step, count - done)))

    def tables(self, weights: Floats, rng: np.random.Generator | None = None, seen: Floats | None = None) -> Floats:
        """The formula's table for each weighting. Given `rng`, also its ends with one more row in each stratum.

        `seen` has the rows' own weights, which are less if they stand in for others with gaps. With it, rows are added
        sparingly: see `_sparing`.
        """
        known: dict[Probability, tuple[Floats, Floats, Any]] = {}
        outcomes = set(self._axes[: self._n_outcomes])

        def term(probability: Probability, lean: int) -> Floats:
            if probability not in known:
                cells, whole = (self._counts(probability.given | of, weights) for of in (probability.of, set[int]()))
                # The shares of the strata themselves rest on all the rows, and need nothing added.
                thin = probability.given or probability.of & outcomes
                extra: Any = rng.standard_exponential(cells.shape) if rng and thin else 0
                if rng and seen is not None:
                    own = self._counts(probability.given, seen)
                    extra = extra * (rng.random(cells.shape) < _sparing(own)) * np.nan_to_num(whole / own, nan=1)
                known[probability] = cells, whole, extra
            cells, whole, extra = known[probability]
            return (cells + extra * (lean > 0)) / (whole + extra) if lean else cells / whole

        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            leans = (0, -1, 1) if rng else (0,)
            return np.array([value(self._formula, term, [*self._axes, -1], lean) for lean in leans])

    def effects(self, fixed: dict[int, int], weights: Floats, rng: np.random.Generator | None = None) -> Floats:
        """As `tables`, with some columns' states fixed: (leans, joint states of the rest, weightings)."""
        return at_states(self.tables(weights, rng), fixed)

    def first_empty(self, fixed: dict[int, int]) -> str:
        """A stratum with no rows that has the states set, although its other states do occur together."""
        data, chosen = self._data, {self._axes[axis] for axis in fixed}
        other = None
        for variables in sorted(self._cells.copy(), key=lambda each: (len(each), not each & chosen)):
            if variables.isdisjoint(self._axes[: self._n_outcomes]):
                needed = [variables - chosen] if variables & chosen else [variables - {v} for v in variables]
                empty = self._counts(variables, data.weights[:, None]) == 0
                for others in needed:
                    empty = empty & (self._counts(others, data.weights[:, None]) > 0)
                for cell in np.argwhere(empty).tolist():
                    shown = {axis: cell[axis] for axis, v in enumerate(self._axes) if v in variables}
                    if all(fixed.get(axis, state) == state for axis, state in shown.items()):
                        return stratum_name(data, shown.items())
                    # The formula may sum over the treatment too.
                    other = other or stratum_name(data, shown.items())
        return other or "one of the combinations of states that the formula conditions on"


def at_states(tables: Floats, states: Mapping[int, int | Ints]) -> Floats:
    """The part of `Strata.tables` that has these states of some columns, with all the columns' axes made one."""
    for column, chosen in states.items():
        tables = tables.take(np.atleast_1d(chosen), column + 1, mode="clip")
    return tables.reshape(len(tables), -1, tables.shape[-1])
