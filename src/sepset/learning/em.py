"""Counting, and EM where cells are missing, on rows of any kind."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sepset.learning.expert import Expert
from sepset.learning.results import Fit
from sepset.learning.rows import Counts, Parameters
from sepset.learning.starts import Start, start_for
from sepset.methods.exact import Exact
from sepset.model.arrays import Floats, log_prior
from sepset.model.bayesnet import BayesNet, with_values
from sepset.runtime.progress import part_of, report


class Settings(NamedTuple):
    method: Exact
    prior: float
    restarts: int
    max_iter: int
    tol: float
    rng: np.random.Generator


def best_fit(
    rows: Any, skeleton: BayesNet, expert: Expert, settings: Settings, informed: Sequence[int] | None = None
) -> Fit:
    """Its log-likelihood is -inf if what the expert holds fixed rules out a row."""
    return max(_runs(rows, skeleton, expert, settings, informed), key=lambda result: result.objectives[-1])


def _runs(
    rows: Any, skeleton: BayesNet, expert: Expert, settings: Settings, informed: Sequence[int] | None
) -> Iterator[Fit]:
    """A fit from each start. Complete rows need only one, and no round of EM."""
    method, prior, restarts, max_iter, tol, rng = settings
    shown, with_gaps, statistics = rows.shown(skeleton, method)
    none = np.zeros(len(shown), np.bool_)
    start, own, remarks = Start(shown + prior, none, np.full(len(shown), prior), none), dict[int, Floats](), list[str]()
    if gaussian := bool(skeleton.data.gaussians):
        from sepset.learning import regressions

        own = regressions.given_rows(skeleton, expert.net)
    if with_gaps or (gaussian and not statistics.any()):
        seen = rows.observed(skeleton, method)
        if with_gaps:
            start = start_for(
                skeleton, expert.net, shown, np.flatnonzero(seen.entries == 0).tolist(), prior, own, informed
            )
    added = expert.added_to(start.prior)
    for run in range(count := restarts if (start.random & ~expert.held).any() else 1):
        counts = np.where(start.random, rng.gamma(2, size=len(shown)), start.counts) if with_gaps else shown + added
        parameters = Parameters(expert.tables_from(skeleton, counts))
        if gaussian and (with_gaps or not statistics.any()):
            first = regressions.first_regressions(skeleton, own, seen.statistics, start.unsettled, rng)
            parameters = parameters._replace(regressions=expert.with_held(first))
            remarks = regressions.complete_row_remarks(skeleton, statistics, seen.total - with_gaps)
        elif gaussian:
            best, remarks = regressions.best_regressions(skeleton, expert.pooled(statistics), expert.regressions)
            parameters = parameters._replace(regressions=best)
        rounds = settings._replace(max_iter=max_iter * bool(with_gaps), tol=tol * with_gaps)
        with part_of(run, count):
            found = _climb(rows, skeleton, expert, parameters, added, rounds)
        yield replace(found, _counts=found._counts * ~start.barren, _remarks=found._remarks or remarks)


def _maximised(
    skeleton: BayesNet, expert: Expert, counts: Counts, prior: Floats, before: Parameters
) -> tuple[Parameters, list[str]]:
    """The M-step, and any remarks on the Gaussian nodes."""
    tables = expert.tables_from(skeleton, counts.entries + prior)
    if not skeleton.data.gaussians:
        return Parameters(tables), []
    from sepset.learning.regressions import best_regressions

    values, remarks = best_regressions(skeleton, expert.pooled(counts.statistics), before.regressions)
    return Parameters(tables, values), remarks


def _climb(
    rows: Any, skeleton: BayesNet, expert: Expert, parameters: Parameters, prior: Floats, settings: Settings
) -> Fit:
    history, objectives, remarks, max_iter = list[float](), list[float](), list[str](), settings.max_iter
    for done in range(max_iter + 1):
        counting = done < max_iter or not done  # After the last round, only the likelihood is wanted.
        expected = rows.expected(skeleton, settings.method, parameters, counting)
        if counting:
            counts = expected.entries
        history.append(float(expected.total))
        objectives.append(history[-1] + log_prior(parameters.tables, prior) + expert.log_density(skeleton, parameters))
        settled = done > 0 and 0 < settings.tol >= objectives[-1] - objectives[-2]
        if converged := not max_iter or settled or history[-1] == -math.inf:
            break
        if done < max_iter:
            parameters, remarks = _maximised(skeleton, expert, expected, prior, parameters)
        report("fitting", done / max_iter)
    net = with_values(skeleton.data, parameters.tables)
    if net.data.gaussians:
        from sepset.learning.mixed_rows import with_parameters

        net = with_parameters(skeleton, parameters)
    history, objectives = history[1:] or history, objectives[1:] or objectives
    return Fit(net, history[-1], tuple(history), tuple(objectives), max(done, 1), converged, counts, remarks)
