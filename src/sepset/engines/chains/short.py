"""Markov chains with few positions, where setting up arrays would take far longer than the passes do.

Each question is one call of a kernel. If weights will not do, `Chains` answers.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from sepset.engines.chains.chains import (
    FLOOR,
    LEAST_ENTRY,
    LEAST_TRANSITION,
    Chains,
    Memory,
    Smoothed,
    is_one_part,
    log_trellis,
    padded_width,
)
from sepset.engines.chains.kernels import Trellis, add_peaks, combine, exponentiate, propagate, trace
from sepset.model.arrays import Floats, Ints, log_of
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import allocating_helper, kernel
from sepset.runtime.semiring import MAXIMA, WEIGHTS

_FEW_POSITIONS = 100
_NO_SHARES = np.empty(0)


class Steps:
    """The probabilities of the first state and of each transition, kept in the forms that the kernels take."""

    def __init__(self, start: Floats, transition: Floats) -> None:
        self.start, self.transition, self.k = start, transition, len(start)

    def chains(
        self, scores: Floats, rows: Ints | None, offsets: Ints, threads: int, memory: Memory | None = None
    ) -> Chains | ShortChains:
        """The engine that suits these log emission scores, which are filled out to whole vectors."""
        if offsets[-1] <= _FEW_POSITIONS or is_one_part(int(offsets[-1]), self.k):
            return ShortChains(self, scores if rows is None else scores.take(rows, axis=0), offsets)
        return self.general(scores, rows, offsets, threads, memory)

    def general(
        self, scores: Floats, rows: Ints | None, offsets: Ints, threads: int, memory: Memory | None = None
    ) -> Chains:
        start, transition = log_of(self.start), log_of(self.transition)
        return Chains(scores, transition, offsets, start, rows=rows, threads=threads, memory=memory)

    @cached_property
    def logs(self) -> Floats:
        """The transitions, their transpose and the two ends, one after another."""
        logs = log_trellis(np.empty((0, self.k)), np.empty(0, np.int64), log_of(self.transition), log_of(self.start))
        return np.concatenate((logs.transitions, logs.transposed, logs.ends))

    @cached_property
    def weights(self) -> tuple[Floats, float] | None:
        """The same as weights, and the trellis's floor; or None if they are too small to be safe."""
        k = self.k
        tables = np.zeros((2 * k + 2, padded_width(k)))
        own = tables[:, :k]
        own[:k], own[k:-2], own[-2], own[-1] = self.transition, self.transition.T, self.start, 1
        if self.transition.item(self.transition.argmin()) > math.exp(LEAST_TRANSITION):
            return tables.ravel(), 0.0
        return (tables.ravel(), FLOOR) if tables[tables > 0].min() >= math.exp(LEAST_ENTRY) else None


class ShortChains:
    """Answers as `Chains` does."""

    def __init__(self, steps: Steps, scores: Floats, offsets: Ints) -> None:
        self._steps, self._scores, self._offsets = steps, scores, offsets

    def _sums(self, passes: int, shares: Floats) -> Smoothed | None:
        if (weights := self._steps.weights) is None:
            return None
        k, scores = self._steps.k, self._scores
        log_z, marginals = np.empty(len(self._offsets) - 1), np.empty(scores.shape)
        pairs = np.zeros((k if len(shares) else 0, scores.shape[1]))
        if _sums(scores.ravel(), self._offsets, *weights, k, passes, shares, log_z, marginals.ravel(), pairs.ravel()):
            return Smoothed(log_z, marginals, pairs[:, :k] * self._steps.transition if len(shares) else pairs)
        return None

    def _general(self) -> Chains:
        return self._steps.general(self._scores, None, self._offsets, 1)

    def log_z(self) -> Floats:
        return found.log_z if (found := self._sums(0, _NO_SHARES)) else self._general().log_z()

    def smooth(self, shares: Floats | None = None, *, filtering: bool = False) -> Smoothed:
        found = self._sums(2 - filtering, _NO_SHARES if shares is None else shares)
        return found or self._general().smooth(shares, filtering=filtering)

    def best(self) -> tuple[Floats, Ints]:
        totals, path = np.empty(len(self._offsets) - 1), np.empty(len(self._scores), np.int64)
        _best(self._scores.ravel(), self._offsets, self._steps.logs, self._steps.k, totals, path)
        return totals, path


@allocating_helper
def _trellis(emissions: Floats, tables: Floats, k: int, floor: float) -> Trellis:
    width = len(tables) // (2 * k + 2)
    rows, size = integers(len(emissions) // width, 0), k * width
    for t in range(len(rows)):
        rows[t] = t
    return Trellis(emissions, rows, tables[:size], tables[size : 2 * size], 0, tables[2 * size :], k, width, floor)


@kernel
def _sums(
    scores: Floats,
    offsets: Ints,
    tables: Floats,
    floor: float,
    k: int,
    passes: int,
    shares: Floats,
    log_z: Floats,
    marginals: Floats,
    pairs: Floats,
) -> bool:
    """With one pass the marginals are filtered, and with none they are not wanted. False if weights will not do."""
    trellis = _trellis(floats(len(scores), 0.0), tables, k, floor)
    peaks, work = floats(len(trellis.rows), 0.0), floats(2 * trellis.width, 0.0)
    backward = floats(len(scores) if passes == 2 else 0, 0.0)
    if exponentiate(scores, trellis.width, trellis.emissions, peaks) < LEAST_ENTRY and floor:
        return False
    for side in range(max(passes, 1) - 1, -1, -1):
        vectors = backward if side else marginals
        if not propagate(trellis, offsets, side == 1, vectors, work, log_z, WEIGHTS):
            return False
    add_peaks(peaks, trellis.rows, offsets, log_z)
    own = shares if len(shares) else floats(len(log_z), 1.0)
    return not passes or combine(trellis, offsets, 0, offsets[-1], marginals, backward, own, pairs, work, WEIGHTS)


@allocating_helper
def best_paths(trellis: Trellis, offsets: Ints, totals: Floats, path: Ints) -> None:
    forward, work = floats(len(path) * trellis.width, 0.0), floats(2 * trellis.width, 0.0)
    propagate(trellis, offsets, False, forward, work, totals, MAXIMA)
    trace(trellis, offsets, False, forward, 0, 0, path, work, MAXIMA)


@kernel
def _best(scores: Floats, offsets: Ints, tables: Floats, k: int, totals: Floats, path: Ints) -> None:
    best_paths(_trellis(scores, tables, k, 0.0), offsets, totals, path)
