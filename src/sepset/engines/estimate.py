"""What a method that need not be exact gives back."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats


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


def proven(marginals: Floats, log_z: float, iterations: int = 1) -> Estimate:
    return Estimate(marginals, log_z, (log_z, log_z), exact=True, iterations=iterations)


IMPOSSIBLE = proven(np.empty(0), -math.inf)
