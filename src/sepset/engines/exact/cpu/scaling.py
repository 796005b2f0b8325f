"""Keeping products inside the range of float64, at almost no cost.

A table stands for its stored values times 2 ** exponent, with an exponent for each row of a batch.
It also carries bounds on the binary exponents of its non-zero values, which follow from those of its
operands. Only when the bounds say that a product might overflow or underflow is a table scanned and
centred on 1. If the product still might, the caller starts again on logarithms. So no term is ever
lost, and a zero is a true zero.
"""

from __future__ import annotations

import math

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import helper, inlined, signed, unsigned

LOW, HIGH = range(2)
UNKNOWN = 10_000
_LIMIT = 1021


@inlined
def fits(bounds: Ints, x: int, y: int, growth: int) -> bool:
    """Whether every sum of up to 2 ** growth products of an entry of x and one of y is a normal number."""
    i, j = unsigned(x), unsigned(y)
    return bool((bounds[i, LOW] + bounds[j, LOW] >= -_LIMIT) & (bounds[i, HIGH] + bounds[j, HIGH] + growth <= _LIMIT))


@helper
def centre(entries: Floats, bounds: Ints, exponents: Floats, rows: int) -> None:
    """Scales each row of a table by a power of two, which is exact, and tightens its bounds."""
    size = len(entries)
    bits = entries.view(np.uint64)  # Floats that are not negative sort as their bits do, and these vectorise.
    bounds[LOW] = bounds[HIGH] = 0
    for row in range(rows):
        least, most = ~np.uint64(0), np.uint64(0)
        if rows == 1:
            for i in range(size):
                least, most = min(least, bits[i] - unsigned(1)), max(most, bits[i])
        else:
            for i in range(row, size, rows):
                least, most = min(least, bits[i] - unsigned(1)), max(most, bits[i])
        if not most:
            continue
        low = signed(least + unsigned(1) >> unsigned(52)) - 1023
        high = signed(most >> unsigned(52)) - 1022
        if low == -1023:  # Subnormal.
            low = -1074
        shift = max(-1000, min(1000, -(low + high) // 2))
        if abs(shift) > 16:
            scale = math.pow(2.0, shift)
            if rows == 1:
                for i in range(size):
                    entries[i] *= scale
            else:
                for i in range(row, size, rows):
                    entries[i] *= scale
            exponents[row] -= shift
            low, high = low + shift, high + shift
        bounds[LOW], bounds[HIGH] = min(bounds[LOW], low), max(bounds[HIGH], high)
