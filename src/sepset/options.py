"""Checks on the options that users give."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from sepset.errors import InputError


def check_count(value: Any, what: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_positive(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise InputError(f"{what} must be a positive number, not {value!r}")
    return float(value)


def check_amount(value: Any, what: str, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise InputError(f"{what} must be a number that is at least 0 and {limit}, not {value!r}")
    return float(value)


def check_choice(value: Any, what: str, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(seed if isinstance(seed, np.random.Generator | None) else check_count(seed, "seed", 0))


def thread_count(threads: Any) -> int:
    """The most threads to use: by default, one for each core. The pool also keeps to any CPU quota."""
    from sepset.runtime.threads import visible_cores

    return visible_cores() if threads is None else min(check_count(threads, "threads"), visible_cores())
