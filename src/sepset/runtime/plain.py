"""What the kernels' special instructions mean in plain Python, for when NUMBA_DISABLE_JIT is set.

That lets a debugger or a coverage tool see the kernels. A vector is then a small array.
"""

from __future__ import annotations

import math
import threading
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LANES = 2
_lock = threading.Lock()

# Compiled code follows IEEE 754, where Python's own functions raise: log(0) is -inf, and exp(1000) is inf.
ieee_math = SimpleNamespace(
    **vars(math) | {name: getattr(np, name) for name in ("exp", "log", "log2", "log1p", "sqrt")}
)


def splat(value: float) -> Floats:
    return np.full(LANES, value, float)


def load(values: Floats, at: int) -> Floats:
    return values[at : at + LANES].copy()


def store(values: Floats, at: int, count: int, vector: Floats) -> None:
    values[at : at + min(count, LANES)] = vector[:count]


def shuffle(vector: Floats, pattern: Any) -> Any:
    return vector[pattern]


def blend(count: int, first: Floats, rest: Floats) -> Floats:
    return np.where(np.arange(LANES) < count, first, rest)


def add(a: Any, b: Any, semiring: Any) -> Any:
    return a + b if semiring is None else (np.logaddexp, np.maximum)[semiring.tag - 1](a, b)


def multiply_add(total: Any, x: Any, y: Any, semiring: Any) -> Any:
    return add(total, x * y if semiring is None else x + y, semiring)


def add_lanes(vector: Floats, semiring: Any) -> Any:
    return add(vector, vector[::-1], semiring)


def exp(x: Any) -> Any:
    return np.exp(np.where(x > -708, x, -np.inf))


def first_lane(vector: Floats) -> Any:
    return vector[0]


def where_greater(a: Floats, b: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.where(a > b, then, otherwise)


def vector_of(spare: Floats, width: object) -> Floats:
    return spare


def atomic_read(array: Any, index: int) -> Any:
    return array[index]


def atomic_add(array: Any, index: int, value: int) -> Any:
    with _lock:
        former, array[index] = array[index], array[index] + value
    return former


def atomic_swap(array: Any, index: int, value: int) -> Any:
    with _lock:
        former, array[index] = array[index], value
    return former


load_pattern = load
