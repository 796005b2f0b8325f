"""Exponentials and logarithms from additions and products alone, so that a vector can take all its lanes at once.

The numbers are floats; or, for the compiler, values that emit an instruction for each operation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

# Adding this rounds a float to a whole number, and leaves that number in the lowest bits.
ROUNDER = 1.5 * 2**52
LEAST_EXPONENT = -708.0  # Below it, e^x would lose digits.
NEGLIGIBLE = -40.0  # A term this much smaller than another, in logarithms, is lost in rounding.

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # The first times a whole number is exact.
# Chebyshev fits, highest power first: of e^r where |r| <= ln(2) / 2, and of 2 atanh(s) / s in s^2 where s <= 1 / 3.
_EXP = [
    2.510038549551032e-08,
    2.7620088445409746e-07,
    2.7557268459997064e-06,
    2.4801521295954376e-05,
    0.00019841269863053618,
    0.0013888888917213717,
    0.008333333333330062,
    0.04166666666662413,
    0.16666666666666669,
    0.5000000000000001,
    1.0,
    1.0,
]
_ATANH = [
    0.1687070066109721,
    0.10322669270499082,
    0.135023424717571,
    0.15373274876358003,
    0.18182261108419745,
    0.22222212557929713,
    0.2857142867666099,
    0.39999999999560126,
    0.6666666666666697,
    2.0,
]

Scaler = Callable[[Any, Any], Any]  # gives x * 2^n, from x and n + ROUNDER


def _polynomial(x: Any, coefficients: list[float]) -> Any:
    """From an even number of coefficients, highest first. Its odd and even powers do not wait for each other."""
    square = x * x
    odd, even = square * coefficients[0] + coefficients[2], square * coefficients[1] + coefficients[3]
    for i in range(4, len(coefficients), 2):
        odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
    return odd * x + even


def exp(x: Any, scaled: Scaler) -> Any:
    """e^x for x from LEAST_EXPONENT to 709, as 2^n e^r with a small r."""
    rounded = x * (1 / math.log(2)) + ROUNDER
    n = rounded - ROUNDER
    return scaled(_polynomial(x - n * _LN2_HIGH - n * _LN2_LOW, _EXP), rounded)


def softplus(x: Any, scaled: Scaler) -> Any:
    """log(1 + e^x), for x from NEGLIGIBLE to 0."""
    # log(1 + p) = 2 atanh(s), where s = p / (2 + p) is at most a third.
    power = exp(x, scaled)
    s = power / (power + 2.0)
    return s * _polynomial(s * s, _ATANH)
