"""States that each emit from a mixture of components of another kind."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded
from sepset.model.arrays import Floats, Ints, log_of
from sepset.runtime.jit import inlined, lean_kernel
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import LOGS
from sepset.runtime.simd import Vector, add, exp, load, splat, store, where_greater
from sepset.sequences.emissions.base import Form, Rules, drawn, mixed, normalised, places_of
from sepset.sequences.emissions.clusters import k_means
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import VectorEmitter


@dataclass(frozen=True, eq=False)
class Mixture(VectorEmitter):
    weights: Floats  # (states, components)
    # Component m of state i is its state m * k + i, so that one vector holds that component of several states.
    components: VectorEmitter

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.weights), self.components.shape[1]

    @property
    def form(self) -> Form:
        return self.components.form._replace(mixtures=self.weights.shape[1])

    def _by_state(self, table: Floats) -> Floats:
        return np.ascontiguousarray(table.reshape(-1, len(self.weights), *table.shape[1:]).swapaxes(0, 1))

    def named(self) -> dict[str, Any]:
        inner = {name: self._by_state(table) for name, table in self.components.named().items()}
        return {"weights_": self.weights} | inner

    def n_parameters(self) -> dict[str, int]:
        return {"weights_": self.weights.size - len(self.weights)} | self.components.n_parameters()

    def is_direct(self, observed: Points) -> bool:
        return False

    @cached_property
    def _log_weights(self) -> Floats:
        return padded(log_of(self.weights.T), len(self.weights))

    def _mix(self, observed: Points, by_state: Floats, sharing: bool) -> Floats:
        by_component = self.components.log_scores(observed)[0]
        work = np.zeros(by_component.shape[1] + LANES)
        _mix(by_component, self._log_weights, len(self.weights), by_state, sharing, work)
        return by_component

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = np.empty((len(observed.values), self._log_weights.shape[1]))
        self._mix(observed, scores, sharing=False)
        return scores, None

    def features(self, values: Floats, observed: Points) -> Floats:
        return self.components.features(values, observed)

    def fitted_to(self, observed: Points, groups: Ints, rng: np.random.Generator, rules: Rules) -> Self:
        (k, m), parts = self.weights.shape, groups.copy()
        for _, places in places_of(groups):
            parts[places] += k * k_means(self.features(observed.values[places], observed), m, rng)
        return replace(self, components=self.components.fitted_to(observed, parts, rng, rules))

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        shares, weights = self._mix(observed, marginals, sharing=True), self.weights
        if "weights_" not in rules.frozen:
            totals = self.shown(observed).astype(np.float64) @ shares
            weights = normalised(totals[: weights.size].reshape(-1, len(weights)).T, weights)
        return replace(self, weights=weights, components=self.components.refitted(observed, shares, rules))

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Any:
        return self.components.sample(drawn(self.weights, states, rng) * len(self.weights) + states, rng, trials)

    def moments(self) -> tuple[Floats, Floats]:
        means, covariances = self.components.moments()
        assert covariances is not None
        each = list(map(mixed, self.weights, self._by_state(means), self._by_state(covariances), strict=True))
        return np.array([mean for mean, _ in each]), np.array([covariance for _, covariance in each])


@inlined
def _weighted(scores: Floats, log_weights: Floats, k: int, m: int, j: int) -> Vector:
    """Lanes beyond the last state read other components' scores, but have no weight."""
    return load(scores, m * k + j) + load(log_weights[m], j)


@lean_kernel
def _mix(by_component: Floats, log_weights: Floats, k: int, by_state: Floats, sharing: bool, work: Floats) -> None:
    """Fills `by_state` with the states' log scores.

    With `sharing` it holds their marginals instead, and the components' scores become their shares of those.
    """
    for t in range(len(by_state)):
        row = by_component[t]
        for j in range(0, len(row), LANES):
            store(work, j, LANES, load(row, j))
            store(row, j, LANES, splat(0.0))
        for j in range(0, k, LANES):
            total = _weighted(work, log_weights, k, 0, j)
            for m in range(1, len(log_weights)):
                total = add(total, _weighted(work, log_weights, k, m, j), LOGS)
            if not sharing:
                store(by_state[t], j, LANES, total)
                continue
            total = where_greater(total, splat(-math.inf), total, splat(0.0))
            for m in range(len(log_weights)):
                share = load(by_state[t], j) * exp(_weighted(work, log_weights, k, m, j) - total)
                store(row, m * k + j, min(LANES, k - j), share)
