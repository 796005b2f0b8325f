"""The kernels of Gaussians with whole covariance matrices.

They take the positions that lack the same dimensions together, a block at a time with a position in each lane. For
each such run they factor each covariance once, with the dimensions that are there put first.
"""

from __future__ import annotations

import math

from sepset.engines.products import Matrix, vector_times_matrix
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, inlined, kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS
from sepset.runtime.simd import add_lanes, first_lane, load, splat, store

_BLOCK = 64
_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


@helper
def _arrange(points: Floats, t: int, dims: Ints) -> int:
    """Lists the dimensions, with those that this position has first. Returns how many it has."""
    seen, last = 0, len(dims) - 1
    for d in range(len(dims)):
        if points[t, d] == points[t, d]:
            dims[seen], seen = d, seen + 1
        else:
            dims[last], last = d, last - 1
    return seen


@helper
def _factor(covariances: Floats, dims: Ints, seen: int, factors: Floats) -> None:
    """Cholesky's method on each matrix, for `seen` columns. The rest is then the covariance of what is missing.

    Each of the first `seen` rows is left as the weights that give its dimension's white noise from the earlier ones'.
    """
    d = len(dims)
    for at in range(0, len(covariances), d * d):
        for i in range(d):
            for j in range(i + 1):
                total = covariances[at + dims[i] * d + dims[j]]
                for p in range(min(j, seen)):
                    total -= factors[unsigned(at + i * d + p)] * factors[unsigned(at + j * d + p)]
                if j < seen:
                    total = 1 / math.sqrt(total) if i == j else total * factors[at + j * d + j]
                factors[at + i * d + j] = total
        for i in range(seen):
            for j in range(i):
                factors[at + i * d + j] *= -factors[at + i * d + i]


@helper
def _gather(points: Floats, rows: Ints, dims: Ints, seen: int, block: Floats) -> int:
    """Copies these points into a row for each dimension. Returns the length of a row, which is whole vectors."""
    columns = (len(rows) + LANES - 1) // LANES * LANES
    for i in range(seen):
        for b in range(columns):
            t = rows[unsigned(min(b, len(rows) - 1))]
            block[unsigned(i * columns + b)] = points[unsigned(t), unsigned(dims[i])]
    return columns


@inlined
def _centre(block: Floats, columns: int, mean: Floats, dims: Ints, seen: int, out: Floats) -> None:
    for i in range(seen):
        centre = splat(mean[dims[i]])
        for at in range(i * columns, (i + 1) * columns, LANES):
            store(out, at, LANES, load(block, at) - centre)


@inlined
def _whiten(gaps: Floats, columns: int, factor: Floats, d: int, seen: int) -> None:
    """Forward substitution, in place."""
    for i in range(seen):
        vector_times_matrix(factor[i * d :], Matrix(gaps, 0, i + 1, columns), gaps, i * columns, WEIGHTS)


@kernel
def log_densities(points: Floats, order: Ints, runs: Ints, means: Floats, covariances: Floats, scores: Floats) -> None:
    k, d = means.shape
    n_matrices, width = len(covariances) // (d * d), (k + LANES - 1) // LANES * LANES
    dims, factors, constants = integers(d, 0), floats(len(covariances), 0.0), floats(n_matrices, 0.0)
    block, noise = floats(d * _BLOCK, 0.0), floats(d * _BLOCK, 0.0)
    for run in range(len(runs) - 1):
        seen = _arrange(points, order[runs[run]], dims)
        _factor(covariances, dims, seen, factors)
        for matrix in range(n_matrices):
            constants[matrix] = 0.0
            for i in range(seen):
                constants[matrix] += math.log(factors[(matrix * d + i) * d + i]) - _LOG_ROOT_TAU
        for first in range(runs[run], runs[run + 1], _BLOCK):
            rows = order[first : min(first + _BLOCK, runs[run + 1])]
            columns = _gather(points, rows, dims, seen, block)
            for b in range(len(rows)):
                store(scores, (rows[b] + 1) * width - LANES, LANES, splat(-math.inf))
            for state in range(k):
                matrix = state % n_matrices
                _centre(block, columns, means[state], dims, seen, noise)
                _whiten(noise, columns, factors[matrix * d * d :], d, seen)
                for b in range(0, columns, LANES):
                    total = splat(0.0)
                    for i in range(seen):
                        total = total + load(noise, i * columns + b) * load(noise, i * columns + b)
                    store(noise, b, LANES, splat(constants[matrix]) - splat(0.5) * total)
                for b in range(len(rows)):
                    scores[unsigned(rows[b] * width + state)] = noise[b]


