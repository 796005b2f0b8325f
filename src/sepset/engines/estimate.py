"""What a method that need not be exact gives back."""

from __future__ import annotations

import math
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats


class Accuracy(StrEnum):
    """What is known of the error of some probabilities."""

    EXACT = "exact"
    ESTIMATED = "error estimated"
    UNKNOWN = "error unknown"

    @classmethod
    def of(cls, exact: bool, has_errors: bool = False) -> Accuracy:
        return cls.EXACT if exact else cls.ESTIMATED if has_errors else cls.UNKNOWN


class Estimate(NamedTuple):
    """`marginals` and `errors` have an entry for every state of every variable. Later fields are as in Info."""

    marginals: Floats
    log_z: float  # -inf if nothing is possible, and NaN if the method cannot tell
    log_z_bounds: tuple[float, float] = (-math.inf, math.inf)
    exact: bool = False
    converged: bool = True
    iterations: int = 1
    residual: float | None = None
    r_hat: float | None = None
    ess: float | None = None
    errors: Floats | None = None
    log_z_error: float | None = None
    whole: bool = True  # False if only the asked variables have their marginals.

    @property
    def accuracy(self) -> Accuracy:
        """That a method has settled says nothing of how near it is. Only a sampler that has converged knows that."""
        return Accuracy.of(self.exact, self.converged and self.errors is not None)


def proven(marginals: Floats, log_z: float, iterations: int = 1, whole: bool = True) -> Estimate:
    # By position, since this is part of every prepared query.
    return Estimate(marginals, log_z, (log_z, log_z), True, True, iterations, None, None, None, None, None, whole)


NOTHING = np.empty(0)  # in place of marginals that no one wants
IMPOSSIBLE = proven(NOTHING, -math.inf)


class Best(NamedTuple):
    """An assignment of the asked variables. The later fields are as in Assignment and SearchInfo."""

    log_score: float  # -inf if no assignment of positive weight is known
    states: NDArray[Any]
    upper_bound: float  # -inf if there is none
    optimal: bool = True
    converged: bool = True
    iterations: int = 1
    score_is_exact: bool = True
