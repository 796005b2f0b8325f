"""Exponentials and logarithms from additions and products alone, so that a vector can take all its lanes at once.

The numbers are floats; or, for the compiler, values that emit an instruction for each operation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

# Adding this rounds a float to a whole number, and leaves that number in the lowest bits.
ROUNDER = 1.5 * 2**52
LEAST_EXPONENT = -708.0  # Below it, e^x would lose digits.
NEGLIGIBLE = -40.0  # A term this much smaller than another, in logarithms, is lost in rounding.

_LN2_PARTS = 0.6931471803691238, 1.9082149292705877e-10  # The first times a whole number is exact.
_EXP = [1 / math.factorial(k) for k in range(14)]
_ATANH = [2 / (2 * k + 1) for k in range(16)]


class Series(NamedTuple):
    """The functions, given the two operations that have no operator."""

    fused: Callable[[Any, Any, Any], Any]  # x * y + z
    scaled: Callable[[Any, Any], Any]  # x * 2^n, from x and n + ROUNDER

    def _polynomial(self, x: Any, coefficients: list[float]) -> Any:
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = self.fused(x, total, coefficient)
        return total

    def exp(self, x: Any) -> Any:
        """e^x for x from LEAST_EXPONENT to 709, as 2^n e^r with a small r."""
        rounded = self.fused(x, 1 / math.log(2), ROUNDER)
        n = rounded - ROUNDER
        for part in _LN2_PARTS:
            x = self.fused(n, -part, x)
        return self.scaled(self._polynomial(x, _EXP), rounded)

    def plus_softplus(self, base: Any, x: Any) -> Any:
        """base + log(1 + e^x), for x from NEGLIGIBLE to 0."""
        # log(1 + p) = 2 atanh(s), where s = p / (2 + p) is at most a third.
        power = self.exp(x)
        s = power / (power + 2.0)
        return self.fused(s, self._polynomial(s * s, _ATANH), base)
