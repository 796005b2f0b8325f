"""Gaussian states whose dimensions are independent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import lean_kernel
from sepset.runtime.processor import LANES
from sepset.runtime.simd import load, splat, store
from sepset.sequences.emissions.base import LEAST_VISITS, Form, Rules
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.spreads import is_collapsed, least_variances, recentre
from sepset.sequences.emissions.vectors import VectorEmitter, by_lanes, padding_for, weighted_moments


@dataclass(frozen=True, eq=False)
class Diagonal(VectorEmitter):
    means: Floats  # (states, dimensions)
    variances: Floats
    spherical: bool = False  # Whether a state has one variance for all dimensions.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape

    @property
    def form(self) -> Form:
        return Form("gaussian", "spherical" if self.spherical else "diagonal")

    def named(self) -> dict[str, Any]:
        return {"means_": self.means, "variances_": self.variances}

    def n_parameters(self) -> dict[str, int]:
        return {"means_": self.means.size, "variances_": len(self.means) if self.spherical else self.means.size}

    @cached_property
    def _lanes(self) -> tuple[Floats, Floats, Floats, Floats]:
        constants = -0.5 * np.log(2 * math.pi * self.variances)
        return by_lanes(self.means), by_lanes(0.5 / self.variances), by_lanes(constants), padding_for(len(self.means))

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = np.empty((len(observed.values), padded_width(len(self.means))))
        _log_densities(observed.values, *self._lanes, scores.ravel())
        return scores, None

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        means, spread = self.means, observed.overall[1]
        for _ in range(3):
            weights, shifts, variances = weighted_moments(observed, means, marginals)
            each = weights.ravel(), shifts.reshape(-1, 1), variances.reshape(-1, 1, 1)
            is_near = recentre(*each, "means_" not in rules.frozen)
            means = means + shifts
            if is_near:
                break
        if "variances_" in rules.frozen:
            return type(self)(means, self.variances, self.spherical)
        sizes = means
        if self.spherical:
            totals = weights.sum(axis=1, keepdims=True)
            variances = np.vecdot(variances, weights)[:, None] / np.maximum(totals, LEAST_VISITS)
            weights, sizes, spread = totals, np.sqrt(np.vecdot(means, means))[:, None], spread[spread.argmax()]
        if np.count_nonzero(collapsed := is_collapsed(variances, sizes, spread)):  # as is any with no data
            variances = np.where(collapsed, least_variances(self.variances, spread), variances)
            variances = np.where(weights > LEAST_VISITS, variances, self.variances)
        elif self.spherical:
            variances = variances.repeat(means.shape[1], axis=1)
        return type(self)(means, np.maximum(variances, rules.min_variance), self.spherical)

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Floats:
        return np.asarray(rng.normal(self.means[states], np.sqrt(self.variances)[states]))

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.variances[..., None] * np.eye(self.shape[1])


@lean_kernel
def _log_densities(
    points: Floats, means: Floats, precisions: Floats, constants: Floats, padding: Floats, scores: Floats
) -> None:
    """The parameters are (dimensions, padded states), and all but `points` are flat."""
    width = len(means) // points.shape[1]
    for j in range(0, width, LANES):
        for t in range(len(points)):
            total = splat(0.0)
            for d in range(points.shape[1]):
                if points[t, d] == points[t, d]:
                    gap = splat(points[t, d]) - load(means, d * width + j)
                    total = total + (load(constants, d * width + j) - load(precisions, d * width + j) * (gap * gap))
            store(scores, t * width + j, LANES, total + load(padding, j))
