"""As `rows`, for a network with Gaussian nodes, whose regressions need statistics of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.engines.counting import family_counts
from sepset.engines.gaussian.cases import Table, discrete_scores
from sepset.engines.gaussian.statistics import Statistics, add_expected
from sepset.learning.rows import Counts, Parameters, Rows
from sepset.methods.exact import Exact
from sepset.methods.gaussian import GaussianExact, discrete_part, discrete_plans, gaussian_part, with_options_of
from sepset.model.arrays import Floats, log_of
from sepset.model.base import wrapped
from sepset.model.bayesnet import BayesNet, with_values
from sepset.model.data import ModelData, per_model
from sepset.model.evidence import Cases
from sepset.model.nodes.base import Regression
from sepset.runtime.progress import reporting
from sepset.tables.training import Data


@per_model
def statistics_of(model: ModelData) -> Statistics:
    part = gaussian_part(model)
    return Statistics(part.nodes, part.variables)


def with_parameters(skeleton: BayesNet, parameters: Parameters) -> BayesNet:
    rows = gaussian_part(skeleton.data).rows_of(parameters.regressions)
    data = with_values(skeleton.data, parameters.tables).data
    return wrapped(BayesNet, data.changed(gaussians={v: Regression(own) for v, own in rows}))


def column_moments(numbers: Floats, weights: Floats) -> Floats:
    """(one part, weight mean and scatter, columns), over the rows that show each."""
    weights = weights * ~np.isnan(numbers)
    totals = weights.sum(axis=1)
    means = np.nansum(weights * numbers, axis=1) / np.where(totals > 0, totals, 1)
    return np.array([[totals, means, np.nansum(weights * (numbers - means[:, None]) ** 2, axis=1)]])


class MixedRows:
    """Rows with no gap are summed up once. In the counts, a Gaussian has the weight of each state of its switches."""

    def __init__(self, data: Data, skeleton: BayesNet) -> None:
        part, self._statistics = gaussian_part(skeleton.data), statistics_of(skeleton.data)
        gaps, used = data.codes.min(axis=0) < 0, data.weights > 0
        complete = data if used.all() and not gaps.any() else data.taken(used & ~gaps)
        self._blocks = self._statistics.of_complete(complete.codes, complete.numbers, complete.weights)
        self._complete = np.full(len(part.variables), complete.weights.sum())
        if part.is_mixed:
            self._complete = family_counts(skeleton.data.packed, complete.codes, complete.weights)
        self._gaps = data.taken(np.flatnonzero(used & gaps))
        self._seen = (bool(len(complete.weights)) | (self._gaps.codes.max(axis=1, initial=-1) >= 0)).astype(np.float64)
        self._total, self._numbers = float(data.weights.sum()), (data.numbers, data.weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def observed(self, skeleton: BayesNet, method: Exact) -> Counts:
        """As for Rows. Its statistics are each Gaussian's weight, mean and scatter over the rows that show it."""
        return Counts(self._seen, self._total, column_moments(*self._numbers))

    def shown(self, skeleton: BayesNet, method: Exact) -> Counts:
        gaps = self._gaps
        more = family_counts(skeleton.data.packed, gaps.codes, gaps.weights) if len(gaps.weights) else 0
        return Counts(self._complete + more, float(gaps.weights.sum()), self._blocks[None])

    def expected(self, skeleton: BayesNet, method: Exact, parameters: Parameters, counting: bool) -> Counts:
        seen, blocks = self._complete > 0, self._blocks.copy()
        log_likelihood = float(self._complete[seen] @ log_of(parameters.tables[seen]))
        log_likelihood += self._statistics.log_likelihood(blocks, parameters.regressions)
        counts = self._complete.copy()
        if len(self._gaps.weights):
            log_likelihood += self._infer(skeleton, with_options_of(method, GaussianExact), parameters, counts, blocks)
        return Counts(counts, log_likelihood, blocks[None])

    def _infer(
        self, skeleton: BayesNet, method: GaussianExact, parameters: Parameters, counts: Floats, blocks: Floats
    ) -> float:
        """Adds what the rows with gaps are expected to hold. Returns their log-likelihood."""
        part, gaps, statistics = gaussian_part(skeleton.data), self._gaps, self._statistics
        net, options = with_parameters(skeleton, parameters).data, method.options(skeleton.data)
        discrete = np.flatnonzero(~part.is_gaussian)
        cases = Cases(discrete, gaps.codes[discrete], part.variables, gaps.numbers)
        if not hasattr(self, "_table"):
            self._table = Table(part, cases, part.variables, options)
        table, log_likelihood, filled = self._table, 0.0, []
        fronts, layout = table.plan.fronts, (statistics.at, *statistics.pairs(table.plan.fronts))
        for block in table.blocks(True, parameters.regressions):
            logs = discrete_scores(discrete_plans(net), block.discrete, [], options)[1]
            shares, log_z = block.completions.shares(block.log_weights(logs))
            weights = shares * gaps.weights[block.given.rows]
            add_expected(part.nodes, fronts, (table.plan.whole, block.given, block.solved), weights, layout, blocks)
            log_likelihood += float(log_z @ gaps.weights[block.rows])
            if part.is_mixed:
                codes = np.zeros((len(part.is_gaussian), len(weights)), np.int32)
                codes[block.discrete.variables] = block.discrete.codes
                filled.append(gaps._replace(codes=codes, weights=weights).distinct())
        if filled:
            counts += self._discrete_counts(skeleton, method, parameters.tables, filled)
        elif not part.is_mixed:
            counts += gaps.weights.sum()
        for row in reporting("counting", table.singly.tolist(), len(table.singly)):
            own, families = method.case(net, cases.evidence(row)).expect(statistics, gaps.weights[row], blocks)
            counts += gaps.weights[row] * families
            log_likelihood += gaps.weights[row] * own
        return log_likelihood

    def _discrete_counts(self, skeleton: BayesNet, method: Exact, tables: Floats, filled: list[Data]) -> Floats:
        """From weighted completions, in which only variables that are no switches can still be missing."""
        codes, weights = np.hstack([each.codes for each in filled]), np.concatenate([each.weights for each in filled])
        alone, whole = discrete_part(skeleton.data), skeleton.data.packed
        own = ~gaussian_part(skeleton.data).is_gaussian
        ours, theirs = (own.repeat(np.diff(each.at, append=len(each.values))) for each in (whole, alone.packed))
        values = np.ones(len(theirs))
        values[theirs] = tables[ours]
        rows = Rows(filled[0]._replace(codes=codes, weights=weights), net := wrapped(BayesNet, alone))
        counts = family_counts(whole, codes, weights)
        counts[ours] = rows.expected(net, with_options_of(method, Exact), Parameters(values), True).entries[theirs]
        return counts
