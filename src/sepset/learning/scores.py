"""The scores of families, from compiled counts."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats, Ints, starts
from sepset.query.data import Data
from sepset.runtime.buffers import floats
from sepset.runtime.jit import helper, kernel, unsigned
from sepset.runtime.threads import each

BIC, BDEU, LIKELIHOOD = range(3)
MOST_ENTRIES = 1_000_000  # in a table that the search may form


class _Table(NamedTuple):
    """Complete rows. Each variable also lists the rows in which it is not in its commonest state."""

    codes: NDArray[np.int32]
    weights: Floats
    cards: Ints
    common: Ints
    start: Ints
    rows: NDArray[np.uint32]
    kind: int
    strength: float  # BIC's penalty for a parameter, or BDeu's equivalent sample size


class Scores:
    def __init__(self, data: Data, kind: int, sample_size: float, threads: int) -> None:
        data, self._cache = data.distinct(), dict[tuple[int, tuple[int, ...]], tuple[float, Floats]]()
        common = np.array([np.bincount(column, minlength=1).argmax() for column in data.codes], np.int64)
        rows = [np.flatnonzero(column != state).astype(np.uint32) for column, state in zip(data.codes, common)]
        strength = {BIC: math.log(max(data.weights.sum(), 1)) / 2, BDEU: sample_size, LIKELIHOOD: 0.0}[kind]
        self._table = _Table(
            data.codes,
            data.weights,
            data.cards,
            common,
            starts([*map(len, rows)]),
            np.concatenate(rows),
            kind,
            strength,
        )
        self._threads = threads if sum(map(len, rows)) > 300_000 else 1

    def around(self, child: int, parents: tuple[int, ...]) -> tuple[float, Floats]:
        """A family's score; and its gain if each variable joined or left the parents, which is -inf if out of reach."""
        if (child, parents) not in self._cache:
            table, gains = self._table, np.full(len(self._table.cards), -np.inf)
            cells, counts, score = _family(table, child, np.array(parents, np.int64))
            others = np.array([v for v in range(len(gains)) if v != child and v not in parents], np.int64)
            shares = [others[i :: self._threads].copy() for i in range(self._threads)]
            each(lambda share: _with_each(table, child, cells, counts, share, gains), shares, self._threads)
            for axis, parent in enumerate(parents):
                fewer = counts.reshape(int(table.cards[list(parents[:axis])].prod()), table.cards[parent], -1).sum(
                    axis=1
                )
                gains[parent] = _score_of(table, child, fewer.ravel())
            self._cache[child, parents] = score, gains - score
        return self._cache[child, parents]


@helper
def _score(table: _Table, k: int, counts: Floats) -> float:
    """Of a table with a row of k counts for each combination of the parents."""
    n_rows, score = len(counts) // k, 0.0
    prior = table.strength / len(counts)
    for row in range(n_rows):
        total = 0.0
        for count in counts[row * k : (row + 1) * k]:
            if count > 0:
                total += count
                score += (
                    math.lgamma(count + prior) - math.lgamma(prior) if table.kind == BDEU else count * math.log(count)
                )
        if total > 0:
            score -= (
                math.lgamma(total + k * prior) - math.lgamma(k * prior)
                if table.kind == BDEU
                else total * math.log(total)
            )
    return score if table.kind == BDEU else score - table.strength * n_rows * (k - 1)


@kernel
def _score_of(table: _Table, child: int, counts: Floats) -> float:
    return _score(table, table.cards[child], counts)


@kernel
def _family(table: _Table, child: int, parents: Ints) -> tuple[NDArray[np.uint32], Floats, float]:
    """Each row's cell, the cells' counts, and their score."""
    cells, size = np.zeros(len(table.weights), np.uint32), 1
    for i in range(len(parents) + 1):
        v = parents[i] if i < len(parents) else child
        column, k = table.codes[v], np.uint32(table.cards[v])
        for row in range(len(cells)):
            cells[row] = cells[row] * k + np.uint32(column[row])
        size *= table.cards[v]
    counts = floats(size, 0.0)
    for row in range(len(cells)):
        counts[cells[row]] += table.weights[row]
    return cells, counts, _score(table, table.cards[child], counts)


@kernel
def _with_each(
    table: _Table, child: int, cells: NDArray[np.uint32], counts: Floats, others: Ints, scores: Floats
) -> None:
    """The family's score with each of the others as one more parent."""
    k, size = table.cards[child], len(counts)
    now = _score(table, k, counts)
    for v in others:
        # A likelihood is at most 1, so BIC cannot rise if the penalty alone is worse than the present score.
        penalty = table.strength * (size // k) * table.cards[v] * (k - 1)
        if size * table.cards[v] > MOST_ENTRIES or (table.kind == BIC and -penalty < now):
            continue
        split, column = floats(size * table.cards[v], 0.0), table.codes[v]
        for row in table.rows[table.start[v] : table.start[v + 1]]:
            split[unsigned(column[row] * size + cells[row])] += table.weights[row]
        # The commonest state has what the others leave.
        for cell in range(size):
            left = counts[cell]
            for state in range(table.cards[v]):
                left -= split[state * size + cell]
            split[table.common[v] * size + cell] = left if left > 1e-12 * counts[cell] else 0.0
        scores[v] = _score(table, k, split)
