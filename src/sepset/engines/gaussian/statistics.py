"""The sufficient statistics of Gaussian nodes, and the regressions that fit them best.

A node has a block for each joint state of its switches: the weight of its rows, the means of its Gaussian family, and
their scatter about those means. Unlike sums of squares, these keep their digits far from zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sepset.engines.gaussian.elimination import Solved
from sepset.engines.gaussian.fronts import Fronts
from sepset.engines.gaussian.regressions import LOG_TWO_PI, Given, Regressions, switched
from sepset.model.arrays import Floats, Ints, starts
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, inlined, kernel, lean_kernel, unsigned

# A variance that is this share of what it was counts as none, and so does an sd that is that share of its mean.
COLLINEAR, CONSTANT = 1e-11, 1e-14
_CELLS_AT_ONCE = 500_000
_MOST_COLUMNS = 96  # in one matrix product, beyond those of a single family


def scatters(numbers: Floats, weights: Floats | None) -> tuple[float, Floats, Floats]:
    """The weight, means and scatter matrix of complete (variables, rows). With no weights, each row counts once."""
    total = float(numbers.shape[1] if weights is None else weights.sum())
    means = numbers @ (np.ones(numbers.shape[1]) if weights is None else weights) / total
    size, scatter = max(_CELLS_AT_ONCE // len(numbers), 256), np.zeros((len(numbers), len(numbers)))
    for first in range(0, numbers.shape[1], size):
        away = numbers[:, first : first + size] - means[:, None]
        if weights is not None:
            away *= np.sqrt(weights[first : first + size])
        scatter += away @ away.T
    return total, means, scatter


def groups_of(codes: NDArray[np.int32], cards: Ints) -> Iterator[tuple[int, Ints]]:
    """Each joint state that occurs in (switches, rows), and its rows."""
    keys = np.ravel_multi_index(tuple(codes[cards > 1]), cards[cards > 1].tolist()) if (cards > 1).any() else codes[0]
    ranked = np.argsort(keys.astype(np.int16) if cards.prod() < 2**15 else keys, kind="stable")
    cuts = np.flatnonzero(np.diff(keys[ranked])) + 1
    return ((int(keys[rows[0]]), rows) for rows in np.split(ranked, cuts) if len(rows))


class Statistics:
    """The layout of a network's blocks. Node v's begin at `at[v]`."""

    def __init__(self, nodes: Regressions, variables: Ints) -> None:
        self.nodes, self._variables = nodes, variables
        self._sizes = sizes = np.where(np.diff(nodes.at) > 0, nodes.graph.start[1:] - nodes.split, 0)
        self.at = starts(np.diff(nodes.at) // (sizes + 1) * (1 + sizes + sizes**2))

    def empty(self) -> Floats:
        return np.zeros(self.at[-1])

    def of_complete(self, codes: NDArray[np.int32], numbers: Floats, weights: Floats) -> Floats:
        """From rows that have every cell, and positive weights. `numbers` has a column for each Gaussian."""
        graph, blocks, column = self.nodes.graph, self.empty(), np.cumsum(self._sizes > 0) - 1
        uneven = None if (weights == 1).all() else weights
        for switches, members, family in self._batches() if len(weights) else ():
            own = numbers if len(family) == len(numbers) else numbers[column[family]]
            places = np.zeros(len(column), np.int64)
            places[family] = np.arange(len(family))
            for state, rows in groups_of(codes[switches], graph.cards[switches]) if switches else [(0, None)]:
                part = (
                    (own, uneven) if rows is None else (own.take(rows, 1), uneven if uneven is None else uneven[rows])
                )
                _gather(self.nodes, self.at, np.array(members), state, places, scatters(*part), blocks)
        return blocks

    def _batches(self) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """Nodes that have the same switches share a matrix product: those switches, the nodes, and their families."""
        variables, start, split = (
            each.tolist() for each in (self.nodes.graph.variables, self.nodes.graph.start, self.nodes.split)
        )
        waiting = dict[tuple[int, ...], tuple[list[int], set[int]]]()
        for v in self._variables.tolist():
            members, family = waiting.setdefault(switches := tuple(variables[start[v] : split[v]]), ([], set()))
            members.append(v)
            family.update(variables[split[v] : start[v + 1]])
            if len(family) > _MOST_COLUMNS:
                yield list(switches), waiting.pop(switches)[0], sorted(family)
        yield from ((list(switches), members, sorted(family)) for switches, (members, family) in waiting.items())

    def pairs(self, fronts: Fronts) -> tuple[Ints, Ints]:
        """Where each node's pairs begin; and for each pair of its family, their covariance's entry or -1."""
        sizes, variables = self._sizes, self.nodes.graph.variables
        first, owners = starts(sizes**2), np.repeat(np.arange(len(sizes)), sizes**2)
        left, right = np.divmod(np.arange(first[-1]) - first[owners], sizes[owners])
        return first, fronts.entries(
            variables[self.nodes.split[owners] + left], variables[self.nodes.split[owners] + right]
        )

    def pooled(self, parts: Floats) -> Floats:
        """The blocks of all the rows, from a row of blocks for each part of them."""
        blocks: Floats = parts[0].copy()
        for part in parts[1:]:
            _pool(self._sizes, self.at, part, blocks)
        return blocks

    def regressions(self, blocks: Floats, before: Floats) -> tuple[Floats, Ints, Ints]:
        """The likeliest values. A node with no rows keeps those from `before`.

        Also for each node: a place in its family that is constant or collinear in all rows, or -1; and how many states
        of its switches had too few distinct rows, and so took one row's worth from all.
        """
        values = before.copy()
        return values, *_regress(self.nodes.at, self._sizes, self.at, blocks, values)

    def log_likelihood(self, blocks: Floats, values: Floats) -> float:
        return _log_likelihood(self.nodes.at, self._sizes, self.at, blocks, values)


@inlined
def add_mean(block: Floats, size: int, weight: float, away: Floats) -> None:
    """Adds rows whose mean is `away` from the block's. Their own scatter is for the caller to add."""
    share = weight / (block[0] + weight)
    between = block[0] * share
    block[0] += weight
    for i in range(size):
        block[unsigned(1 + i)] += share * away[unsigned(i)]
        for j in range(size):
            block[unsigned(1 + size + i * size + j)] += between * away[unsigned(i)] * away[unsigned(j)]


