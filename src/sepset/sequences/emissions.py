"""What a hidden Markov model's states emit: symbols, or points from Gaussians with diagonal covariances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.engines.chains.kernels import add_rows
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_floats, log_of, log_prior
from sepset.model.labels import MISSING, Labels, is_null
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.simd import load, splat, store
from sepset.sequences.tagger import factorised, sorted_labels, where

_MOST_DIRECT = 1 << 16
_POINTS_AT_ONCE = 256  # which stay in the cache
# Baum-Welch drives some probabilities towards zero without end. Holding them here spares it logarithms.
_LEAST_LEARNED = 1e-30
LEAST_VISITS = 1e-12  # expected, below which a state has had no data


def normalised(counts: Floats, otherwise: Floats | None = None) -> Floats:
    """Each row over its total. A row with no counts keeps what it had, or else is uniform."""
    totals = counts.sum(axis=-1, keepdims=True)
    kept = np.full(counts.shape, 1 / counts.shape[-1]) if otherwise is None else otherwise.copy()
    rows = np.divide(counts, totals, out=kept, where=totals > 0)
    return np.where(rows > 0, np.maximum(rows, _LEAST_LEARNED), 0)


def distinct_values(sequences: Sequence[Any], offsets: Ints) -> tuple[Ints, list[Any]]:
    """Each observation's position in a list of values, some of which may not occur."""
    try:
        if len(sequences) and set(map(type, sequences)) == {np.ndarray}:
            flat = np.concatenate(sequences, axis=None) if len(sequences) > 1 else sequences[0].ravel()
            if len(flat) != offsets[-1]:
                raise TypeError("an array has more than one column")
            if (
                flat.dtype.kind in "iu"
                and flat.min(initial=0) >= 0
                and (most := int(flat.max(initial=0))) < _MOST_DIRECT
            ):
                return flat.astype(np.int64, copy=False), list(range(most + 1))
            return factorised(
                (x if x == x else None for x in flat.tolist()) if flat.dtype.kind == "f" else flat.tolist(), len(flat)
            )
        return factorised(chain.from_iterable(sequences), offsets[-1])
    except TypeError as error:
        raise InputError(f"each symbol must be a string, an integer or a boolean ({error})") from None


def looks_continuous(sequence: Any) -> bool:
    """Whether some observation is a vector, or a number that is not whole."""
    if isinstance(sequence, np.ndarray) and sequence.dtype != object:
        return sequence[:1].size > 1 or (sequence.dtype.kind == "f" and bool((sequence > np.floor(sequence)).any()))
    if isinstance(sequence, str) or set(map(type, sequence)) <= {str, int, bool, type(None)}:
        return False
    return any(np.ndim(x) or (isinstance(x, float | np.floating) and x > np.floor(x)) for x in sequence)


class Symbols(NamedTuple):
    labels: Labels
    table: Floats  # (states, symbols)

    @classmethod
    def found_in(cls, sequences: Sequence[Any], offsets: Ints) -> Symbols:
        codes, values = distinct_values(sequences, offsets)
        labels = Labels(sorted_labels((values[i] for i in np.flatnonzero(np.bincount(codes))), "each symbol"))
        if not labels:
            raise InputError("the sequences hold no observation")
        return cls(labels, np.empty((0, len(labels))))

    def encode(self, sequences: Sequence[Any], offsets: Ints, strict: bool = True) -> Ints:
        """Each observation's symbol, or one past the last if it is missing. Unless `strict`, an unknown one is."""
        codes, values = distinct_values(sequences, offsets)
        n = len(self.labels)
        exact = self.labels.exact
        found = np.array(
            [exact[v] if type(v) in (str, int) and v in exact else self.labels.lookup(v) for v in values], np.int64
        )
        if (found == np.arange(len(found))).all():
            return codes
        rows = np.where(found == MISSING if strict else found < 0, n, found).take(codes)
        if len(rows) and rows.min() < 0:
            at = int(rows.argmin())
            raise InputError(
                f"the symbol {values[codes[at]]!r} at {where(offsets, at)} is not one that the model knows;"
                ' with unknown="missing" it would be passed over'
            )
        return rows

    def log_scores(self, observed: Ints) -> tuple[Floats, Ints | None]:
        """A table of log emission scores, and each position's row in it."""
        return np.vstack((log_of(self.table.T), np.zeros(len(self.table)))), observed

    def refitted(self, observed: Ints, marginals: Floats, k: int, prior: Floats | float) -> Symbols:
        counts = np.zeros((len(self.labels) + 1, marginals.shape[1]))
        add_rows(marginals.ravel(), marginals.shape[1], observed, counts.ravel())
        return self._replace(table=normalised(counts[:-1, :k].T + prior, self.table if len(self.table) else None))

    def guessed(self, observed: Ints, k: int, rng: np.random.Generator) -> Symbols:
        counts = np.bincount(observed, minlength=len(self.labels) + 1)[:-1]
        return self._replace(table=normalised(counts * rng.gamma(2, size=(k, len(counts)))))

    def log_prior(self, prior: Floats | float) -> float:
        return log_prior(self.table, prior)


