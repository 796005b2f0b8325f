"""A vector times a matrix, in any semiring: the step of a chain, and the message of a wide pairwise factor."""

from __future__ import annotations

from typing import NamedTuple

from sepset.model.arrays import Floats
from sepset.runtime.jit import inlined, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import Semiring, times, zero
from sepset.runtime.simd import fused_multiply_add, load, multiply_add, splat, store


class Matrix(NamedTuple):
    """Its rows lie end to end from `values[at]`. A whole vector may be read from any entry."""

    values: Floats
    at: int
    rows: int
    columns: int


@inlined
def vector_times_matrix(x: Floats, matrix: Matrix, out: Floats, to: int, semiring: Semiring) -> None:
    """`out[to:] = x @ matrix`, filled out to whole vectors."""
    values, at, rows, columns = matrix
    j = 0
    while j + 3 * LANES < columns:  # Four vectors at a time, so that the sums do not wait for each other.
        a = b = c = d = splat(zero(semiring))
        for i in range(rows):
            weight, row = splat(x[i]), at + i * columns + j
            a = fused_multiply_add(a, weight, load(values, row), semiring)
            b = fused_multiply_add(b, weight, load(values, row + LANES), semiring)
            c = fused_multiply_add(c, weight, load(values, row + 2 * LANES), semiring)
            d = fused_multiply_add(d, weight, load(values, row + 3 * LANES), semiring)
        store(out, to + j, LANES, a)
        store(out, to + j + LANES, LANES, b)
        store(out, to + j + 2 * LANES, LANES, c)
        store(out, to + j + 3 * LANES, LANES, d)
        j += 4 * LANES
    while j < columns:
        a = times(splat(x[0]), load(values, at + j), semiring)
        for i in range(1, rows):
            a = multiply_add(a, splat(x[unsigned(i)]), load(values, at + i * columns + j), semiring)
        store(out, to + j, LANES, a)
        j += LANES