@kernel
def add_moments(
    points: Floats,
    order: Ints,
    runs: Ints,
    means: Floats,
    covariances: Floats,
    marginals: Floats,
    shifts: Floats,
    moments: Floats,
) -> None:
    """Adds up each state's weighted products of (x - mean - shift, 1), in expectation where x has gaps."""
    k, d = means.shape
    n_matrices, width = len(covariances) // (d * d), (k + LANES - 1) // LANES * LANES
    dims, factors = integers(d + 1, d), floats(len(covariances), 0.0)
    block, noise, gaps = floats(d * _BLOCK, 0.0), floats(d * _BLOCK, 0.0), floats((d + 1) * _BLOCK, 0.0)
    weights, weighted = floats(_BLOCK, 0.0), floats(_BLOCK, 0.0)
    for run in range(len(runs) - 1):
        seen = _arrange(points, order[runs[run]], dims[:d])
        if 0 < seen < d:
            _factor(covariances, dims[:d], seen, factors)
        for first in range(runs[run], runs[run + 1] if seen else 0, _BLOCK):
            rows = order[first : min(first + _BLOCK, runs[run + 1])]
            columns = _gather(points, rows, dims, seen, block)
            for b in range(columns):
                weights[b], gaps[d * columns + b] = 0.0, 1.0
            for state in range(k):
                factor, weight = factors[state % n_matrices * d * d :], 0.0
                for b in range(len(rows)):
                    weights[b] = marginals[unsigned(rows[b] * width + state)]
                _centre(block, columns, means[state], dims, seen, gaps)
                if seen < d:
                    _centre(block, columns, means[state], dims, seen, noise)
                    _whiten(noise, columns, factor, d, seen)
                    for i in range(seen, d):
                        vector_times_matrix(
                            factor[i * d :], Matrix(noise, 0, seen, columns), gaps, i * columns, WEIGHTS
                        )
                _centre(gaps, columns, shifts[state], dims, d, gaps)
                for i in range(d, -1, -1):
                    for b in range(0, columns, LANES):
                        store(weighted, b, LANES, load(weights, b) * load(gaps, i * columns + b))
                    for j in range(i + 1):
                        sums = splat(0.0)
                        for b in range(0, columns, LANES):
                            sums = sums + load(weighted, b) * load(gaps, j * columns + b)
                        total = first_lane(add_lanes(sums, WEIGHTS))
                        if j == d:
                            weight = total
                        elif j >= seen and i < d:
                            total += weight * factor[i * d + j]
                        row, column = unsigned(dims[i]), unsigned(dims[j])
                        moments[state, row, column] = moments[state, column, row] = moments[state, row, column] + total


@kernel
def determinants_exceed(covariances: Floats, d: int, least: float) -> bool:
    """Whether that of each one's correlation matrix does."""
    dims, factors = integers(d, 0), floats(len(covariances), 0.0)
    for i in range(d):
        dims[i] = i
    _factor(covariances, dims, d, factors)
    for first in range(0, len(covariances), d * d):
        inverse = 1.0
        for at in range(first, first + d * d, d + 1):
            inverse *= factors[at] * covariances[at] * factors[at]
        if not 0 < inverse * least < 1:
            return False
    return True