class Gaussians(NamedTuple):
    means: Floats  # (states, dimensions)
    variances: Floats

    @classmethod
    def found_in(cls, sequences: Sequence[Any], offsets: Ints) -> Gaussians:
        width = next((np.size(x) for x in chain.from_iterable(sequences) if not is_null(x)), 1)
        return cls(np.empty((0, width)), np.empty((0, width)))

    def encode(self, sequences: Sequence[Any], offsets: Ints, strict: bool = True) -> Floats:
        """(positions, dimensions), with NaN where missing. No number is unknown, so `strict` changes nothing."""
        width, parts = self.means.shape[1], []
        for i, sequence in enumerate(sequences):
            if width > 1 and isinstance(sequence, list | tuple):
                sequence = [[None] * width if is_null(x) else x for x in sequence]
            parts.append(as_floats(sequence, f"sequence {i}"))
            if parts[-1].size != len(sequence) * width:
                raise InputError(f"sequence {i} has shape {parts[-1].shape}, but an observation has {width} dimensions")
        points = (parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts], axis=None)).reshape(-1, width)
        if np.fmax.reduce(points, None, initial=0) > 1e100 or np.fmin.reduce(points, None, initial=0) < -1e100:
            at = int((np.abs(points) > 1e100).any(axis=1).argmax())
            raise InputError(f"the observation at {where(offsets, at)} is beyond 1e100")
        return points

    def log_scores(self, observed: Floats) -> tuple[Floats, Ints | None]:
        k = len(self.means)
        scores = np.empty((len(observed), padded_width(k)))
        # The last row of constants gives the padding no weight.
        constants = _by_lanes(np.column_stack((-0.5 * np.log(2 * math.pi * self.variances), np.zeros(k))))
        constants[len(constants) - padded_width(k) + k :] = -np.inf
        _log_densities(observed, _by_lanes(self.means), _by_lanes(0.5 / self.variances), constants, scores.ravel())
        return scores, None

    def refitted(self, observed: Floats, marginals: Floats, k: int, prior: Floats | float) -> Gaussians:
        centre, spread = _moments(observed)
        old = self if len(self.means) else Gaussians(np.tile(centre, (k, 1)), np.tile(spread, (k, 1)))
        means = old.means
        for _ in range(3):  # A variance keeps its digits only about a point near the mean.
            moments = np.zeros((3, observed.shape[1], marginals.shape[1]))
            _weighted_moments(observed, _by_lanes(means), marginals.ravel(), moments.ravel())
            weights, sums, squares = moments[..., :k]
            used = weights.T > LEAST_VISITS
            shifts, seconds = (
                np.divide(each.T, weights.T, out=np.zeros(used.shape), where=used) for each in (sums, squares)
            )
            means, variances = means + shifts, seconds - shifts**2
            if (variances >= 1e-4 * seconds).all():
                break
        # A state that fits one value alone would have no variance, and an infinite likelihood.
        collapsed = variances <= 1e-30 * (means**2 + spread)
        variances = np.where(collapsed, np.minimum(old.variances, 1e-9 * spread), variances)
        return Gaussians(means, np.where(used, variances, old.variances))

    def guessed(self, observed: Floats, k: int, rng: np.random.Generator) -> Gaussians:
        """Means among the points, each chosen far from the others as in k-means++."""
        centre, spread = _moments(observed)
        points = observed[rng.integers(len(observed), size=2000)]
        points = np.where(points == points, points, centre)
        distances = np.full(2000, 1e30)
        means = []
        for _ in range(k):
            means.append(points[rng.choice(len(points), p=normalised(distances))])
            distances = np.minimum(distances, ((points - means[-1]) ** 2 / spread).sum(axis=1))
        return Gaussians(np.array(means), np.tile(spread / k, (k, 1)))

    def log_prior(self, prior: Floats | float) -> float:
        return 0.0


def _by_lanes(table: Floats) -> Floats:
    """A (states, columns) table as a flat (columns, padded states) one."""
    flat = np.zeros((table.shape[1], padded_width(len(table))))
    flat[:, : len(table)] = table.T
    return flat.ravel()


def _moments(points: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each dimension, from some of the points. A constant one gets a variance of 1."""
    some = points[:: max(1, len(points) // 5000)]
    columns = [
        few[few == few] if (few == few).sum() > 1000 else every[every == every] for few, every in zip(some.T, points.T)
    ]
    return np.array([(c.mean(), c.var() or 1) if len(c) else (0, 1) for c in columns], float).T  # type: ignore[return-value]


@lean_kernel
def _log_densities(points: Floats, means: Floats, precisions: Floats, constants: Floats, scores: Floats) -> None:
    """The parameters are (dimensions, padded states), and all but `points` are flat."""
    width = len(means) // points.shape[1]
    for j in range(0, width, LANES):
        for t in range(len(points)):
            total = splat(0.0)
            for d in range(points.shape[1]):
                if points[t, d] == points[t, d]:
                    gap = splat(points[t, d]) - load(means, d * width + j)
                    total = total + (load(constants, d * width + j) - load(precisions, d * width + j) * (gap * gap))
            store(scores, t * width + j, LANES, total + load(constants, len(means) + j))


@lean_kernel
def _weighted_moments(points: Floats, centres: Floats, marginals: Floats, moments: Floats) -> None:
    """`moments` is (3, dimensions, padded states), flat: the weights, and the sums of gaps and of their squares."""
    size, width = len(centres), len(centres) // points.shape[1]
    for first in range(0, len(points), _POINTS_AT_ONCE):
        for at in range(0, size, LANES):
            d, j = at // width, at % width
            weights = sums = squares = splat(0.0)
            for t in range(first, min(first + _POINTS_AT_ONCE, len(points))):
                if points[unsigned(t), unsigned(d)] == points[unsigned(t), unsigned(d)]:
                    weight, gap = (
                        load(marginals, t * width + j),
                        splat(points[unsigned(t), unsigned(d)]) - load(centres, at),
                    )
                    weights, sums, squares = weights + weight, sums + weight * gap, squares + weight * gap * gap
            store(moments, at, LANES, load(moments, at) + weights)
            store(moments, size + at, LANES, load(moments, size + at) + sums)
            store(moments, 2 * size + at, LANES, load(moments, 2 * size + at) + squares)
