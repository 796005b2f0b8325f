"""The scores of families, from compiled counts."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Flags, Floats, Ints, starts
from sepset.runtime.buffers import empty, floats, integers
from sepset.runtime.jit import helper, kernel, unsigned
from sepset.runtime.threads import each
from sepset.tables.training import Data

BIC, BDEU, LIKELIHOOD = range(3)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
MOST_ENTRIES = 1_000_000  # in a table that the search may form
_WORTH_THREADS, _CALL_WORK = 200_000, 30_000  # in rows counted


class _Table(NamedTuple):
    """Complete rows. Each variable's state, but its commonest, lists its rows from `start[first[variable] + state]`."""

    codes: NDArray[np.int32]
    weights: Floats
    cards: Ints
    common: Ints
    first: Ints
    start: Ints
    rows: NDArray[np.uint32]
    kind: int
    strength: float  # BIC's penalty for a parameter, or BDeu's equivalent sample size


class Scores:
    def __init__(self, data: Data, kind: int, sample_size: float, threads: int) -> None:
        data = data.distinct()
        self._cache = dict[tuple[int, tuple[int, ...]], tuple[float, Floats, Flags]]()
        first = starts(data.cards)
        strength = {BIC: math.log(max(data.weights.sum(), 1)) / 2, BDEU: sample_size}.get(kind, 0.0)
        common, start, rows = _rows_by_state(data.codes, first)
        self._table = _Table(data.codes, data.weights, data.cards, common, first, start, rows, kind, strength)
        self._lengths, self._threads = np.diff(start[first]), threads
        self.work = 0  # rows counted so far

    def around(self, child: int, parents: tuple[int, ...], among: Flags | bool = True) -> tuple[float, Floats]:
        """A family's score; and its gain if each variable left the parents, or each `among` those joined them.

        Any other gain is -inf, or known from before.
        """
        table, known = self._table, self._cache.get((child, parents))
        score, scores, done = known or (0.0, np.full(len(table.cards), -np.inf), np.zeros(len(table.cards), np.bool_))
        done[[child, *parents]] = True
        if len(others := np.flatnonzero(among & ~done)) or not known:
            cells, counts, score = _family(table, child, np.array(parents, np.int64), scores)
            work, done[others], self._cache[child, parents] = (
                int(self._lengths[others].sum()),
                True,
                (score, scores, done),
            )
            threads = self._threads if work > _WORTH_THREADS else 1
            self.work += work + 2 * len(cells) + _CALL_WORK
            shares = [others[i::threads].copy() for i in range(threads)]
            each(lambda share: _with_each(table, child, cells, counts, share, scores), shares, threads)
        return score, scores - score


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


@helper
def _log_gamma(x: float) -> float:
    """Stirling's series, once x is large enough. Python's own `lgamma` does not round as machine code's does."""
    skipped = 1.0
    while x < 12:
        skipped, x = skipped * x, x + 1
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))) / x
    return (x - 0.5) * math.log(x) - x + series + math.log(_ROOT_TWO_PI / skipped)


@helper
def _score(table: _Table, k: int, counts: Floats) -> float:
    """The score of a family, from a table with a row of k counts for each combination of the parents."""
    n_rows, score = len(counts) // k, 0.0
    prior, bdeu = table.strength / len(counts), table.kind == BDEU
    of_prior, of_row = (_log_gamma(prior), _log_gamma(k * prior)) if bdeu else (0.0, 0.0)
    for row in range(n_rows):
        total = 0.0
        for cell in range(row * k, (row + 1) * k):
            count = counts[unsigned(cell)]
            if count > 0:
                total += count
                score += _log_gamma(count + prior) - of_prior if bdeu else count * math.log(count)
        if total > 0:
            score -= _log_gamma(total + k * prior) - of_row if bdeu else total * math.log(total)
    return score if bdeu else score - table.strength * n_rows * (k - 1)


@kernel
def _family(table: _Table, child: int, parents: Ints, scores: Floats) -> tuple[NDArray[np.uint32], Floats, float]:
    """Each row's cell, the cells' counts, and their score. `scores` gets the score without each parent."""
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
    inner = size
    for v in parents:
        fewer, inner = floats(size // table.cards[v], 0.0), inner // table.cards[v]
        for cell in range(size):
            fewer[cell // (inner * table.cards[v]) * inner + cell % inner] += counts[cell]
        scores[v] = _score(table, table.cards[child], fewer)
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
        split = floats(size * table.cards[v], 0.0)
        for state in range(table.cards[v]):
            own, at = split[state * size :], table.first[v] + state
            for i in range(unsigned(table.start[at]), unsigned(table.start[at + 1])):
                own[cells[table.rows[i]]] += table.weights[table.rows[i]]
        # The commonest state has what the others leave.
        for cell in range(size):
            left = counts[cell]
            for state in range(table.cards[v]):
                left -= split[state * size + cell]
            split[table.common[v] * size + cell] = left if left > 1e-12 * counts[cell] else 0.0
        scores[v] = _score(table, k, split)
