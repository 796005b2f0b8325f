"""Dense steps: one kernel for every contraction of two tables, and the loop nests that it runs.

The innermost axes of a step fill the lanes of a vector. Each table has some of those axes, as its
own innermost, so its share of the lanes is one load and one shuffle. Around the lanes is a block
that fits the cache, listed as rows (the offsets that differ in the result) and terms (those that are
summed). Around the block are the remaining axes:

    for each row block, for each term block, for each row:
        out[row] += fold(sum over terms of shuffle(x[row + term]) * shuffle(y[row + term]))

The forward step and its two derivatives are the same loops, with another table as the result.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.axes import MOST_AXES, SIZE, Addresses, repeat_offsets, start_offsets, step_axes
from sepset.model.arrays import Flags, Floats, Ints
from sepset.planning.tree import Tree
from sepset.runtime.buffers import grown
from sepset.runtime.jit import helper, inlined, kernel, signed, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS, Semiring
from sepset.runtime.simd import (
    add,
    add_lanes,
    blend,
    first_lane,
    fused_multiply_add,
    load,
    load_pattern,
    shuffle,
    splat,
    store,
)

Code = NDArray[np.uint32]

# A nest is this header, the lane patterns of x, y and each fold, the rows, the terms and the outer axes.
_SWAPPED, _FOLDS, _ROWS, _TERMS, _ROW_AXES, _TERM_AXES, ROW_BLOCKS, TERM_BLOCKS, _X_FORM, _Y_FORM, _RAGGED = range(11)
_HEADER = 11
# How a table's entries fill the lanes. The first two need no shuffle, which takes longer than the arithmetic.
_AS_STORED, _REPEATED, _SHUFFLED = range(3)
_ALL_LANES = LANES + 1  # in place of a number of folds

_BLOCK_ENTRIES = 4096  # of the three tables together
_FEW_TERMS = 12
_RUN = 64  # entries that lie side by side, where the tables allow


class Block(NamedTuple):
    """One block of a nest, by its numbers among the row blocks and the term blocks."""

    row: int
    term: int
    more: bool  # Whether to add to the result, in which earlier term blocks have left their sums.


class _Lanes(NamedTuple):
    """What fills a vector. The axis `first`, the innermost outside it, may be one that it took part of."""

    first: int
    used: int
    in_tail: int  # lanes used in the last round of that axis


@kernel
def lower_dense(tree: Tree, steps: Ints, roles: Flags, rows: Ints) -> tuple[Code, Ints]:
    """The nests of these steps, and where each begins.

    `roles[i, table]` says which tables the i-th step must compute. `rows[node]` is the length of the
    batch axis in the node's table.
    """
    code, end = np.empty(1024, np.uint32), 0
    begins = np.zeros((len(steps), 3), np.int64)
    axes, lanes = np.zeros((MOST_AXES, 4), np.int64), np.zeros((LANES, 4), np.int64)
    offsets, in_block = np.zeros((LANES, 4), np.int64), np.zeros((MOST_AXES, 1), np.int64)
    for i in range(len(steps)):
        node = steps[i]
        count = _with_batch(axes, step_axes(tree, node, axes), rows[tree.left[node]], rows[tree.right[node]])
        count, vector = _fill_lanes(axes, count, lanes)
        for out in range(3):
            if roles[i, out]:
                longest = _choose_block(axes, count, vector.first, out, in_block)
                if longest > len(offsets):
                    offsets = np.zeros((longest, 4), np.int64)
                needed = end + _HEADER + LANES * (LANES + 2) + 7 * longest + 4 * count
                if needed > len(code):
                    code = grown(code, needed)
                begins[i, out] = end
                end = _write_nest(code, end, out, axes, count, vector, lanes, in_block, offsets)
    return code[:end], begins


@helper
def _with_batch(axes: Ints, count: int, left_rows: int, right_rows: int) -> int:
    rows = max(left_rows, right_rows)
    if rows == 1:
        return count
    for axis in range(count, -1, -1):
        for column, scale in enumerate((rows, left_rows, right_rows)):
            axes[axis, column] = axes[axis - 1, column] * scale if axis else scale > 1
        axes[axis, SIZE] = axes[axis - 1, SIZE] if axis else rows
    return count + 1


@helper
def _fill_lanes(axes: Ints, count: int, lanes: Ints) -> tuple[int, _Lanes]:
    """Takes the innermost axes into the lanes, and lists each lane's offsets. Returns the axes left too."""
    used, first = start_offsets(lanes), 0
    while first < count and 2 * used <= LANES:
        # Neighbours that the same tables hold act as one longer axis, which wastes fewer lanes.
        while first + 1 < count and axes[first, SIZE] < _RUN:
            alike = True
            for table in range(3):
                alike &= axes[first + 1, table] == axes[first, table] * axes[first, SIZE]
            if not alike:
                break
            for table in range(3):
                axes[first + 1, table] = axes[first, table]
            axes[first + 1, SIZE] *= axes[first, SIZE]
            first += 1
        size, below = axes[first, SIZE], used
        taken = axes[first, SIZE] = min(size, LANES // used)
        used = repeat_offsets(lanes, used, axes, first, False)
        if taken < size:
            axes[first, SIZE] = (size + taken - 1) // taken
            for table in range(3):
                axes[first, table] *= taken
            return count, _Lanes(first, used, below * (size - (axes[first, SIZE] - 1) * taken))
        first += 1
    return count, _Lanes(first, used, used)


@helper
def _choose_block(axes: Ints, count: int, first: int, out: int, in_block: Ints) -> int:
    """Marks the axes of the block. Returns the number of its rows or of its terms, whichever is more.

    First come the innermost axes, for whole cache lines; then summed ones, so that sums stay in
    registers; then those that add the most work for the memory that they touch.
    """
    x, y = (out + 1) % 3, (out + 2) % 3
    rows = terms = in_x = in_y = 1  # Vectors that the block touches.
    for axis in range(count):
        in_block[axis, 0] = 0
    for _ in range(first, count):
        touched, best, least = rows + in_x + in_y, -1, math.inf
        for axis in range(first, count):
            if in_block[axis, 0]:
                continue
            if rows * terms * LANES < _RUN:
                best = axis
                break
            share = rows * (axes[axis, out] > 0) + in_x * (axes[axis, x] > 0) + in_y * (axes[axis, y] > 0)
            urgent = terms < _FEW_TERMS and not axes[axis, out]
            room = _BLOCK_ENTRIES * (8 if urgent or rows < 4 or rows * terms < 128 else 1)
            growth = share / touched - urgent
            if (touched + share * (axes[axis, SIZE] - 1)) * LANES <= room and growth < least - 0.03:
                best, least = axis, growth
        if best < 0:
            break
        size, in_block[best, 0] = axes[best, SIZE], 1
        rows, terms = (rows * size, terms) if axes[best, out] else (rows, terms * size)
        in_x *= size if axes[best, x] else 1
        in_y *= size if axes[best, y] else 1
    return max(rows, terms)


@helper
def _form(lanes: Ints, used: int, table: int) -> int:
    """A table has its axes in the lanes' own order, so its last offset tells how many of them it has."""
    last = lanes[used - 1, table]
    return _AS_STORED if last == used - 1 else _REPEATED if last == 0 else _SHUFFLED


@helper
def _write_nest(
    code: Code, at: int, out: int, axes: Ints, count: int, vector: _Lanes, lanes: Ints, in_block: Ints, offsets: Ints
) -> int:
    """Writes the nest that computes the table `out` from the other two. Returns where it ends."""
    # The kernel loads x once for four rows that agree in it, so x is the table that lacks more rows.
    x, y = (out + 1) % 3, (out + 2) % 3
    lacking = 1.0
    for axis in range(vector.first, count):
        if in_block[axis, 0] and axes[axis, out]:
            lacking *= (1 if axes[axis, x] else axes[axis, SIZE]) / (1 if axes[axis, y] else axes[axis, SIZE])
    code[at + _SWAPPED] = lacking < 1
    if lacking < 1:
        x, y = y, x

    out_lanes = lanes[vector.used - 1, out] + 1
    folds = 0 if out_lanes == vector.used else vector.used // out_lanes
    code[at + _FOLDS] = _ALL_LANES if out_lanes == 1 and folds else folds
    code[at + _X_FORM], code[at + _Y_FORM] = _form(lanes, vector.used, x), _form(lanes, vector.used, y)
    # Unused lanes must be kept out of the sums only if they are added up, or if some terms do use them.
    ragged_terms = vector.in_tail < vector.used and axes[vector.first, out] == 0
    code[at + _RAGGED] = ragged_terms or (code[at + _FOLDS] == _ALL_LANES and vector.used < LANES)
    end = at + _HEADER
    for i in range((LANES + 2) * LANES):
        code[end + i] = 0
    for lane in range(vector.used):
        code[end + lane], code[end + LANES + lane] = lanes[lane, x], lanes[lane, y]
        fold = 0
        for before in range(lane):
            fold += lanes[before, out] == lanes[lane, out]
        code[end + (2 + fold) * LANES + lanes[lane, out]] = lane
    end += (2 + folds * (out_lanes > 1)) * LANES

    for summed in range(2):
        listed = start_offsets(offsets)
        for in_x in range(2):
            for axis in range(vector.first, count):
                if in_block[axis, 0] and (axes[axis, out] == 0) == summed and (axes[axis, x] > 0) == in_x:
                    listed = repeat_offsets(offsets, listed, axes, axis, axis == vector.first)
        code[at + _ROWS + summed] = listed
        for k in range(listed):
            used = vector.in_tail if offsets[k, SIZE] else vector.used
            code[end], code[end + 1] = offsets[k, x], offsets[k, y]
            code[end + 2] = used if summed else used * out_lanes // vector.used
            code[end + 3] = offsets[k, out]
            end += 4 - summed
    # Blocks that read the same part of the larger operand run one after another, while it is in cache.
    excess = 1.0
    for axis in range(vector.first, count):
        excess *= (axes[axis, SIZE] if axes[axis, x] else 1) / (axes[axis, SIZE] if axes[axis, y] else 1)
    larger = x if excess > 1 else y
    for summed in range(2):
        code[at + _ROW_AXES + summed], code[at + ROW_BLOCKS + summed] = 0, 1
        for in_larger in range(2):
            for axis in range(vector.first, count):
                if in_block[axis, 0] or (axes[axis, out] == 0) != summed or (axes[axis, larger] > 0) != in_larger:
                    continue
                code[end], code[end + 1], code[end + 2] = axes[axis, x], axes[axis, y], axes[axis, SIZE]
                code[end + 3] = axes[axis, out]
                code[at + _ROW_AXES + summed] += 1
                code[at + ROW_BLOCKS + summed] *= axes[axis, SIZE]
                end += 4
    return int(end)


@helper
def _block_offsets(code: Code, at: int, n_axes: int, block: int) -> tuple[int, int, int]:
    x = y = out = 0
    for axis in range(at, at + 4 * n_axes, 4):
        size = np.uint32(code[axis + 2])
        index = signed(np.uint32(block) % size)
        block = signed(np.uint32(block) // size)
        x, y, out = x + index * code[axis], y + index * code[axis + 1], out + index * code[axis + 3]
    return x, y, out


@inlined
def _word(code: Code, at: int) -> int:
    """`code[at]`, without Python's rule for negative indices."""
    return signed(code[unsigned(at)])


@inlined
def _in_lanes(values: Floats, at: int, form: int, pattern: Any) -> Any:
    if form == _AS_STORED:
        return load(values, at)
    return splat(values[unsigned(at)]) if form == _REPEATED else shuffle(load(values, at), pattern)


@inlined
def _four_in_lanes(values: Floats, rows: tuple[int, int, int, int], at: int, form: int, pattern: Any) -> Any:
    """As `_in_lanes` for four rows, with one test of the form."""
    a, b, c, d = rows[0] + at, rows[1] + at, rows[2] + at, rows[3] + at
    if form == _REPEATED:
        return (
            splat(values[unsigned(a)]),
            splat(values[unsigned(b)]),
            splat(values[unsigned(c)]),
            splat(values[unsigned(d)]),
        )
    p, q, r, s = load(values, a), load(values, b), load(values, c), load(values, d)
    if form == _AS_STORED:
        return p, q, r, s
    return shuffle(p, pattern), shuffle(q, pattern), shuffle(r, pattern), shuffle(s, pattern)


@inlined
def _write_row(
    values: Floats, code: Code, nest: int, row: int, out: int, total: Any, more: bool, semiring: Semiring
) -> None:
    """Adds up the lanes that share an entry of the result, and stores them, or with `more` adds them."""
    folds = _word(code, nest + _FOLDS)
    if folds == _ALL_LANES:
        total = add_lanes(total, semiring)
    elif folds:
        lanes, patterns = total, nest + _HEADER + 2 * LANES
        total = shuffle(lanes, load_pattern(code, patterns))
        for fold in range(1, folds):
            total = add(total, shuffle(lanes, load_pattern(code, patterns + fold * LANES)), semiring)
    out += _word(code, row + 3)
    total, used = add(total, load(values, out), semiring) if more else total, _word(code, row + 2)
    # On some processors a store of several lanes is slow, unless it is known to be of all or of one.
    if used == LANES:
        store(values, out, LANES, total)
    elif used == 1:
        values[unsigned(out)] = first_lane(total)
    else:
        store(values, out, used, total)


@helper
def run_block(values: Floats, code: Code, nest: int, addresses: Addresses, block: Block, semiring: Semiring) -> None:
    """Runs one block of the nest that begins at `code[nest]`."""
    (out, x, y, _), (row_block, term_block, more) = addresses, block
    if code[nest + _SWAPPED]:
        x, y = y, x
    x_lanes, y_lanes = load_pattern(code, nest + _HEADER), load_pattern(code, nest + _HEADER + LANES)
    row = nest + _HEADER + (2 + _word(code, nest + _FOLDS) % _ALL_LANES) * LANES
    terms = row + 4 * _word(code, nest + _ROWS)
    outer = terms + 3 * _word(code, nest + _TERMS)
    row_axes = _word(code, nest + _ROW_AXES)
    x_row, y_row, out_row = _block_offsets(code, outer, row_axes, row_block)
    x_term, y_term, _ = _block_offsets(code, outer + 4 * row_axes, _word(code, nest + _TERM_AXES), term_block)
    x, y, out = x + x_row + x_term, y + y_row + y_term, out + out_row
    x_form, y_form, ragged = _word(code, nest + _X_FORM), _word(code, nest + _Y_FORM), code[nest + _RAGGED]
    zero = splat(0.0 if semiring is WEIGHTS else -math.inf)

    # Four rows at a time, since a sum must wait four cycles for its last addition.
    while row + 16 <= terms:
        x0, x1 = x + _word(code, row), x + _word(code, row + 4)
        x2, x3 = x + _word(code, row + 8), x + _word(code, row + 12)
        y0, y1 = y + _word(code, row + 1), y + _word(code, row + 5)
        y2, y3 = y + _word(code, row + 9), y + _word(code, row + 13)
        shared = x0 == x1 and x0 == x2 and x0 == x3
        sum0 = sum1 = sum2 = sum3 = zero
        term = terms
        while term < outer:
            i, j, used = _word(code, term), _word(code, term + 1), _word(code, term + 2)
            if shared:
                a0 = a1 = a2 = a3 = _in_lanes(values, x0 + i, x_form, x_lanes)
            else:
                a0, a1, a2, a3 = _four_in_lanes(values, (x0, x1, x2, x3), i, x_form, x_lanes)
            b0, b1, b2, b3 = _four_in_lanes(values, (y0, y1, y2, y3), j, y_form, y_lanes)
            new0, new1 = fused_multiply_add(sum0, a0, b0, semiring), fused_multiply_add(sum1, a1, b1, semiring)
            new2, new3 = fused_multiply_add(sum2, a2, b2, semiring), fused_multiply_add(sum3, a3, b3, semiring)
            if ragged and used < LANES:
                new0, new1 = blend(used, new0, sum0), blend(used, new1, sum1)
                new2, new3 = blend(used, new2, sum2), blend(used, new3, sum3)
            sum0, sum1, sum2, sum3, term = new0, new1, new2, new3, term + 3
        _write_row(values, code, nest, row, out, sum0, more, semiring)
        _write_row(values, code, nest, row + 4, out, sum1, more, semiring)
        _write_row(values, code, nest, row + 8, out, sum2, more, semiring)
        _write_row(values, code, nest, row + 12, out, sum3, more, semiring)
        row += 16
    while row < terms:
        x0 = x + _word(code, row)
        y0 = y + _word(code, row + 1)
        sum0 = zero
        term = terms
        while term < outer:
            a0 = _in_lanes(values, x0 + _word(code, term), x_form, x_lanes)
            b0 = _in_lanes(values, y0 + _word(code, term + 1), y_form, y_lanes)
            sum0 = blend(_word(code, term + 2), fused_multiply_add(sum0, a0, b0, semiring), sum0)
            term += 3
        _write_row(values, code, nest, row, out, sum0, more, semiring)
        row += 4
