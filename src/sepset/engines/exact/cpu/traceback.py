"""Reading best assignments off the tables of a maximising pass, from the root down.

An assignment is a choice of one term at each step. Terms are ranked by value, and equal ones by their
order in the step, so ties always break the same way.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.axes import MOST_AXES, SIZE, step_axes
from sepset.engines.exact.cpu.interpreter import AT, ROWS, Instructions
from sepset.engines.exact.program.program import LEFT, OUT, RIGHT, Reduction
from sepset.model.arrays import Floats, Ints, least_first
from sepset.planning.tree import Tree
from sepset.runtime.jit import helper, lean_kernel, signed, unsigned


class BackPointers(NamedTuple):
    """A traceback's place in each table, with its scratch space."""

    reductions: Ints  # for each node
    entries: Ints  # the one that the assignment passes through in each node's table
    axes: Ints


class _Operands(NamedTuple):
    """Where the terms of one entry begin in a step's two tables, and the stride of each table's entries."""

    x: int
    y: int
    x_rows: int
    y_rows: int


def back_pointers(reductions: Ints) -> BackPointers:
    return BackPointers(reductions, np.zeros(len(reductions), np.int64), np.zeros((MOST_AXES, 4), np.int64))


@helper
def _next_term(
    values: Floats, axes: Ints, first: int, end: int, operands: _Operands, above: float, after: int
) -> tuple[float, int, int, int]:
    """The value, number and two offsets of the best term that ranks below the term `after`, worth `above`."""
    x, y, x_rows, y_rows = operands
    best, best_term, best_a, best_b = -math.inf, -1, 0, 0
    for axis in range(first, end):
        axes[axis, OUT] = 0  # A summed axis has no stride there, so it holds the loop's counter.
    term = a = b = 0
    while True:
        value = values[unsigned(x + a * x_rows)] + values[unsigned(y + b * y_rows)]
        if value > best and (value < above or (value == above and term > after)):
            best, best_term, best_a, best_b = value, term, a, b
        term, axis = term + 1, first
        while axis < end and axes[axis, OUT] == axes[axis, SIZE] - 1:
            a, b = a - axes[axis, OUT] * axes[axis, LEFT], b - axes[axis, OUT] * axes[axis, RIGHT]
            axes[axis, OUT], axis = 0, axis + 1
        if axis == end:
            return best, best_term, best_a, best_b
        axes[axis, OUT] += 1
        a, b = a + axes[axis, LEFT], b + axes[axis, RIGHT]


@lean_kernel
def descend(
    tree: Tree,
    code: Instructions,
    values: Floats,
    pointers: BackPointers,
    row: int,
    ranks: Floats,
    states: NDArray[np.int32],
) -> None:
    """Fills in each indicator's state. Z must not be zero.

    `ranks` is empty for the best assignment. Otherwise it has a row for each node: the value and number
    of a term, below which the best is chosen. These become the chosen term's, and the third entry
    becomes what choosing the next would lose.
    """
    nodes = code.nodes
    reductions, entries, axes = pointers
    n_leaves = (len(nodes) + 1) // 2
    for node in range(len(nodes) - 1, n_leaves - 1, -1):
        if reductions[node] != Reduction.MAX.value:
            continue
        left, right = tree.left[node], tree.right[node]
        n_axes = step_axes(tree, node, axes)
        n_kept = tree.scopes.start[node + 1] - tree.scopes.start[node]
        index, a, b = unsigned(entries[node]), 0, 0
        for axis in range(n_kept):
            size = unsigned(axes[axis, SIZE])
            state, index = signed(index % size), index // size
            a, b = a + state * axes[axis, LEFT], b + state * axes[axis, RIGHT]
        x_rows, y_rows = nodes[left, ROWS], nodes[right, ROWS]
        x, y = nodes[left, AT] + a * x_rows + row * (x_rows > 1), nodes[right, AT] + b * y_rows + row * (y_rows > 1)
        operands = _Operands(x, y, x_rows, y_rows)
        above, after = (ranks[node, 0], int(ranks[node, 1])) if len(ranks) else (math.inf, 0)
        value, term, i, j = _next_term(values, axes, n_kept, n_axes, operands, above, after)
        entries[left], entries[right] = a + i, b + j
        if len(ranks):
            ranks[node, 0], ranks[node, 1] = value, term
            ranks[node, 2] = value - _next_term(values, axes, n_kept, n_axes, operands, value, term)[0]
    first_indicator = n_leaves - len(states)
    for leaf in range(first_indicator, n_leaves):
        place = (nodes[leaf, AT] - nodes[first_indicator, AT]) // nodes[leaf, ROWS]
        states[leaf - first_indicator] = code.places[place + entries[leaf]]


NO_RANKS = np.empty((0, 3))


def best_first(
    tree: Tree, code: Instructions, values: Floats, pointers: BackPointers, count: int
) -> Iterator[tuple[float, NDArray[np.int32]]]:
    """Up to `count` assignments of positive weight, best first, each with what it loses against the best.

    This is Lawler's method. An assignment is a list of departures from the best term, in the order of
    the descent. Its successors take the next term at its last departure, or depart at a later step.
    """
    n = len(pointers.entries)
    waiting: list[tuple[float, int, dict[int, tuple[float, float]]]] = [(0.0, 0, {})]
    made = 0
    while waiting and count:
        loss, _, departures = heapq.heappop(waiting)
        ranks = np.full((n, 3), math.inf)
        states = np.empty(len(code.result_at), np.int32)
        ranks[:, 1] = 0
        for step, term in departures.items():
            ranks[step, :2] = term
        descend(tree, code, values, pointers, 0, ranks, states)
        yield loss, states
        count -= 1
        losses = ranks[: min(departures, default=n) + 1, 2]
        for step in least_first(losses, count).tolist():
            if losses[step] == math.inf:
                break
            made += 1
            heapq.heappush(waiting, (loss + losses.item(step), made, {**departures, step: tuple(ranks[step, :2])}))
        if len(waiting) > 4 * count:
            waiting = heapq.nsmallest(count, waiting)