@helper
def _add_block(block: Floats, size: int, other: Floats, away: Floats) -> None:
    if other[0] > 0:
        for i in range(size):
            away[i] = other[1 + i] - block[1 + i]
        add_mean(block, size, other[0], away)
        for i in range(1 + size, 1 + size + size * size):
            block[i] += other[i]


@kernel
def _pool(sizes: Ints, at: Ints, part: Floats, blocks: Floats) -> None:
    for v in range(len(sizes)):
        away = floats(sizes[v], 0.0)
        for first in range(at[v], at[v + 1], 1 + sizes[v] + sizes[v] * sizes[v]):
            _add_block(blocks[first:], sizes[v], part[first:], away)


@lean_kernel
def _gather(
    nodes: Regressions,
    at: Ints,
    members: Ints,
    state: int,
    places: Ints,
    found: tuple[float, Floats, Floats],
    blocks: Floats,
) -> None:
    weight, means, scatter = found
    for v in members:
        family = nodes.graph.variables[nodes.split[v] : nodes.graph.start[v + 1]]
        size = len(family)
        first = at[v] + state * (1 + size + size * size)
        blocks[first] = weight
        for i in range(size):
            blocks[first + 1 + i] = means[places[family[i]]]
            for j in range(size):
                blocks[first + 1 + size + i * size + j] = scatter[places[family[i]], places[family[j]]]


@kernel
def add_expected(
    nodes: Regressions,
    fronts: Fronts,
    run: tuple[tuple[int, int], Given, Solved],
    weights: Floats,
    layout: tuple[Ints, Ints, Ints],
    blocks: Floats,
) -> None:
    """Adds the posterior of each case of a run. `layout` is `Statistics.at`, and then its `pairs`."""
    (first, end), given, solved = run
    at, first_pair, pairs = layout
    for v in fronts.nodes[fronts.first_node[first] : fronts.first_node[end]]:
        family = nodes.graph.variables[nodes.split[v] : nodes.graph.start[v + 1]]
        size, away = len(family), floats(len(family), 0.0)
        for case in range(len(weights)):
            if weights[case] > 0:
                block = blocks[at[v] + switched(nodes, v, given, case) * (1 + size + size * size) :]
                for i in range(size):
                    step, column = fronts.step[family[i]], given.columns[family[i]]
                    mean = (
                        solved.means[step - first, case]
                        if first <= step < end
                        else given.numbers[column, given.rows[case]]
                    )
                    away[i] = mean - block[unsigned(1 + i)]
                add_mean(block, size, weights[case], away)
                for i in range(size * size):
                    entry = pairs[unsigned(first_pair[v] + i)] - fronts.start[first]
                    if 0 <= entry < solved.covariances.shape[1]:
                        block[unsigned(1 + size + i)] += weights[case] * solved.covariances[solved.source[case], entry]


