"""Working a formula out on a table's rows, with an interval for each result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepset.causal.formula import Formula, Probability, check_cells, value
from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.tables.training import Data


class Strata:
    """Works a formula out on weighted rows. Column i of the data is the variable `axes[i]`."""

    def __init__(self, data: Data, axes: list[int], formula: Formula, fixed: dict[int, int], n_outcomes: int) -> None:
        self._data, self._axes, self._formula, self._fixed, self._n_outcomes = data, axes, formula, fixed, n_outcomes
        self._cells: dict[frozenset[int], tuple[list[int], Any]] = {}
        if len(axes) > 60:
            raise InputError(f"this formula has {len(axes)} variables, which is more than any table can stratify")

    def _counts(self, variables: frozenset[int], weights: Floats) -> Floats:
        if variables not in self._cells:
            shape = [len(states) if v in variables else 1 for v, states in zip(self._axes, self._data.states)]
            check_cells(shape)
            self._cells[variables] = shape, np.ravel_multi_index(tuple(self._data.codes), shape, mode="clip")
        shape, cells = self._cells[variables]
        return np.bincount(cells, weights, math.prod(shape)).astype(float).reshape(shape)

    def effects(self, weights: Floats, rng: np.random.Generator | None = None) -> list[Floats]:
        """The effect on rows of these weights. Given `rng`, also its ends with one more row in each stratum."""
        known: dict[Probability, tuple[Floats, Floats, Any]] = {}
        outcomes = set(self._axes[: self._n_outcomes])

        def term(probability: Probability, lean: int) -> Floats:
            if probability not in known:
                cells = self._counts(probability.of | probability.given, weights)
                # The shares of the strata themselves rest on all the rows, and need nothing added.
                thin = rng is not None and (probability.given or probability.of & outcomes)
                extra = rng.standard_exponential(cells.shape) if rng and thin else 0
                known[probability] = cells, self._counts(probability.given, weights), extra
            cells, totals, extra = known[probability]
            return (cells + extra * (lean > 0)) / (totals + extra) if lean else cells / totals

        found = []
        for lean in (0, -1, 1) if rng else (0,):
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                table = value(self._formula, term, self._axes, lean)
            for axis, state in self._fixed.items():
                table = table.take([state], axis, mode="clip")
            found.append(table.ravel())
        return found

    def interval(self, level: float, resamples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """By the Bayesian bootstrap, with one more row in each stratum that counts against the end being found.

        For one proportion that is Clopper and Pearson's interval, so no event in a few rows still leaves room for
        some. No resample empties a stratum, and a thin one can move the ends by no more than its weight.
        """
        draws = np.array([self.effects(rng.gamma(self._data.weights), rng) for _ in range(resamples)])
        point, ends = self.effects(self._data.weights)[0], []
        for side, sign in ((1, -1), (2, 1)):
            leaning = np.nan_to_num(draws[:, side], nan=max(sign, 0), posinf=1)
            # The added rows all push one way, but the errors of many strata partly cancel. So their push counts for
            # no more than twice its own spread, which for one stratum is all of it.
            push = sign * (leaning - np.where(np.isfinite(draws[:, 0]), draws[:, 0], leaning))
            excess = np.maximum(push.mean(axis=0) - 2 * push.std(axis=0), 0)
            ends.append(np.quantile(leaning, (1 + sign * level) / 2, axis=0) - sign * excess)
        return np.clip(ends[0], 0, point), np.clip(ends[1], point, np.maximum(point, 1))

    def first_empty(self) -> str:
        """A stratum with no rows that has the states set, although its other states do occur together."""
        data, chosen = self._data, {self._axes[axis] for axis in self._fixed}
        for variables in sorted(self._cells.copy(), key=lambda each: (len(each), not each & chosen)):
            if variables.isdisjoint(self._axes[: self._n_outcomes]):
                needed = [variables - chosen] if variables & chosen else [variables - {v} for v in variables]
                empty = self._counts(variables, data.weights) == 0
                for others in needed:
                    empty = empty & (self._counts(others, data.weights) > 0)
                for cell in np.argwhere(empty).tolist():
                    shown = {axis: cell[axis] for axis, v in enumerate(self._axes) if v in variables}
                    if all(self._fixed.get(axis, state) == state for axis, state in shown.items()):
                        return ", ".join(f"{data.names.labels[i]}={data.states[i].labels[s]}" for i, s in shown.items())
        return "one of the combinations of states that the formula conditions on"
