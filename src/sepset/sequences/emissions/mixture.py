"""States that each emit from a mixture of components of another kind."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.model.arrays import Flags, Floats, Ints, log_of
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import LOGS
from sepset.runtime.simd import add, exp, load, splat, store, where_greater
from sepset.sequences.emissions.base import Form, Rules, drawn, mixed, normalised, places_of
from sepset.sequences.emissions.clusters import k_means
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import VectorEmitter

_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Mixture(VectorEmitter):
    weights: Floats  # (states, components)
    components: VectorEmitter  # whose state m * k + i is component m of state i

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
        return np.array(log_of(self.weights), order="C")

    def _mix(self, observed: Points, by_state: Floats, sharing: bool) -> Floats:
        by_component = self.components.scores_by_position(observed)
        _mix(by_component, self._log_weights, by_state, sharing, np.zeros((self.weights.shape[1] + 1) * _BLOCK))
        return by_component

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = np.empty((len(observed.values), padded_width(len(self.weights))))
        self._mix(observed, scores, sharing=False)
        return scores, None

    def spikes(self, observed: Points, visits: Floats) -> Flags:
        found = self.components.spikes(observed, (self.weights.T * visits).ravel())
        return np.asarray(found.reshape(-1, len(visits)).any(axis=0))

    def features(self, values: Floats, observed: Points) -> Floats:
        return self.components.features(values, observed)

    def fitted_to(self, observed: Points, groups: Ints, rng: np.random.Generator, rules: Rules) -> Self:
        (k, m), parts = self.weights.shape, groups.copy()
        for _, places in places_of(groups):
            parts[places] += k * k_means(self.features(observed.values[places], observed), m, rng)
        return type(self)(self.weights, self.components.fitted_to(observed, parts, rng, rules))

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        shares, weights = self._mix(observed, marginals, sharing=True), self.weights
        if "weights_" not in rules.frozen:
            totals = self.shown(observed).astype(np.float64) @ shares
            weights = normalised(totals[: weights.size].reshape(-1, len(weights)).T, weights)
        return type(self)(weights, self.components.refitted(observed, shares, rules))

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Any:
        return self.components.sample(drawn(self.weights, states, rng) * len(self.weights) + states, rng, trials)

    def moments(self) -> tuple[Floats, Floats]:
        means, covariances = self.components.moments()
        assert covariances is not None
        each = list(map(mixed, self.weights, self._by_state(means), self._by_state(covariances), strict=True))
        return np.array([mean for mean, _ in each]), np.array([covariance for _, covariance in each])


@lean_kernel
def _mix(by_component: Floats, log_weights: Floats, by_state: Floats, sharing: bool, work: Floats) -> None:
    """Fills `by_state` with the states' log scores.

    With `sharing` it holds their marginals instead, and the components' scores become their shares of those.
    `work` has a row for each of a state's components and one for their total, with a position in each lane.
    """
    k, n_components = log_weights.shape
    last = n_components * _BLOCK
    for first in range(0, len(by_state), _BLOCK):
        count = min(_BLOCK, len(by_state) - first)
        scores, own = by_component[first:], by_state[first:]
        for b in range(0 if sharing else count):
            store(own[b], by_state.shape[1] - LANES, LANES, splat(-math.inf))
        for state in range(k):
            for m in range(n_components):
                for b in range(count):
                    work[unsigned(m * _BLOCK + b)] = scores[b, unsigned(m * k + state)] + log_weights[state, m]
            for m in range(1, n_components):
                so_far = last if m > 1 else 0
                for b in range(0, count, LANES):
                    store(work, last + b, LANES, add(load(work, so_far + b), load(work, m * _BLOCK + b), LOGS))
            for b in range(0 if sharing else count):
                own[b, state] = work[unsigned(last + b)]
            for m in range(n_components if sharing else 0):
                for b in range(0, count, LANES):
                    total = load(work, last + b)
                    total = where_greater(total, splat(-math.inf), total, splat(0.0))
                    store(work, m * _BLOCK + b, LANES, exp(load(work, m * _BLOCK + b) - total))
                for b in range(count):
                    scores[b, unsigned(m * k + state)] = own[b, state] * work[unsigned(m * _BLOCK + b)]
        for b in range(count if sharing else 0):
            for j in range(k * n_components, by_component.shape[1]):
                scores[b, unsigned(j)] = 0.0