@helper
def _least_squares(block: Floats, size: int, work: Floats, row: Floats) -> tuple[int, int]:
    """Fills a regression's row. Returns how many of the family are constant or collinear, and the place of the last.

    Such a parent gets no slope, and such a child the least sd that rounding allows.
    """
    count, last, child = 0, -1, size - 1
    for i in range(size * size):
        work[i] = block[1 + size + i]
    for j in range(size):
        whole, rounding = block[1 + size + j * size + j], CONSTANT * block[1 + j]
        if whole <= block[0] * rounding * rounding or work[j * size + j] <= COLLINEAR * whole:
            count, last = count + 1, j
            work[j * size + j] = COLLINEAR * whole if j == child and whole > block[0] * rounding * rounding else 0.0
        for i in range(j + 1, size if work[j * size + j] else 0):
            ratio = work[j * size + i] / work[j * size + j]
            for k in range(i, size):
                work[i * size + k] -= ratio * work[j * size + k]
    intercept = block[1 + child]
    for j in range(child - 1, -1, -1):
        rest = work[j * size + child]
        for i in range(j + 1, child):
            rest -= work[j * size + i] * row[i]
        row[j] = rest / work[j * size + j] if work[j * size + j] else 0.0
        intercept -= row[j] * block[1 + j]
    row[child], row[size] = intercept, math.sqrt(work[child * size + child] / block[0])
    return count, last


@kernel
def _regress(row_at: Ints, sizes: Ints, at: Ints, blocks: Floats, values: Floats) -> tuple[Ints, Ints]:
    redundant, thin = integers(len(sizes), -1), integers(len(sizes), 0)
    for v in range(len(sizes)):
        size, length = sizes[v], 1 + sizes[v] + sizes[v] * sizes[v]
        whole, eased, work = floats(length, 0.0), floats(length, 0.0), floats(length, 0.0)
        for first in range(at[v], at[v + 1], length):
            _add_block(whole, size, blocks[first:], work)
        if not whole[0] > 0:
            continue
        lacking, redundant[v] = _least_squares(whole, size, work, values[row_at[v] :])
        for state in range((at[v + 1] - at[v]) // length if at[v + 1] - at[v] > length else 0):
            block, row = blocks[at[v] + state * length :], values[row_at[v] + state * (size + 1) :]
            if block[0] > 0 and _least_squares(block, size, work, row)[0] <= lacking:
                continue
            thin[v] += 1 if block[0] > 0 else 0
            eased[0] = block[0] + 1
            for i in range(1, length):
                eased[i] = block[i] + whole[i] / whole[0] if i > size else block[i] if block[0] > 0 else whole[i]
            _least_squares(eased, size, work, row)
    return redundant, thin


@lean_kernel
def _log_likelihood(row_at: Ints, sizes: Ints, at: Ints, blocks: Floats, values: Floats) -> float:
    total = 0.0
    for v in range(len(sizes)):
        size, length = sizes[v], 1 + sizes[v] + sizes[v] * sizes[v]
        for state in range((at[v + 1] - at[v]) // length):
            block, row = blocks[at[v] + state * length :], values[row_at[v] + state * (size + 1) :]
            if block[0] > 0 and row[size] > 0:
                miss, squares = -row[size - 1], 0.0
                for i in range(size):
                    coefficient = -row[i] if i < size - 1 else 1.0
                    miss += coefficient * block[1 + i]
                    for j in range(size):
                        squares += coefficient * (-row[j] if j < size - 1 else 1.0) * block[1 + size + i * size + j]
                squares = (max(squares, 0.0) + block[0] * miss * miss) / (row[size] * row[size])
                total -= squares / 2 + block[0] * (LOG_TWO_PI / 2 + math.log(row[size]))
    return total
