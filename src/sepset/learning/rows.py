"""The counts that a table gives a network's entries: as they stand, and as expected where cells are missing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.engines.counting import family_counts
from sepset.engines.exact.cases import Cases
from sepset.engines.exact.families import Families, one_case
from sepset.model.arrays import Floats, log_of
from sepset.model.bayesnet import BayesNet
from sepset.query.data import Data
from sepset.query.methods import Exact, exact_engine
from sepset.runtime.threads import report

_MOST_ENTRIES = 2e7  # in one plan for all rows
_ROUNDS = 10  # that a plan is expected to serve


class Counts(NamedTuple):
    """Both add up over the parts of a table."""

    entries: Floats
    total: float


class Rows:
    """A table's distinct rows. Those with no gap are counted once, and need no inference."""

    def __init__(self, data: Data, skeleton: BayesNet) -> None:
        data = data.distinct()
        whole = data.codes.min(axis=0, initial=0) >= 0
        self._complete = family_counts(skeleton._packed, data.codes, data.weights * whole)
        self._codes, self._weights = data.codes.compress(~whole, axis=1), data.weights[~whole]

    def shown(self, skeleton: BayesNet, method: Exact) -> Counts:
        """Each family's counts in the rows that show all of it; and the weight of the rows with gaps."""
        return Counts(
            self._complete + family_counts(skeleton._packed, self._codes, self._weights), float(self._weights.sum())
        )

    def expected(self, skeleton: BayesNet, method: Exact, tables: Floats) -> Counts:
        """The E-step: expected counts, and the log-likelihood."""
        counts, log_p = self._inferred(skeleton, method, tables) if len(self._weights) else (0, self._weights)
        seen = self._complete > 0
        return Counts(
            self._complete + counts,
            float((self._complete[seen] * log_of(tables[seen])).sum() + (self._weights * log_p).sum()),
        )

    def _inferred(self, skeleton: BayesNet, method: Exact, tables: Floats) -> tuple[Floats, Floats]:
        engine, options = exact_engine(skeleton), method._options_for(skeleton)
        if "families" not in skeleton._prepared:
            runs = _ROUNDS * len(self._weights)
            skeleton._prepared["families"] = Families.plan(
                engine, runs, options, batch=True, most_entries=_MOST_ENTRIES
            )
        if plan := skeleton._prepared["families"]:
            found: tuple[Floats, Floats] = plan.expected_counts(tables, self._codes, self._weights, options)
            return found
        cases, counts, log_p = (
            Cases(engine.poser.everything, self._codes),
            np.zeros(len(tables)),
            np.empty(len(self._weights)),
        )
        for row, weight in enumerate(self._weights):
            posteriors, log_p[row] = one_case(engine, cases.evidence(row), cases.variables, tables, options, False)
            counts += weight * posteriors
            report("counting", row / len(log_p))
        return counts, log_p
