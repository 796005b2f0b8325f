"""What the emitters of numbers and vectors share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded, padded_width
from sepset.model.arrays import Flags, Floats, Ints
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.simd import load, splat, store
from sepset.sequences.emissions.base import Emitter, Hints, Rules
from sepset.sequences.emissions.clusters import grouping
from sepset.sequences.emissions.points import Points, read_points

_POINTS_AT_ONCE = 256  # which stay in the cache
_SPIKE = 1e-8  # of the data's variance


class VectorEmitter(Emitter):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The number of states, and of dimensions."""

    def encode(self, sequences: Sequence[Any], offsets: Ints, strict: bool = True) -> Points:
        return read_points(sequences, offsets, self.shape[1], counts=self.form.emissions != "gaussian")

    def shown(self, observed: Points) -> Flags:
        values = observed.values
        return np.asarray((values == values).any(axis=1)) if observed.has_gaps else np.ones(len(values), np.bool_)

    def spikes(self, observed: Points, visits: Floats) -> Flags:
        if self.form.emissions != "gaussian" or self.form.covariance == "tied":
            return super().spikes(observed, visits)
        too_few = self.shape[1] if self.form.covariance == "full" else 1
        found: Flags = (visits > 0.5) & (visits < too_few + 0.5)
        if found.any():
            covariances, scales = self.moments()[1], np.sqrt(observed.overall[1])
            assert covariances is not None
            scales = np.full_like(scales, scales.max()) if self.form.covariance == "spherical" else scales
            sizes = np.linalg.eigvalsh(covariances[found] / np.outer(scales, scales))
            # A direction in which none of the data differ is narrow for every state.
            found[found] = (sizes < _SPIKE).sum(axis=1) > observed.flat_directions.shape[1]
        return found

    def features(self, values: Floats, observed: Points) -> Floats:
        """These rows in the units in which guesses compare them, with no gap."""
        centre, spread = observed.overall
        return np.nan_to_num((values - centre) / np.sqrt(spread))

    def guessed(self, observed: Points, hints: Hints, rules: Rules) -> Self:
        k, mixtures = self.shape[0], self.form.mixtures
        rows, groups = grouping(lambda rows: self.features(observed.values[rows], observed), k, mixtures, hints)
        return self.fitted_to(observed.take(rows), groups, hints.rng, Rules(min_variance=rules.min_variance))

    def fitted_to(self, observed: Points, groups: Ints, rng: np.random.Generator, rules: Rules) -> Self:
        """A guess from each point's group. Each state also has a little of every point, so that it rules out none."""
        k, n = self.shape[0], len(groups)
        marginals = np.zeros((n, padded_width(k)))
        marginals[:, :k] = rng.gamma(2, size=(n, k)) * (0.1 / n)
        marginals[np.arange(n), groups] = 1
        return self.refitted(observed, marginals, rules)


def by_lanes(table: Floats) -> Floats:
    """A (states, columns) table as a flat (columns, padded states) one."""
    flat = np.zeros((table.shape[1], padded_width(len(table))))
    flat[:, : len(table)] = table.T
    return flat.ravel()


@cache
def padding_for(k: int) -> Floats:
    """Log scores that leave the states alone, and give the lanes beyond them no weight."""
    return padded(np.zeros(k), k)


def weighted_moments(observed: Points, centres: Floats, marginals: Floats) -> Floats:
    """(3, states, dimensions): the weight of the values that are there, and their first two sums about the centres."""
    moments = np.zeros((3, centres.shape[1], marginals.shape[1]))
    _weighted_moments(observed.values, by_lanes(centres), marginals.ravel(), moments.ravel())
    return moments[..., : len(centres)].swapaxes(1, 2).copy()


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
