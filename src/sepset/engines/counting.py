"""Counting the rows of a table of states, (variables, rows), where -1 is missing."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats, Ints
from sepset.model.packed import Hypergraph, Packed
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, kernel, unsigned


@kernel
def distinct_rows(codes: NDArray[np.int32], weights: Floats) -> tuple[Ints, Floats]:
    """The first of each set of equal rows of positive weight, and the set's weight."""
    n_rows, bits = len(weights), 1
    hashes = integers(n_rows, 0)
    for v in range(len(codes)):
        for row in range(n_rows):
            hashes[row] = (hashes[row] + codes[v, row] + 2) * 0x2545F4914F6CDD1D
    while 1 << bits < 2 * n_rows:
        bits += 1
    slots = integers(1 << bits, -1)
    rows = integers(n_rows, 0)
    totals = floats(n_rows, 0.0)
    count = 0
    for row in range(n_rows):
        at = hashes[row] >> (64 - bits) & (len(slots) - 1)
        while weights[row]:
            if slots[at] < 0:
                slots[at], rows[count], count = count, row, count + 1
            first = rows[slots[at]]
            equal = hashes[first] == hashes[row]
            for v in range(len(codes) if equal and first != row else 0):
                equal &= codes[v, first] == codes[v, row]
            if equal:
                totals[slots[at]] += weights[row]
                break
            at = (at + 1) & (len(slots) - 1)
    return rows[:count], totals[:count]


@helper
def _find_cells(graph: Hypergraph, factor: int, codes: NDArray[np.int32], cells: Ints) -> None:
    """Each row's entry in a factor's table, or -1 if the row does not show all of its variables."""
    for row in range(len(cells)):
        cells[row] = 0
    for i in range(graph.start[factor], graph.start[factor + 1]):
        v = graph.variables[i]
        column, card = codes[v], graph.cards[v]
        for row in range(len(cells)):
            cells[row] = cells[row] * card + column[row] if (column[row] | cells[row]) >= 0 else -1


@kernel
def family_counts(packed: Packed, codes: NDArray[np.int32], weights: Floats) -> Floats:
    """For each entry of each table, the weight of the rows that show all of it."""
    counts = floats(len(packed.values), 0.0)
    cells = integers(len(weights), 0)
    for f in range(len(packed.at)):
        _find_cells(packed.graph, f, codes, cells)
        for row in range(len(cells)):
            if cells[row] >= 0:
                counts[unsigned(packed.at[f] + cells[row])] += weights[row]
    return counts


@kernel
def row_scores(logs: Packed, codes: NDArray[np.int32]) -> Floats:
    """For each complete row, the sum of its entries in these log tables."""
    scores = floats(codes.shape[1], 0.0)
    cells = integers(len(scores), 0)
    for f in range(len(logs.at)):
        _find_cells(logs.graph, f, codes, cells)
        for row in range(len(cells)):
            scores[row] += logs.values[unsigned(logs.at[f] + cells[row])]
    return scores
