"""States that emit counts, each dimension from a Poisson distribution of its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.sequences.emissions.base import LEAST_LEARNED, LEAST_VISITS, Form, Rules
from sepset.sequences.emissions.counts import CountScorer
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import VectorEmitter, weighted_moments


@dataclass(frozen=True, eq=False)
class Poisson(VectorEmitter):
    rates: Floats  # (states, dimensions)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rates.shape

    @property
    def form(self) -> Form:
        return Form("poisson")

    def named(self) -> dict[str, Any]:
        return {"rates_": self.rates}

    def n_parameters(self) -> dict[str, int]:
        return {"rates_": self.rates.size}

    @cached_property
    def _scorer(self) -> CountScorer:
        return CountScorer(self.rates, multinomial=False)

    def log_scores(self, observed: Points) -> tuple[Floats, Ints | None]:
        values, rows = observed.tabled
        return self._scorer(values), rows

    def features(self, values: Floats, observed: Points) -> Floats:
        """The square root of a count has about the same variance at any rate."""
        centre, spread = observed.overall
        roots: Floats = (np.sqrt(values) - np.sqrt(centre)) * np.sqrt(4 * (centre + 1) / spread)
        return np.nan_to_num(roots)

    def fitted_to(self, observed: Points, groups: Ints, rng: np.random.Generator, rules: Rules) -> Self:
        """No rate is zero, since these points may lack a rare count."""
        return type(self)(0.99 * super().fitted_to(observed, groups, rng, rules).rates + 0.01 * self.rates)

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        if "rates_" in rules.frozen:  # Only in a mixture whose weights are free.
            return self
        weights, sums, _ = weighted_moments(observed, np.zeros(self.shape), marginals)
        rates = np.maximum(sums / np.maximum(weights, LEAST_VISITS), LEAST_LEARNED) * (sums > 0)
        return type(self)(np.where(weights > LEAST_VISITS, rates, self.rates))

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Ints:
        return np.asarray(rng.poisson(self.rates[states]))

    def moments(self) -> tuple[Floats, Floats]:
        return self.rates, self.rates[..., None] * np.eye(self.shape[1])
