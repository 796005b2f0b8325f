"""Gaussian states with whole covariance matrices, their own or shared.

The kernels take the positions that lack the same dimensions together, a block at a time with a position in each lane.
For each such run they factor each covariance once, with the dimensions that are there put first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.engines.products import Matrix, vector_times_matrix
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, inlined, kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS
from sepset.runtime.simd import add_lanes, first_lane, load, splat, store
from sepset.sequences.emissions.base import LEAST_VISITS, Form, Rules, places_of
from sepset.sequences.emissions.diagonal import COLLAPSED_SHARE, NEAR, is_collapsed
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import VectorEmitter

_BLOCK = 64
_FLAT = 1e-11  # An eigenvalue of a correlation matrix that is below this is mere rounding.
_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True, eq=False)
class Correlated(VectorEmitter):
    means: Floats  # (states, dimensions)
    covariances: Floats  # State i has the matrix i % len(covariances).
    tied: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape

    @property
    def form(self) -> Form:
        return Form("gaussian", "tied" if self.tied else "full")

    def named(self) -> dict[str, Any]:
        return dict(zip(("means_", "covariances_"), self.moments()))

    def n_parameters(self) -> dict[str, int]:
        return {"means_": self.means.size, "covariances_": len(self.covariances) * math.comb(self.shape[1] + 1, 2)}

    def is_direct(self, observed: Points) -> bool:
        return not observed.has_gaps

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = np.empty((len(observed.values), padded_width(len(self.means))))
        _log_densities(observed.values, *observed.patterns, self.means, self.covariances.ravel(), scores.ravel())
        return scores, None

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        (k, d), n_matrices = self.shape, len(self.covariances)
        given = observed.values, *observed.patterns, self.means, self.covariances.ravel(), marginals.ravel()
        shifts = np.zeros((k, d))
        for _ in range(3):
            moments = np.zeros((k, d + 1, d + 1))
            _add_moments(*given, shifts, moments)
            weights = moments[:, d, d]
            moments = moments * ((weights > LEAST_VISITS) / np.maximum(weights, LEAST_VISITS))[:, None, None]
            more, seconds = moments[:, d, :d] * ("means_" not in rules.frozen), moments[:, :d, :d]
            shifts, scatter = shifts + more, seconds - more[:, :, None] * more[:, None]
            if (scatter.diagonal(0, 1, 2) >= NEAR * seconds.diagonal(0, 1, 2)).all():
                break
        means = self.means + shifts
        if "covariances_" in rules.frozen:
            return replace(self, means=means)
        sizes = means
        if n_matrices < k:
            scatter = (scatter * weights[:, None, None]).reshape(-1, n_matrices, d, d).sum(axis=0)
            weights, sizes = weights.reshape(-1, n_matrices).sum(axis=0), abs(means).reshape(-1, n_matrices, d).max(0)
            scatter /= np.maximum(weights, LEAST_VISITS)[:, None, None]
        scatter = np.where((weights > LEAST_VISITS)[:, None, None], scatter, self.covariances)
        if rules.min_variance:  # Raising the eigenvalues gives the likeliest matrix that keeps to the limit.
            values, vectors = np.linalg.eigh(scatter)
            extra = (vectors * np.maximum(rules.min_variance - values, 0)[:, None]) @ vectors.swapaxes(1, 2)
            scatter += (extra + extra.swapaxes(1, 2)) / 2
        return replace(self, means=means, covariances=_filled(scatter, self.covariances, sizes, observed.overall[1]))

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Floats:
        noise, roots = rng.normal(size=(len(states), self.shape[1])), np.linalg.cholesky(self.covariances)
        for matrix, places in places_of(states % len(roots)):
            noise[places] = noise[places] @ roots[matrix].T
        return self.means[states] + noise

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, np.tile(self.covariances, (len(self.means) // len(self.covariances), 1, 1))


def _filled(scatter: Floats, old: Floats, means: Floats, spread: Floats) -> Floats:
    """Gives each matrix a little variance in any direction in which its points have none."""
    variances = scatter.diagonal(0, 1, 2)
    collapsed = is_collapsed(variances, means, spread)
    sds = np.sqrt(np.where(collapsed, spread, variances))
    scales = ~collapsed / sds
    correlations = scatter * scales[:, :, None] * scales[:, None]
    for i in np.flatnonzero(np.linalg.eigvalsh(correlations)[:, 0] < _FLAT):
        values, vectors = np.linalg.eigh(correlations[i])
        # In units of the data's spread, so that a direction that all states lack favours none of them.
        units = np.sqrt(np.outer(spread, spread))
        flat = np.linalg.qr(vectors[:, values < _FLAT] * (np.sqrt(spread) / sds[i])[:, None])[0]
        kept = correlations[i] * np.outer(sds[i], sds[i])
        amount = min(COLLAPSED_SHARE, np.linalg.eigvalsh(flat.T @ (old[i] / units) @ flat)[0])
        amount = max(amount, 0.1 * _FLAT * (abs(flat).max(axis=1) ** 2 @ (kept / units).diagonal()))
        filled = kept + amount * units * (flat @ flat.T)
        scatter[i] = (filled + filled.T) / 2
    return scatter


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
def _log_densities(points: Floats, order: Ints, runs: Ints, means: Floats, covariances: Floats, scores: Floats) -> None:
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
def _add_moments(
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
