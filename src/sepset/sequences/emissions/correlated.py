"""Gaussian states with whole covariance matrices, their own or shared."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.model.arrays import Floats, Ints
from sepset.sequences.emissions.base import LEAST_VISITS, Form, Rules, places_of
from sepset.sequences.emissions.cholesky import add_moments, log_densities
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.spreads import filled, kept_level, raised, recentre
from sepset.sequences.emissions.vectors import VectorEmitter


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
        log_densities(observed.values, *observed.patterns, self.means, self.covariances.ravel(), scores.ravel())
        return scores, None

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        (k, d), n_matrices, spread = self.shape, len(self.covariances), observed.overall[1]
        given = observed.values, *observed.patterns, self.means, self.covariances.ravel(), marginals.ravel()
        shifts = np.zeros((k, d))
        for _ in range(3):
            add_moments(*given, shifts, moments := np.zeros((k, d + 1, d + 1)))
            weights, more, scatter = moments[:, d, d].copy(), moments[:, d, :d].copy(), moments[:, :d, :d].copy()
            is_near = recentre(weights, more, scatter, "means_" not in rules.frozen)
            shifts += more
            if is_near:
                break
        sizes = means = self.means + shifts
        if "covariances_" in rules.frozen:
            return type(self)(means, self.covariances, self.tied)
        if n_matrices < k:
            by_matrix = weights.reshape(-1, n_matrices)
            weights, sizes = by_matrix.sum(axis=0), means[:n_matrices]
            shares = by_matrix / np.maximum(weights, LEAST_VISITS)
            scatter = (scatter.reshape(-1, n_matrices, d, d) * shares[..., None, None]).sum(axis=0)
        np.copyto(scatter, self.covariances, where=(weights <= LEAST_VISITS)[:, None, None])
        if rules.min_variance:  # Raising the eigenvalues gives the likeliest matrix that keeps to the limit.
            scatter = raised(scatter, rules.min_variance, np.eye(d), np.ones(d))
        elif observed.has_gaps:
            scatter = kept_level(scatter, observed.flat_directions, spread)
        return type(self)(means, filled(scatter, self.covariances, sizes, spread), self.tied)

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Floats:
        noise, roots = rng.normal(size=(len(states), self.shape[1])), np.linalg.cholesky(self.covariances)
        for matrix, places in places_of(states % len(roots)):
            noise[places] = noise[places] @ roots[matrix].T
        return self.means[states] + noise

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, np.tile(self.covariances, (len(self.means) // len(self.covariances), 1, 1))
