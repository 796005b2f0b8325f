"""Gaussian states whose dimensions are independent."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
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
from sepset.sequences.emissions.vectors import VectorEmitter, by_lanes, weighted_moments

# A state that fits one value alone would have an infinite likelihood, so it gets this share of the data's variance.
COLLAPSED_SHARE = 1e-9
# A variance keeps its digits only about a point near the mean, so sums are taken again if it is below this share of
# the mean square.
NEAR = 1e-4


def is_collapsed(variances: Floats, means: Floats, spread: Floats) -> Any:
    return variances <= 1e-30 * (means**2 + spread)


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
    def _lanes(self) -> tuple[Floats, Floats, Floats]:
        k = len(self.means)
        # The last row of constants gives the padding no weight.
        constants = by_lanes(np.concatenate((-0.5 * np.log(2 * math.pi * self.variances), np.zeros((k, 1))), 1))
        constants[len(constants) - padded_width(k) + k :] = -np.inf
        return by_lanes(self.means), by_lanes(0.5 / self.variances), constants

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = np.empty((len(observed.values), padded_width(len(self.means))))
        _log_densities(observed.values, *self._lanes, scores.ravel())
        return scores, None

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        means, spread = self.means, observed.overall[1]
        for _ in range(3):
            weights, sums, squares = weighted_moments(observed, means, marginals)
            used = weights > LEAST_VISITS
            scales = used / np.maximum(weights, LEAST_VISITS)
            shifts, seconds = sums * scales * ("means_" not in rules.frozen), squares * scales
            means, variances = means + shifts, seconds - shifts**2
            if (variances >= NEAR * seconds).all():
                break
        if "variances_" in rules.frozen:
            return replace(self, means=means)
        if self.spherical:
            totals = weights.sum(axis=1, keepdims=True)
            variances = (variances * weights).sum(axis=1, keepdims=True) / np.maximum(totals, LEAST_VISITS)
            used, spread = used.any(axis=1, keepdims=True), spread.mean(keepdims=True)
        collapsed = is_collapsed(variances, abs(means).max(axis=1, keepdims=True) if self.spherical else means, spread)
        variances = np.where(collapsed, np.minimum(self.variances, COLLAPSED_SHARE * spread), variances)
        variances = np.maximum(np.where(used, variances, self.variances), rules.min_variance)
        return replace(self, means=means, variances=variances)

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Floats:
        return np.asarray(rng.normal(self.means[states], np.sqrt(self.variances)[states]))

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.variances[..., None] * np.eye(self.shape[1])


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
