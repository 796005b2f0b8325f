"""The log probability of a vector of counts, which is linear in them but for their factorials."""

from __future__ import annotations

import math

import numpy as np

from sepset.model.arrays import Floats, log_of
from sepset.runtime.jit import inlined, lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.simd import load, splat, store, where_greater
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import by_lanes, padding_for

_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(256)])
_LOG_OF_ZERO = -1e280  # which is finite, so that a count of 0 cancels it
_TAU = 2 * math.pi


class CountScorer:
    """For Poisson rates, or for the probabilities of a multinomial."""

    def __init__(self, table: Floats, multinomial: bool) -> None:
        self._multinomial, self._padding = multinomial, padding_for(len(table))
        self._logs = by_lanes(np.maximum(log_of(table), _LOG_OF_ZERO))
        self._rates = by_lanes(table * (not multinomial))

    def __call__(self, observed: Points) -> Floats:
        scores = np.empty((len(observed.values), len(self._padding)))
        tables = self._logs, self._rates, self._padding, _LOG_FACTORIALS
        _log_masses(observed.values, *tables, self._multinomial, scores.ravel())
        return scores


@inlined
def _log_factorial(n: float, table: Floats) -> float:
    if n < len(table):
        return float(table[unsigned(int(n))])
    return n * math.log(n) - n + 0.5 * math.log(_TAU * n) + (1 / 12 - 1 / (360 * n * n)) / n  # Stirling's series


@lean_kernel
def _log_masses(
    counts: Floats, logs: Floats, rates: Floats, padding: Floats, table: Floats, multinomial: bool, scores: Floats
) -> None:
    width = len(padding)
    for t in range(len(counts)):
        constant, trials = 0.0, 0.0
        for d in range(counts.shape[1]):
            if counts[t, d] == counts[t, d]:
                constant, trials = constant - _log_factorial(counts[t, d], table), trials + counts[t, d]
        if multinomial:
            constant += _log_factorial(trials, table)
        for j in range(0, width, LANES):
            total = load(padding, j)
            for d in range(counts.shape[1]):
                if counts[t, d] == counts[t, d]:
                    total = total + (splat(counts[t, d]) * load(logs, d * width + j) - load(rates, d * width + j))
            total = where_greater(total, splat(0.5 * _LOG_OF_ZERO), total + splat(constant), splat(-math.inf))
            store(scores, t * width + j, LANES, total)
