"""Tests of conditional independence that suit the columns. Each uses the rows that show all its variables.

Discrete variables get the likelihood-ratio test, G². Its degrees of freedom are its mean under independence, given each
stratum's margins, so that sparse counts neither invent a dependence nor hide one. With a Gaussian among the
variables, each stratum of the discrete ones gets Wilks's test of partial correlation, a state counting as a column.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.gaussian.statistics import COLLINEAR
from sepset.learning.counts import MOST_ENTRIES, Table, family_cells, n_log_n, split_by, table_of
from sepset.model.arrays import Floats, Ints
from sepset.model.labels import numbered
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, inlined, kernel, unsigned
from sepset.runtime.threads import each
from sepset.tables.training import Data

_SPARSE = 8.0  # A cell that expects fewer rows needs the exact mean of its term.
_LEAST_FREEDOM = 0.1  # Below this, the rows could not have shown a dependence.
_ROWS_AT_ONCE = 1_500_000  # of all the tests that a thread takes


class _Columns(NamedTuple):
    codes: NDArray[np.int32]
    cards: Ints
    numbers: Floats  # standardised
    places: Ints  # of each variable among those, or -1
    weights: Floats
    products: Floats  # If no number is missing: the sums of their products, after a first column of ones.


class Tests:
    def __init__(self, data: Data, threads: int) -> None:
        self._threads, self._cards, self._total = threads, data.cards, float(data.weights.sum())
        self._gaussian = np.isin(np.arange(len(data.names)), data.gaussians)
        # A gap is one more state, which the test passes over.
        gaps = (data.codes.min(axis=1) < 0) & ~self._gaussian
        codes = (
            np.where(data.codes < 0, (data.cards * gaps)[:, None], data.codes) if data.codes.min() < 0 else data.codes
        )
        states = [numbered(card) for card in (data.cards + gaps).tolist()]
        self._table = table_of(Data(data.names, states, codes.astype(np.int32, copy=False), data.weights))
        if data.gaussians:
            self._columns = _columns_of(data if data.weights.all() else data.taken(data.weights > 0))

    def log_p(self, tests: Ints) -> Floats:
        """For rows (x, y, *given), of which those that share x and `given` should lie together.

        It is NaN where the rows are too few to tell; and +inf where x or y does not vary within any stratum.
        """
        from scipy.special import chdtrc

        found, mixed = np.full((len(tests), 2), np.nan), self._gaussian[tests].any(axis=1)
        cards = self._cards[tests].astype(np.float64)
        strata = cards[:, 2:].prod(axis=1)
        # A test that fails for want of rows would take out an edge. Gaussians need rows for each slope too.
        needed = strata * np.where(mixed, 3 * tests.shape[1], (cards[:, :2] - 1).prod(axis=1))
        possible = (needed <= self._total) | (tests.shape[1] == 2)
        size = max(16, _ROWS_AT_ONCE // len(self._table.weights))
        kinds = np.flatnonzero(possible & mixed), np.flatnonzero(possible & ~mixed)
        jobs = [rows[at : at + size] for rows in kinds for at in range(0, len(rows), size)]

        def work(rows: Ints) -> None:
            own = tests[rows]
            found[rows] = _wilks(self._columns, own) if mixed[rows[0]] else _g_squared(self._table, self._cards, own)

        each(work, jobs, self._threads)
        statistics, freedom = np.maximum(found[:, 0], 0), np.maximum(found[:, 1], _LEAST_FREEDOM)
        p = chdtrc(freedom, statistics)
        # Where p underflows, this still orders the tests by their strength.
        log_p = np.where(p < 1e-300, -691 - statistics / freedom, np.log(np.maximum(p, 1e-300)))
        return np.where(freedom == _LEAST_FREEDOM, np.inf, log_p)


def _columns_of(data: Data) -> _Columns:
    numbers, places = data.numbers, np.full(len(data.names), -1)
    places[data.gaussians], seen = (
        np.arange(len(numbers)),
        np.maximum((~np.isnan(numbers)).sum(axis=1, keepdims=True), 1),
    )
    numbers = numbers - np.nansum(numbers, axis=1, keepdims=True) / seen
    numbers /= np.maximum(np.sqrt(np.nansum(numbers**2, axis=1, keepdims=True) / seen), 1e-300)
    led = np.vstack((np.ones(len(data.weights)), numbers))
    products = np.empty((0, 0)) if np.isnan(numbers).any() else (led * data.weights) @ led.T
    return _Columns(np.ascontiguousarray(data.codes), data.cards, numbers, places, data.weights, products)


@inlined
def _mean_term(table: Table, row: float, column: float, total: float) -> float:
    """The mean of O log(O / E) for a cell with these margins, if its variables are independent."""
    few, share = min(row, column), max(row, column) / total
    expected, finite = few * share, (total - few) / (total - 1)
    if expected >= _SPARSE or share >= 1:
        return finite * (1 - share) / 2
    # The count is nearly binomial, but for the finite population.
    chance, mean, count, odds = math.pow(1 - share, few), 0.0, 0, share / (1 - share)
    while count + 1 <= few and (count < expected + 2 or chance > 1e-6):
        chance, count = chance * odds * (few - count) / (count + 1), count + 1
        mean += chance * n_log_n(table, float(count))
    return finite * max(0.0, mean - expected * math.log(expected))


@kernel
def _g_squared(table: Table, cards: Ints, tests: Ints) -> Floats:
    """Each test's statistic and degrees of freedom. `cards` leave out the state of a gap."""
    found, margins = np.zeros((len(tests), 2)), floats(2 * int(cards.max()), 0.0)
    entries, counts, ready = integers(0, 0), integers(0, 0), -1
    for test in range(len(tests)):
        x, y, given, size, same = tests[test, 0], tests[test, 1], tests[test, 2:], 1.0, ready >= 0
        for i in range(tests.shape[1]):
            size, same = size * table.cards[tests[test, i]], same and (i == 1 or tests[test, i] == tests[ready, i])
        if size > MOST_ENTRIES:
            found[test, 1] = math.nan
            continue
        if not same:
            (entries, counts), ready = family_cells(table, x, given), test
        split, k = split_by(table, entries, counts, y), table.cards[x]
        for stratum in range(len(counts) // k):
            rest, whole = stratum, True
            for i in range(len(given) - 1, -1, -1):
                rest, whole = rest // table.cards[given[i]], whole and rest % table.cards[given[i]] < cards[given[i]]
            if whole:
                _add_stratum(table, split[stratum * k :], len(counts), cards[x], cards[y], margins, found[test])
    return found


@helper
def _add_stratum(table: Table, cells: Ints, stride: int, n_x: int, n_y: int, margins: Floats, found: Floats) -> None:
    total = statistic = freedom = 0.0
    for i in range(n_x + n_y):
        margins[i] = 0.0
    for j in range(n_y):
        for i in range(n_x):
            count = cells[unsigned(j * stride + i)] * table.unit
            margins[i], margins[n_x + j], total = margins[i] + count, margins[n_x + j] + count, total + count
            statistic += n_log_n(table, count)
    if total <= 1:
        return
    for i in range(n_x + n_y):
        statistic -= n_log_n(table, margins[i])
    for j in range(n_x, n_x + n_y):
        for i in range(n_x):
            if margins[i] > 0 and margins[j] > 0:
                freedom += _mean_term(table, margins[i], margins[j], total)
    found[0], found[1] = found[0] + 2 * (statistic + n_log_n(table, total)), found[1] + 2 * freedom


@helper
def _sweep(matrix: Floats, width: int, first: int, end: int, least: Floats) -> tuple[float, int]:
    """Takes these columns out of the later ones. Returns the log of their determinant, and how many were not idle."""
    log_determinant, rank = 0.0, 0
    for j in range(first, end):
        pivot = matrix[j * width + j]
        log_determinant += math.log(max(pivot, least[j], 1e-300))
        if pivot > least[j]:
            rank += 1
            for a in range(j + 1, width):
                share = matrix[a * width + j] / pivot
                for b in range(j + 1, a + 1):
                    matrix[a * width + b] -= share * matrix[b * width + j]
    return log_determinant, rank


@kernel
def _wilks(columns: _Columns, tests: Ints) -> Floats:
    """A stratum's columns are ones, the given Gaussians, x and y. Only the lower triangle of their products is kept."""
    found, places, cards = np.zeros((len(tests), 2)), columns.places, columns.cards
    for test in range(len(tests)):
        members, at = integers(tests.shape[1], 0), integers(tests.shape[1], -1)
        width, n_strata, plain = 1, 1.0, len(columns.products) > 0
        for i in range(len(members)):  # The given variables come first.
            members[i] = v = tests[test, (i + 2) % len(members)]
            plain = plain and places[v] >= 0
            if places[v] < 0 and i < len(members) - 2:
                n_strata *= cards[v]
            else:
                at[i], width = width, width + cards[v]
        if n_strata * width * width > 4 * MOST_ENTRIES:
            found[test, 1] = math.nan
            continue
        sums = floats(int(n_strata) * width * width, 0.0)
        if plain:
            for a in range(width):
                for b in range(a + 1):
                    row, column = 1 + places[members[a - 1]] if a else 0, 1 + places[members[b - 1]] if b else 0
                    sums[a * width + b] = columns.products[row, column]
        else:
            _add_products(
                columns, members, at, width, sums, integers(len(members) + 1, 0), floats(len(members) + 1, 1.0)
            )
        least, copy = floats(width, 0.0), floats(width * width, 0.0)
        for first in range(0, len(sums), width * width):
            _add_wilks(sums[first:], width, at[-2], at[-1], least, copy, found[test])
    return found


@helper
def _add_products(
    columns: _Columns, members: Ints, at: Ints, width: int, sums: Floats, used: Ints, values: Floats
) -> None:
    for row in range(len(columns.weights)):
        stratum, count, shown = 0, 1, True
        for i in range(len(members)):
            v = unsigned(members[i])
            code = int(columns.codes[v, row])
            shown &= code >= 0
            if at[i] < 0:
                stratum = stratum * columns.cards[v] + code
            else:
                value = columns.numbers[unsigned(columns.places[v]), row] if columns.places[v] >= 0 else 1.0
                used[count], values[count], count = at[i] + code, value, count + 1
        for a in range(count * shown):
            to, scaled = (stratum * width + used[a]) * width, columns.weights[row] * values[a]
            for b in range(a + 1):
                sums[unsigned(to + used[b])] += scaled * values[b]


@helper
def _add_wilks(sums: Floats, width: int, x: int, y: int, least: Floats, copy: Floats, found: Floats) -> None:
    """With Bartlett's correction. A stratum whose rows could all be fitted exactly says nothing."""
    total = sums[0]
    for j in range(width):
        least[j] = COLLINEAR * sums[j * width + j]
    n_given = _sweep(sums, width, 0, x, least)[1]
    for i in range(width * width):
        copy[i] = sums[i]
    apart, n_y = _sweep(copy, width, y, width, least)
    n_x = _sweep(sums, width, x, y, least)[1]
    together = _sweep(sums, width, y, width, least)[0]
    if total >= n_given + n_x + n_y + 1 and n_x * n_y > 0:
        found[0] += (total - n_given - (n_x + n_y + 1) / 2) * (apart - together)
        found[1] += n_x * n_y
