"""A table whose parts stay on Dask workers, and whose counts are added up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from sepset.errors import InputError
from sepset.learning.rows import Counts, Parameters, Rows, rows_of
from sepset.methods.exact import Exact
from sepset.model.bayesnet import BayesNet
from sepset.model.labels import Labels
from sepset.query.lazy import for_worker
from sepset.runtime.cluster import Broadcast, Cluster
from sepset.tables.frames import Coded, as_frame
from sepset.tables.training import Data, columns_for, read_data, states_of_column

_TOO_MANY = 1000  # distinct values, past which a partition need not list them all


def states_across(
    frame: Any, names: Labels, declared: Sequence[Labels | None], hidden: Sequence[int], method: Exact
) -> list[Labels | None]:
    """Each variable's states, as declared or as found in any partition."""
    columns = {column: v for column, v in columns_for(as_frame(frame._meta), names, hidden).items() if not declared[v]}
    tasks = [dask.delayed(_values)(part, list(columns)) for part in frame.to_delayed()] if columns else []
    states = list(declared)
    for v, found in zip(columns.values(), zip(*dask.compute(*tasks, scheduler=method.client))):
        values = list({(type(value), value): value for coded in found for value in coded.values}.values())
        ordered = all(coded.ordered and list(coded.values) == values for coded in found)
        categorical = all(coded.categorical for coded in found)
        same = ordered and all(coded.values == found[0].values for coded in found)
        states[v] = states_of_column(
            Coded(None, found[0].values if same else values, categorical, ordered), names.labels[v]
        )
    return states


def _values(partition: Any, columns: list[int]) -> list[Coded]:
    found = map(as_frame(partition).coded, columns)
    return [c._replace(codes=None, values=c.values if c.categorical else c.values[:_TOO_MANY]) for c in found]


def _rows(part: Any, broadcast: Broadcast, hidden: Sequence[int], weights: str | None) -> Rows:
    skeleton, _ = broadcast.open()
    n = len(skeleton.variables) - len(skeleton.data.copies)
    names, states = Labels(skeleton.variables[:n], skeleton.data.names.titles), skeleton.data.states[:n]
    data = part if isinstance(part, Data) else read_data(part, names, states, hidden, weights, threads=1)
    rows: Rows = rows_of(data, skeleton)
    return rows


def _count(rows: Rows, broadcast: Broadcast, question: str, *arguments: Any) -> Counts:
    counts: Counts = getattr(rows, question)(*broadcast.open(), *arguments)
    return counts


def _added(*parts: Counts) -> Counts:
    entries, totals, statistics = zip(*parts)
    return Counts(np.sum(entries, axis=0), sum(totals), np.concatenate(statistics))


class SpreadRows:
    """Does the work of Rows on a cluster: for a Dask frame, or for Data that it splits among the workers."""

    def __init__(self, table: Any, skeleton: BayesNet, method: Exact, hidden: Sequence[int], weights: Any) -> None:
        n_parts = 0 if method.client is None else 2 * Cluster.of(method.client).threads
        if isinstance(table, Data):
            table = table if table.gaussians else table.distinct()
            shares = [table.taken(np.arange(i, len(table.weights), n_parts)) for i in range(n_parts)]
            parts = [dask.delayed(share, traverse=False) for share in shares]
            weights = None
        elif isinstance(weights, str | None):
            parts = table.to_delayed()
        else:
            raise InputError("for a Dask frame, weights must name one of its columns")
        self._client = method.client
        broadcast = Broadcast((skeleton, for_worker(method))).delayed()
        rows = [dask.delayed(_rows)(part, broadcast, hidden, weights) for part in parts]
        self._broadcast, *self._rows = dask.persist(broadcast, *rows, scheduler=method.client, optimize_graph=False)

    def observed(self, skeleton: BayesNet, method: Exact) -> Counts:
        return self._total("observed")

    def shown(self, skeleton: BayesNet, method: Exact) -> Counts:
        return self._total("shown")

    def expected(self, skeleton: BayesNet, method: Exact, parameters: Parameters, counting: bool) -> Counts:
        return self._total("expected", dask.delayed(parameters, traverse=False), counting)

    def _total(self, question: str, *arguments: Any) -> Counts:
        """The sum over the parts of what that method of Rows gives."""
        sums = [dask.delayed(_count)(rows, self._broadcast, question, *arguments) for rows in self._rows]
        while len(sums) > 1:
            sums = [dask.delayed(_added)(*sums[i : i + 16]) for i in range(0, len(sums), 16)]
        counts: Counts = sums[0].compute(scheduler=self._client)
        return counts
