"""Sequences of findings by position, laid end to end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Flags, Floats, Ints, ranges, starts
from sepset.model.evidence import Evidence
from sepset.model.labels import MISSING


class Series(NamedTuple):
    """A row is a step. The rows before `first` have been seen already, and are there only for the lags to read."""

    codes: NDArray[np.int32]  # (variables, rows): a state, or MISSING
    numbers: Floats  # (variables, rows), with NaN where missing. It has no variables if none is Gaussian.
    steps: Ints  # each row's place in its sequence
    first: int = 0
    soft: Mapping[int, Floats] = {}  # some variables' likelihoods, as (rows from `first`, states)
    ahead: Flags | None = None  # In a forecast, the rows that it is for. Nothing new is observed in them.

    @classmethod
    def unobserved(cls, n: int, measured: bool, steps: Ints) -> Series:
        codes, numbers = np.empty((n, len(steps)), np.int32), np.empty((n * measured, len(steps)))
        codes.fill(MISSING)
        numbers.fill(np.nan)
        return cls(codes, numbers, steps)

    @property
    def n_rows(self) -> int:
        return len(self.steps)

    @property
    def offsets(self) -> Ints:
        """Where each sequence begins, and then the end."""
        return np.append(np.flatnonzero(self.steps == 0), self.n_rows)

    def rows(self, span: slice) -> Series:
        """Some of the rows, with their hard findings alone."""
        return Series(self.codes[:, span].copy(), self.numbers[:, span].copy(), self.steps[span].copy())

    def after(self, history: Series) -> Series:
        """The same sequence, going on from those rows."""
        codes, numbers = (
            np.concatenate((history.codes, self.codes), 1),
            np.concatenate((history.numbers, self.numbers), 1),
        )
        steps = np.concatenate((history.steps, self.steps + (history.steps.item(-1) + 1)))
        ahead = None if self.ahead is None else np.append(np.zeros(history.n_rows, np.bool_), self.ahead)
        return Series(codes, numbers, steps, history.n_rows, self.soft, ahead)

    def extended(self, count: int) -> Series:
        """With that many unobserved rows after each sequence, or by themselves if there is none."""
        lengths = np.diff(self.offsets) if self.n_rows else np.zeros(1, np.int64)
        longer = Series.unobserved(len(self.codes), bool(len(self.numbers)), ranges(0 * lengths, lengths + count))
        old, ahead = ranges(starts(lengths + count)[:-1], lengths), np.ones(longer.n_rows, np.bool_)
        longer.codes[:, old], longer.numbers[:, old], ahead[old] = self.codes, self.numbers, False
        return longer._replace(ahead=ahead)

    def seen(self, variable: int) -> Flags:
        shown: Flags = self.codes[variable] >= 0
        return shown | ~np.isnan(self.numbers[variable]) if len(self.numbers) else shown

    def hold(self, static: frozenset[int]) -> int | None:
        """Repeats each static variable's finding in the later rows of its sequence.

        A row that has another is left with it. Returns the first such row, or None.
        """
        clashes, rows = list[int](), np.arange(self.n_rows)
        for v in static:
            seen = self.seen(v)
            source = np.maximum.accumulate(np.where(seen | (self.steps == 0), rows, 0))
            for cells in (self.codes[v], *self.numbers[v : v + 1]):
                cells[:] = cells[source]
                before = cells[:-1]
                differs = (cells[1:] != before) & (self.steps[1:] > 0) & (before == before)
                clashes += (np.flatnonzero(differs & seen[source[:-1]])[:1] + 1).tolist()
        return min(clashes, default=None)

    def evidence(self, row: int) -> Evidence:
        hard = {v: code for v, code in enumerate(self.codes[:, row].tolist()) if code >= 0}
        numbers = {v: number for v, number in enumerate(self.numbers[:, row].tolist()) if number == number}
        return Evidence(hard, {v: own[row - self.first] for v, own in self.soft.items()}, numbers=numbers)
