"""Arithmetic on single weights or their logarithms, so that one kernel serves for both. Sums are in `simd`."""

from __future__ import annotations

import math
from typing import Any

from sepset.runtime.jit import inlined


@inlined
def zero(semiring: Any) -> float:
    return 0.0 if semiring is None else -math.inf


@inlined
def one(semiring: Any) -> float:
    return 1.0 if semiring is None else 0.0


@inlined
def times(a: Any, b: Any, semiring: Any) -> Any:
    """For numbers or vectors."""
    return a * b if semiring is None else a + b


@inlined
def inverse(a: float, semiring: Any) -> float:
    return 1 / a if semiring is None else -a


@inlined
def as_weight(a: float, semiring: Any) -> float:
    return a if semiring is None else math.exp(a)


@inlined
def as_log(a: float, semiring: Any) -> float:
    return math.log(a) if semiring is None else a


@inlined
def from_log(a: float, semiring: Any) -> float:
    return math.exp(a) if semiring is None else a


@inlined
def accumulate(log_total: float, pending: float, term: float, semiring: Any) -> tuple[float, float]:
    """A long product as a logarithm and a pending factor, so that few logarithms are taken."""
    if semiring is None and 1e-100 < term < 1e100 and 1e-100 < pending < 1e100:
        return log_total, pending * term
    return log_total + as_log(pending, semiring), term
