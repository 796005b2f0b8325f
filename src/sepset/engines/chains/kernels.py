"""The passes over a chain. A state's vector is padded with zeros to fill whole lanes.

With emissions e[t] and transitions A[t] from position t - 1 into t, one recurrence runs both ways:

    forward[t] ∝ (forward[t - 1] e[t - 1]) A[t]        backward[t] ∝ A[t + 1] (e[t + 1] backward[t + 1])

Then P(state at t) ∝ forward[t] e[t] backward[t]. With maxima for sums, the forward pass is Viterbi's.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sepset.engines.products import Matrix, vector_times_matrix
from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import inlined, lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.random import uniform
from sepset.runtime.semiring import (
    MAXIMA,
    WEIGHTS,
    Semiring,
    accumulate,
    as_log,
    as_weight,
    inverse,
    one,
    over,
    times,
    zero,
)
from sepset.runtime.simd import add, add_lanes, exp, first_lane, load, multiply_add, splat, store, where_greater

# A total below this may have lost terms that matter.
_LEAST_TOTAL = 1e-150
_DRIFT = 1e5  # How far a vector's total may be from 1.


class Trellis(NamedTuple):
    """Flat arrays, as weights or as logarithms. Position t has the emissions of row `rows[t]`."""

    emissions: Floats
    rows: Ints
    transitions: Floats  # (k, width) for all positions, or for each
    transposed: Floats
    stride: int  # from one position's transitions to the next's: 0 if they are shared
    ends: Floats  # (2, width): of the first state, and of the last
    k: int
    width: int
    floor: float  # A weight below this share of its vector, but above zero, calls for logarithms.


@lean_kernel
def exponentiate(logs: Floats, width: int, weights: Floats, peaks: Floats) -> float:
    """Each stretch of `width` over its peak. Returns the least logarithm of those that is finite."""
    least, nothing = splat(0.0), splat(-math.inf)
    for row in range(len(peaks)):
        peak = nothing
        for at in range(row * width, (row + 1) * width, LANES):
            peak = add(peak, load(logs, at), MAXIMA)
        peak = add_lanes(peak, MAXIMA)
        peak = where_greater(peak, nothing, peak, splat(0.0))
        peaks[row] = first_lane(peak)
        for at in range(row * width, (row + 1) * width, LANES):
            scaled = load(logs, at) - peak
            least = add(least, where_greater(scaled, nothing, splat(0.0) - scaled, least), MAXIMA)
            store(weights, at, LANES, exp(scaled))
    return float(-first_lane(add_lanes(least, MAXIMA)))


@inlined
def _observe(trellis: Trellis, vectors: Floats, at: int, t: int, out: Floats, semiring: Semiring) -> float:
    """A vector times the emissions at t. Returns a measure of its size: for weights their sum, and else their peak."""
    row, size = trellis.rows[unsigned(t)] * trellis.width, splat(zero(semiring))
    for j in range(0, trellis.width, LANES):
        product = times(load(vectors, at + j), load(trellis.emissions, row + j), semiring)
        size = size + product if semiring is WEIGHTS else add(size, product, MAXIMA)
        store(out, j, LANES, product)
    return float(first_lane(add_lanes(size, WEIGHTS) if semiring is WEIGHTS else add_lanes(size, MAXIMA)))


@inlined
def _divisor(size: float, semiring: Semiring) -> float:
    """What a vector of this size is scaled by. Most weights are left alone, so that a step need not wait for it."""
    if semiring is WEIGHTS:
        return 1.0 if 1 / _DRIFT < size < _DRIFT else size
    return 0.0 if semiring == MAXIMA else size


@lean_kernel
def propagate(
    trellis: Trellis, offsets: Ints, backward: bool, vectors: Floats, work: Floats, log_z: Floats, semiring: Semiring
) -> bool:
    """One pass over each sequence. `vectors` has one for each position, or just one if none need be kept.

    log Z is of the tables as they are scaled. Returns False if weights will not do.
    """
    k = trellis.k
    width = trellis.width
    matrix = trellis.transposed if backward else trellis.transitions
    pitch, direction = width if len(vectors) > width else 0, -1 if backward else 1
    for sequence in range(len(log_z)):
        length = offsets[sequence + 1] - offsets[sequence]
        t = offsets[sequence + 1] - 1 if backward else offsets[sequence]
        at, log_total, pending = (t - offsets[0]) * pitch, 0.0, one(semiring)
        for j in range(0, width if length else 0, LANES):
            store(vectors, at + j, LANES, load(trellis.ends, backward * width + j))
        for left in range(length - 1, -1, -1):
            size = _observe(trellis, vectors, at, t, work, semiring)
            if semiring is WEIGHTS:
                tiny = size < _LEAST_TOTAL
                for i in range(k if trellis.floor else 0):
                    tiny |= (work[i] > 0) & (work[i] < trellis.floor * size)
                if tiny:
                    return False
            elif semiring != MAXIMA and size == -math.inf:
                log_total = size
                break
            if left:
                t, at = t + direction, at + direction * pitch
                step = Matrix(matrix, (t + backward) * trellis.stride, k, width)
                vector_times_matrix(work, step, vectors, at, semiring)
                size = _divisor(size, semiring)
                if size == one(semiring):
                    continue
                for j in range(at, at + width, LANES):
                    store(vectors, j, LANES, over(load(vectors, j), splat(size), semiring))
            else:
                size = zero(semiring)
                for i in range(k):
                    size = multiply_add(size, work[i], trellis.ends[unsigned((1 - backward) * width + i)], semiring)
                if semiring is WEIGHTS and size < _LEAST_TOTAL:
                    return False
            log_total, pending = accumulate(log_total, pending, size, semiring)
        log_z[sequence] = log_total + as_log(pending, semiring)
    return True


@inlined
def _weights_of(vector: Any, semiring: Semiring) -> Any:
    return vector if semiring is WEIGHTS else exp(vector)


@lean_kernel
def combine(
    trellis: Trellis,
    offsets: Ints,
    first: int,
    end: int,
    forward: Floats,
    backward: Floats,
    shares: Floats,
    pairs: Floats,
    work: Floats,
    semiring: Semiring,
) -> bool:
    """Turns the forward vectors from `first` up to `end` into marginals. With no `backward`, they are filtered.

    Unless `pairs` is empty, it adds to that each pair of neighbours' marginal, times its sequence's share.
    On weights, the caller must still multiply those by the transitions. A share of NaN skips its sequence.
    """
    k, width, now, following = trellis.k, trellis.width, work, work[trellis.width :]
    for sequence in range(len(shares)):
        last = offsets[sequence + 1] - 1
        for t in range(max(first, offsets[sequence]), min(end, last + 1) if not math.isnan(shares[sequence]) else 0):
            at, total = (t - offsets[0]) * width, splat(zero(semiring))
            _observe(trellis, forward, at, t, now, semiring)
            for j in range(0, width, LANES):
                joint = times(load(now, j), load(backward, at + j), semiring) if len(backward) else load(now, j)
                total = add(total, joint, semiring)
                store(forward, at + j, LANES, joint)
            size = first_lane(add_lanes(total, semiring))
            if semiring is WEIGHTS and size < _LEAST_TOTAL:
                return False
            scale = inverse(size, semiring)
            for j in range(0, width, LANES):
                store(
                    forward, at + j, LANES, _weights_of(times(load(forward, at + j), splat(scale), semiring), semiring)
                )
            if len(pairs) and t < last:
                later = _observe(trellis, backward, at + width, t + 1, following, semiring)
                ahead = splat(inverse(_divisor(later, semiring), semiring))
                matrix, share = (t + 1) * trellis.stride, splat(shares[sequence])
                for i in range(k):
                    before = times(splat(times(now[i], scale, semiring)), ahead, semiring)
                    before = before * share if semiring is WEIGHTS else before
                    for j in range(0, width, LANES):
                        entry = matrix + i * width + j
                        pair = times(load(following, j), before, semiring)
                        if semiring is not WEIGHTS:
                            pair = share * exp(pair + load(trellis.transitions, entry))
                        store(pairs, entry, LANES, load(pairs, entry) + pair)
    return True


@lean_kernel
def trace(
    trellis: Trellis,
    offsets: Ints,
    backward: bool,
    vectors: Floats,
    given: int,
    key: int,
    path: Ints,
    work: Floats,
    semiring: Semiring,
) -> None:
    """Against the direction of a pass, the best state given the one just chosen; or for sums, a random one.

    The first `given` states of each sequence on that way are already in `path`.
    """
    k, width, direction = trellis.k, trellis.width, 1 if backward else -1
    matrix = trellis.transitions if backward else trellis.transposed
    for sequence in range(len(offsets) - 1):
        t = (offsets[sequence] if backward else offsets[sequence + 1] - 1) + (given - 1) * direction
        state = path[t - offsets[0]] if given else 0
        for done in range(given, offsets[sequence + 1] - offsets[sequence]):
            t += direction
            here = t - offsets[0]
            row = trellis.rows[unsigned(t)] * width
            peak = zero(semiring)
            table = matrix if done else trellis.ends
            at = (t + 1 - backward) * trellis.stride + state * width if done else (1 - backward) * width
            for i in range(k):
                own = times(vectors[unsigned(here * width + i)], trellis.emissions[unsigned(row + i)], semiring)
                work[i] = score = times(own, table[unsigned(at + i)], semiring)
                state, peak = state + (i - state) * (score > peak), max(peak, score)
            if semiring != MAXIMA:
                total, scale = 0.0, inverse(peak, semiring)
                for i in range(k):
                    work[i] = as_weight(times(work[i], scale, semiring), semiring)
                    total += work[i]
                left = total * uniform(key + t)
                for i in range(k):
                    state, left = i if left > 0 and work[i] > 0 else state, left - work[i]
            path[unsigned(here)] = state


@lean_kernel
def add_rows(vectors: Floats, width: int, rows: Ints, totals: Floats) -> None:
    """Adds each position's vector to the total of its row."""
    for t in range(len(rows)):
        for j in range(0, width, LANES):
            store(totals, rows[t] * width + j, LANES, load(totals, rows[t] * width + j) + load(vectors, t * width + j))


@lean_kernel
def add_peaks(peaks: Floats, rows: Ints, offsets: Ints, log_z: Floats) -> None:
    """Undoes the scaling of the emissions."""
    for sequence in range(len(log_z)):
        total = 0.0
        for t in range(offsets[sequence], offsets[sequence + 1]):
            total += peaks[unsigned(rows[unsigned(t)])]
        log_z[sequence] += total
