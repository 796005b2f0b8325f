"""The counts that a table gives a network's entries: as they stand, and as expected where cells are missing."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sepset.engines.counting import family_counts
from sepset.engines.exact.tasks.expectation import Expectation
from sepset.engines.exact.tasks.gradients import one_case
from sepset.methods.engines import plan_cache
from sepset.methods.exact import Exact, engine_options
from sepset.model.arrays import Floats, log_of
from sepset.model.bayesnet import BayesNet
from sepset.model.evidence import Cases
from sepset.model.labels import MISSING
from sepset.runtime.progress import report
from sepset.tables.training import Data

_MOST_ENTRIES = 2e7  # in one plan for all rows


class Counts(NamedTuple):
    """Counts over some rows. Those of the parts of a table add up to those of the whole."""

    entries: Floats
    total: float
    statistics: Floats = np.empty(0)  # of any Gaussian nodes, with a first axis for the parts


class Parameters(NamedTuple):
    """A network's numbers, end to end."""

    tables: Floats
    regressions: Floats = np.empty(0)


def rows_of(data: Data, skeleton: BayesNet) -> Any:
    """Rows, or what does their work where some nodes are Gaussian."""
    if copies := list(skeleton.data.copies):
        codes = np.vstack((data.codes, np.full((1, len(data.weights)), MISSING, np.int32)))
        data = data._replace(states=list(skeleton.data.states), codes=codes[[*range(len(data.codes)), *copies]])
    if not skeleton.data.gaussians:
        return Rows(data, skeleton)
    from sepset.learning.mixed_rows import MixedRows

    return MixedRows(data, skeleton)


class Rows:
    """A table's distinct rows. Those with no gap are counted once, and need no inference."""

    def __init__(self, data: Data, skeleton: BayesNet) -> None:
        data = data.distinct()
        whole = data.codes.min(axis=0, initial=0) >= 0
        self._complete = family_counts(skeleton.data.packed, data.codes, data.weights * whole)
        self._codes = data.codes.compress(~whole, axis=1)
        self._weights = data.weights[~whole]
        self._total = float(data.weights.sum())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    def observed(self, skeleton: BayesNet, method: Exact) -> Counts:
        """For each variable, a count that is zero only if no row shows it; and the weight of all rows."""
        complete = self._complete.any()
        return Counts((complete | (self._codes.max(axis=1, initial=-1) >= 0)).astype(np.float64), self._total)

    def shown(self, skeleton: BayesNet, method: Exact) -> Counts:
        """Each family's counts in the rows that show all of it; and the weight of the rows with gaps."""
        return Counts(
            self._complete + family_counts(skeleton.data.packed, self._codes, self._weights), float(self._weights.sum())
        )

    def expected(self, skeleton: BayesNet, method: Exact, parameters: Parameters, counting: bool) -> Counts:
        """The E-step: expected counts, which are meaningless unless `counting`; and the log-likelihood."""
        tables = parameters.tables
        counts, log_likelihood = self._inferred(skeleton, method, tables, counting) if len(self._weights) else (0, 0.0)
        seen = self._complete > 0
        return Counts(
            self._complete + counts, float((self._complete[seen] * log_of(tables[seen])).sum()) + log_likelihood
        )

    def _inferred(self, skeleton: BayesNet, method: Exact, tables: Floats, counting: bool) -> tuple[Floats, float]:
        engine, options = plan_cache(skeleton.data), engine_options(method, skeleton.data)
        if not hasattr(self, "_plan"):
            self._plan = Expectation.plan(engine, self._codes, self._weights, options, _MOST_ENTRIES)
        if self._plan:
            return self._plan.counts(tables, options, counting)
        cases = Cases(engine.builder.everything, self._codes)
        counts = np.zeros(len(tables))
        log_likelihood = 0.0
        for row, weight in enumerate(self._weights.tolist()):
            result = one_case(engine, cases.evidence(row), cases.variables, tables, options, False)
            counts, log_likelihood = counts + weight * result.values[:-1], log_likelihood + weight * result.log_z
            report("counting", row / len(self._weights))
        return counts, log_likelihood
