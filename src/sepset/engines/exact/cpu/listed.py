"""Listed steps: those run from a list of their terms, `out[i] += x[j] * y[k]`.

That suits tiny steps, where setting up loops would take longer than running them, and steps whose
terms are mostly zero, which are left off the list.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.cpu.axes import MOST_AXES, Addresses, repeat_offsets, start_offsets, step_axes
from sepset.engines.exact.cpu.dense import Code
from sepset.model.arrays import Floats, Ints
from sepset.planning.tree import Tree
from sepset.runtime.jit import helper, inlined, kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS, Semiring
from sepset.runtime.simd import load, multiply_add, splat, store


class Terms(NamedTuple):
    """A listed step's terms in the code, and which of its tables to compute from the next two in turn."""

    start: int
    length: int
    role: int


@kernel
def list_all_terms(tree: Tree, steps: Ints, code: Code, longest: int) -> None:
    """Writes the steps' terms end to end: for each, its offset in OUT, LEFT and RIGHT."""
    axes, offsets = np.zeros((MOST_AXES, 4), np.int64), np.zeros((longest, 4), np.int64)
    end = 0
    for node in steps:
        count = start_offsets(offsets)
        for axis in range(step_axes(tree, node, axes)):
            count = repeat_offsets(offsets, count, axes, axis, False)
        for term in range(count):
            for table in range(3):
                code[end + table] = offsets[term, table]
            end += 3


@inlined
def run_listed(values: Floats, code: Code, terms: Terms, addresses: Addresses, semiring: Semiring) -> None:
    (at, count, role), (out, x, y, size) = terms, addresses
    for i in range(size):
        values[unsigned(out + i)] = 0.0 if semiring is WEIGHTS else -math.inf
    x_column, y_column = (role + 1) % 3, (role + 2) % 3
    for t in range(count):
        term = at + 3 * t
        i = unsigned(out + code[unsigned(term + role)])
        j = unsigned(x + code[unsigned(term + x_column)])
        k = unsigned(y + code[unsigned(term + y_column)])
        values[i] = multiply_add(values[i], values[j], values[k], semiring)


@helper
def run_listed_rows(
    values: Floats, code: Code, terms: Terms, addresses: Addresses, x_rows: int, y_rows: int, semiring: Semiring
) -> None:
    """As `run_listed`, where the result and one or both operands have a batch axis of whole vectors."""
    (at, count, role), (out, x, y, size) = terms, addresses
    zero = splat(0.0 if semiring is WEIGHTS else -math.inf)
    for i in range(0, size, LANES):
        store(values, out + i, LANES, zero)
    x_column, y_column = (role + 1) % 3, (role + 2) % 3
    if x_rows == 1:
        x, y, x_rows, y_rows, x_column, y_column = y, x, y_rows, x_rows, y_column, x_column
    for t in range(count):
        term = at + 3 * t
        i = out + code[unsigned(term + role)] * x_rows
        j, k = x + code[unsigned(term + x_column)] * x_rows, y + code[unsigned(term + y_column)] * y_rows
        constant, row = splat(values[unsigned(k)]), 0
        while row < x_rows:
            factor = constant if y_rows == 1 else load(values, k + row)
            store(values, i + row, LANES, multiply_add(load(values, i + row), load(values, j + row), factor, semiring))
            row += LANES
