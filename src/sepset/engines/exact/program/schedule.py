"""The order of a program's operations, and where each table lives in the workspace.

The reverse pass needs the forward tables. When they do not all fit, only checkpoints are kept, and
the tables between two of them are computed again when needed, with checkpoints of their own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.engines.exact.program.program import LEFT, OUT, RIGHT
from sepset.model.arrays import Flags, Ints
from sepset.planning.tree import Tree
from sepset.runtime.buffers import empty, grown, integers
from sepset.runtime.jit import helper, kernel

# An operation computes the table ROLE of a step from the other two: for OUT the step's product, for
# LEFT or RIGHT that child's adjoint, the derivative of Z by its table. Node i's adjoint is table N + i.
STEP, ROLE, RESULT, X, Y, RESULT_AT, X_AT, Y_AT = range(8)
OP_WIDTH = 8

# The allocator's state is these four numbers, and then a (start, size) pair for each hole.
_N_HOLES, _TOP, _HIGHEST, _ALIGN, _FIRST_HOLE = range(5)
_MOST_HOLES = 256


class Schedule(NamedTuple):
    ops: Ints  # OP_WIDTH numbers each
    n_forward: int
    at: Ints  # of the tables that stay: leaves, the root, its adjoint, and those kept
    extent: int


def schedule(tree: Tree, sizes: Ints, wanted: Flags, keep: Flags, checkpoints: int, spare: int, align: int) -> Schedule:
    """`wanted` marks the nodes whose adjoints are needed.

    Forward tables marked in `keep` are never overwritten. With `checkpoints`, a stretch of more than
    `spare` entries keeps only about that many of its tables. Each table but the leaves begins at a multiple of `align`.
    """
    return Schedule(*_schedule(tree.left, tree.right, sizes, wanted, keep, checkpoints, spare, align))


@helper
def _allocate(holes: Ints, size: int) -> int:
    """Finds room by best fit, and returns its address."""
    size, best = -(-size // holes[_ALIGN]) * holes[_ALIGN], 0
    for hole in range(_FIRST_HOLE, _FIRST_HOLE + 2 * holes[_N_HOLES], 2):
        if holes[hole + 1] >= size and (not best or holes[hole + 1] < holes[best + 1]):
            best = hole
    if not best:
        holes[_TOP] += size
        holes[_HIGHEST] = max(holes[_HIGHEST], holes[_TOP])
        return int(holes[_TOP] - size)
    holes[best] += size
    holes[best + 1] -= size
    return int(holes[best] - size)


@helper
def _release(holes: Ints, start: int, size: int) -> None:
    size, end = -(-size // holes[_ALIGN]) * holes[_ALIGN], _FIRST_HOLE
    for hole in range(_FIRST_HOLE, _FIRST_HOLE + 2 * holes[_N_HOLES], 2):
        if holes[hole] + holes[hole + 1] == start or holes[hole] == start + size:
            start, size = min(start, holes[hole]), size + holes[hole + 1]
        elif holes[hole + 1]:
            holes[end], holes[end + 1] = holes[hole], holes[hole + 1]
            end += 2
    if start + size == holes[_TOP]:
        holes[_TOP] = start
    elif end < len(holes):  # Otherwise the space is given up, which keeps scheduling linear.
        holes[end], holes[end + 1] = start, size
        end += 2
    holes[_N_HOLES] = (end - _FIRST_HOLE) // 2


@helper
def _emit(ops: Ints, end: int, at: Ints, step: int, role: int, result: int, x: int, y: int) -> int:
    ops[end + STEP], ops[end + ROLE], ops[end + RESULT], ops[end + X], ops[end + Y] = step, role, result, x, y
    ops[end + RESULT_AT], ops[end + X_AT], ops[end + Y_AT] = at[result], at[x], at[y]
    return end + OP_WIDTH


@kernel
def _schedule(
    left: Ints, right: Ints, sizes: Ints, wanted: Flags, keep: Flags, checkpoints: int, spare: int, align: int
) -> tuple[Ints, int, Ints, int]:
    n = len(left)
    n_leaves, root = (n + 1) // 2, n - 1
    at, holes = integers(2 * n, -1), integers(_FIRST_HOLE + 2 * _MOST_HOLES, 0)
    holes[_ALIGN] = align
    below, needed = integers(n, 0), integers(n, 0)
    leaves = count = 0
    for node in range(n):
        count += (node >= n_leaves) + wanted[node]
        if node < n_leaves:
            at[node], leaves = leaves, leaves + sizes[node]
        else:
            below[node] = 1 + below[left[node]] + below[right[node]]
            needed[left[node]], needed[right[node]] = wanted[right[node]], wanted[left[node]]
    _allocate(holes, leaves)
    at[n + root] = _allocate(holes, sizes[root])
    home = integers(n, -1)
    for node in range(n_leaves, n):
        if keep[node]:
            home[node] = _allocate(holes, sizes[node])

    ops, end, n_forward = empty(OP_WIDTH * (count + 1), np.int64), 0, 0
    missing, since_kept, pending = integers(n, 0), integers(n, 0), integers(n + 2, 0)
    # A task is 4 * step + role. The first computes the root; the others each compute one adjoint.
    pending[0], waiting = 4 * root + OUT, 1
    while waiting:
        waiting -= 1
        step, role = pending[waiting] >> 2, pending[waiting] & 3
        child = left[step] if role == LEFT else right[step]
        operand = step if role == OUT else left[step] + right[step] - child
        active = role == OUT or wanted[child]

        node, count, stretch = operand, 0, 0
        while active and node > operand - below[operand]:
            if at[node] < 0:
                missing[count] = node
                count, stretch = count + 1, stretch + sizes[node]
            node -= 1 if at[node] < 0 else below[node]
        if end + OP_WIDTH * (count + 1) > len(ops):
            ops = grown(ops, end + OP_WIDTH * (count + 1))
        gap = stretch // checkpoints if checkpoints and stretch > spare else 0
        for i in range(count):
            node = missing[count - 1 - i]
            at[node] = home[node] if keep[node] else _allocate(holes, sizes[node])
            since_kept[node] = sizes[node]
            end = _emit(ops, end, at, node, OUT, node, left[node], right[node])
            for used in (left[node], right[node]):
                if since_kept[used]:
                    since_kept[node] += since_kept[used]
                    _release(holes, at[used], sizes[used])
                    at[used] = -1
            if keep[node] or (since_kept[node] >= gap and (needed[node] or (gap and wanted[node]))):
                since_kept[node] = 0

        descend = step
        if role == OUT:
            n_forward = end // OP_WIDTH
        else:
            if active:
                at[n + child] = _allocate(holes, sizes[child])
                x, y = (operand, n + step) if role == LEFT else (n + step, operand)
                end = _emit(ops, end, at, step, role, n + child, x, y)
                if child < n_leaves:  # Its posterior is read off at once.
                    _release(holes, at[n + child], sizes[child])
            if operand >= n_leaves and at[operand] >= 0 and not keep[operand]:
                _release(holes, at[operand], sizes[operand])
                at[operand] = -1
            if role == RIGHT:
                pending[waiting] = 4 * step + LEFT
                waiting += 1
                continue
            if step != root:
                _release(holes, at[n + step], sizes[step])
            descend = left[step]
        # The right subtree is the smaller, so it goes first and few adjoints wait at once.
        for _ in range(1 + (role != OUT)):
            if descend >= n_leaves and wanted[descend]:
                pending[waiting] = 4 * descend + RIGHT
                waiting += 1
            descend = right[step]
    return ops[:end], n_forward, at, holes[_HIGHEST] + align
