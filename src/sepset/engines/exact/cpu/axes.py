"""The loops of a step: its axes, and the offsets that they make in its three tables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.engines.exact.program.program import LEFT, OUT, RIGHT
from sepset.model.arrays import Ints
from sepset.planning.tree import Tree
from sepset.runtime.jit import allocating_helper, helper

# Columns of a table of axes or of offsets. The first three are OUT, LEFT and RIGHT.
SIZE = 3
MOST_AXES = 130


class Addresses(NamedTuple):
    """Where an operation's result and its two operands begin, and the number of entries in the result."""

    out: int
    x: int
    y: int
    size: int


@helper
def step_axes(tree: Tree, node: int, axes: Ints) -> int:
    """Fills `axes` with the size and three strides of each axis, innermost first. Returns their number.

    The summed axes come last, and have no stride in OUT.
    """
    start, variables = tree.scopes.start, tree.scopes.variables
    a, b = tree.left[node], tree.right[node]
    i, j, kept = start[a + 1], start[b + 1], start[node + 1] - start[node]
    count, out_stride, left_stride, right_stride = 0, 1, 1, 1
    while i > start[a] or j > start[b]:
        left_rank = tree.rank[variables[i - 1]] if i > start[a] else -1
        right_rank = tree.rank[variables[j - 1]] if j > start[b] else -1
        size = tree.scopes.cards[tree.order[max(left_rank, right_rank)]]
        axes[count, OUT], axes[count, LEFT], axes[count, RIGHT], axes[count, SIZE] = 0, 0, 0, size
        if count < kept:
            axes[count, OUT], out_stride = out_stride, out_stride * size
        if left_rank >= right_rank:
            axes[count, LEFT], left_stride, i = left_stride, left_stride * size, i - 1
        if right_rank >= left_rank:
            axes[count, RIGHT], right_stride, j = right_stride, right_stride * size, j - 1
        count += 1
    return count


@helper
def start_offsets(offsets: Ints) -> int:
    """The table of a loop over no axes: one row of zeros."""
    for column in range(4):
        offsets[0, column] = 0
    return 1


@helper
def repeat_offsets(offsets: Ints, count: int, axes: Ints, axis: int, mark: bool) -> int:
    """Wraps the loop whose `count` offsets are listed in a loop over one more axis. Returns the new count.

    With `mark`, the SIZE column of the rows in that axis's last round is set to 1.
    """
    size = axes[axis, SIZE]
    for s in range(size - 1, -1, -1):
        for k in range(count):
            for table in range(3):
                offsets[s * count + k, table] = offsets[k, table] + s * axes[axis, table]
            offsets[s * count + k, SIZE] = offsets[k, SIZE] | (mark and s == size - 1)
    return int(count * size)


@allocating_helper
def split_offsets(axes: Ints, first: int, end: int) -> tuple[Ints, Ints]:
    """A long loop over some axes as two short lists: its offsets are each outer one plus each inner one."""
    total, n_inner, split = 1, 1, first
    for axis in range(first, end):
        total *= axes[axis, SIZE]
    while n_inner * n_inner < total:
        n_inner, split = n_inner * axes[split, SIZE], split + 1
    inner, outer = np.zeros((n_inner, 4), np.int64), np.zeros((total // n_inner, 4), np.int64)
    count = 1
    for axis in range(first, end):
        count = repeat_offsets(inner if axis < split else outer, 1 if axis == split else count, axes, axis, False)
    return outer, inner
