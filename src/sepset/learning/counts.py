"""Counting the rows of a table over any few variables, as scores and tests of independence both need."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats, Ints, starts
from sepset.runtime.buffers import empty, integers
from sepset.runtime.jit import allocating_helper, inlined, kernel, signed, unsigned
from sepset.tables.training import Data

MOST_ENTRIES = 1_000_000  # in a table that a search may form
_MOST_TABULATED = 1 << 14
# A row's weight and its cell share an integer. Counting then reads one number for each row, and adds exactly.
_CELL_BITS, _WEIGHT_BITS = 20, 42
_CELL = (1 << _CELL_BITS) - 1


class Table(NamedTuple):
    """Complete rows. Each variable's state, but its commonest, lists its rows from `start[first[variable] + state]`."""

    codes: NDArray[np.int32]
    weights: Ints  # in units, and shifted to leave room for a cell
    unit: float
    cards: Ints
    common: Ints
    first: Ints
    start: Ints
    rows: NDArray[np.uint32]
    n_log_n: Floats  # for small whole counts, if every count is whole


def table_of(data: Data) -> Table:
    data = data.distinct()
    first, total = starts(data.cards), float(data.weights.sum())
    common, start, rows = _rows_by_state(data.codes, first)
    counts = np.arange(0.0 if (data.weights % 1).any() else min(total + 1, _MOST_TABULATED))
    unit = math.ldexp(1.0, math.frexp(max(data.weights.max(initial=0), total / 2**20))[1] - _WEIGHT_BITS)
    weights = np.rint(data.weights / unit).astype(np.int64) << _CELL_BITS
    return Table(
        data.codes, weights, unit, data.cards, common, first, start, rows, counts * np.log(np.maximum(counts, 1))
    )


@kernel
def _rows_by_state(codes: NDArray[np.int32], first: Ints) -> tuple[Ints, Ints, NDArray[np.uint32]]:
    common, start = integers(len(codes), 0), integers(first[-1] + 2, 0)
    for v in range(len(codes)):
        counts = start[first[v] + 2 : first[v + 1] + 2]
        for row in range(codes.shape[1]):
            counts[unsigned(codes[v, row])] += 1
        for state in range(len(counts)):
            common[v] = state if counts[state] > counts[common[v]] else common[v]
        counts[common[v]] = 0
    for i in range(1, len(start)):
        start[i] += start[i - 1]
    rows = empty(start[-1], np.uint32)
    for v in range(len(codes)):
        for row in range(codes.shape[1]):
            if codes[v, row] != common[v]:
                state = unsigned(first[v] + codes[v, row] + 1)
                rows[unsigned(start[state])] = row
                start[state] += 1
    return common, start, rows


@inlined
def n_log_n(table: Table, count: float) -> float:
    if count < len(table.n_log_n):
        return float(table.n_log_n[unsigned(int(count))])
    return count * math.log(count) if count > 0 else 0.0


@allocating_helper
def family_cells(table: Table, child: int, parents: Ints) -> tuple[Ints, Ints]:
    """Each row's weight and cell, and the cells' counts in units. The child is the fastest axis."""
    cells, size = np.zeros(len(table.weights), np.uint32), 1
    for i in range(len(parents) + 1):
        v = parents[i] if i < len(parents) else child
        column, k = table.codes[v], np.uint32(table.cards[v])
        for row in range(len(cells)):
            cells[row] = cells[row] * k + np.uint32(column[row])
        size *= table.cards[v]
    counts, entries = integers(size, 0), empty(len(cells), np.int64)
    for row in range(len(cells)):
        entries[row] = table.weights[row] | signed(cells[row])
        counts[cells[row]] += table.weights[row] >> _CELL_BITS
    return entries, counts


@allocating_helper
def split_by(table: Table, entries: Ints, counts: Ints, v: int) -> Ints:
    """Those counts in each state of one more variable, which is the slowest axis."""
    size = len(counts)
    split = integers(size * table.cards[v], 0)
    for state in range(table.cards[v]):
        own, at = split[state * size :], table.first[v] + state
        for i in range(unsigned(table.start[at]), unsigned(table.start[at + 1])):
            entry = entries[table.rows[i]]
            own[unsigned(entry & _CELL)] += entry >> _CELL_BITS
    # The commonest state has what the others leave.
    for cell in range(size):
        left = counts[cell]
        for state in range(table.cards[v]):
            left -= split[state * size + cell]
        split[table.common[v] * size + cell] = left
    return split
