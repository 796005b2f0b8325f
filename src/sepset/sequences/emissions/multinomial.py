"""States that emit how often each symbol came up in some trials.

The number of trials is taken as given. Where some counts are missing, it is the total of the others, and those are
multinomial among their own symbols.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, log_prior
from sepset.sequences.emissions.base import Form, Rules, normalised
from sepset.sequences.emissions.counts import CountScorer
from sepset.sequences.emissions.points import Points
from sepset.sequences.emissions.vectors import VectorEmitter, weighted_moments


@dataclass(frozen=True, eq=False)
class Multinomial(VectorEmitter):
    table: Floats  # (states, symbols)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def form(self) -> Form:
        return Form("multinomial")

    def named(self) -> dict[str, Any]:
        return {"emission_": self.table}

    def n_parameters(self) -> dict[str, int]:
        return {"emission_": self.table.size - len(self.table)}

    def is_direct(self, observed: Points) -> bool:
        return not observed.has_gaps

    @cached_property
    def _scorer(self) -> CountScorer:
        return CountScorer(self.table, multinomial=True)

    def _gaps(self, observed: Points) -> tuple[Ints, Any, Floats, Floats]:
        """The positions with gaps; and for each, what it lacks, its trials, and each state's share of what it has."""
        rows = np.flatnonzero(np.isnan(observed.values).any(axis=1))
        lacking = np.isnan(values := observed.values[rows])
        shares = ~lacking @ self.table.T
        return rows, lacking, np.nansum(values, axis=1, keepdims=True), np.where(shares > 0, shares, 1)

    def log_scores(self, observed: Points) -> tuple[Floats, None]:
        scores = self._scorer(observed)
        if observed.has_gaps:
            rows, _, trials, shares = self._gaps(observed)
            scores[rows, : len(self.table)] -= trials * np.log(shares)
        return scores, None

    def features(self, values: Floats, observed: Points) -> Floats:
        counts = np.nan_to_num(values)
        roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        return np.asarray(2 * (roots - roots.mean(axis=0)))

    def fitted_to(self, observed: Points, groups: Ints, rng: np.random.Generator, rules: Rules) -> Self:
        """No probability is zero, since these points may lack a rare symbol."""
        return super().fitted_to(observed, groups, rng, rules._replace(prior=0.1))

    def refitted(self, observed: Points, marginals: Floats, rules: Rules) -> Self:
        counts = weighted_moments(observed, np.zeros(self.shape), marginals)[1] + rules.prior
        if observed.has_gaps:  # The expected counts of the trials that were not seen.
            rows, lacking, trials, shares = self._gaps(observed)
            counts += self.table * ((marginals[rows, : len(self.table)] * trials / shares).T @ lacking)
        return type(self)(normalised(counts, self.table))

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Ints:
        if trials is None:
            raise InputError("give trials, the total of each vector of counts: a multinomial does not model it")
        return rng.multinomial(trials, self.table[states])

    def moments(self) -> tuple[Floats, None]:
        return self.table, None

    def log_prior(self, prior: Floats | float) -> float:
        return log_prior(self.table, prior)
