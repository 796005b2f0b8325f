"""The tables that EM starts from. Where a variable is never observed, they decide what its states mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.problem.build import ancestors
from sepset.model.arrays import Flags, Floats
from sepset.model.bayesnet import BayesNet

# A given row counts as this many cases. Its zeros are eased, so that no case is impossible from the start.
_CASES_A_ROW, _EASING = 10.0, 1e-6


class Start(NamedTuple):
    """Each has an entry for every entry of every table."""

    counts: Floats
    random: Flags  # those to start at random instead
    prior: Floats  # the counts that each round adds
    barren: Flags  # those that no row can bear on
    unsettled: Sequence[int] = ()  # the variables that make some entries random


def start_for(
    skeleton: BayesNet,
    given: BayesNet | None,
    shown: Floats,
    hidden: Sequence[int],
    prior: float,
    rows: Mapping[int, Floats],
    informed: Sequence[int] | None = None,
) -> Start:
    """Where EM starts: from the counts that the table shows, and from any given network and its Gaussians' `rows`.

    The table bears on the `informed` variables: by default those that it shows, and their ancestors.
    """
    graph, n = skeleton.data.packed.graph, len(skeleton.variables)
    tables = np.full(len(shown), np.nan)
    if given is not None:
        tables = np.concatenate([_given_table(skeleton, given, v, hidden) for v in range(n)], axis=None)
    bearing = ancestors(graph, np.setdiff1d(np.arange(n), hidden))[0] if informed is None else informed
    barren = np.repeat(~np.isin(np.arange(n), bearing), graph.table_sizes())
    counts = shown + np.where(np.isnan(tables), prior or 1.0, _CASES_A_ROW * (tables + _EASING * ~barren))
    unsettled = _alike(skeleton, np.nan_to_num(tables), hidden, rows)
    random = _entries_about(skeleton, unsettled) & ~barren
    # The data cannot undo what a prior does to a hidden variable's tables, so it does not blur their zeros.
    ruled_out = (tables == 0) & _entries_about(skeleton, hidden) & ~random
    return Start(counts, random, np.where(ruled_out | barren, 0.0, prior), barren, unsettled)


def _given_table(skeleton: BayesNet, given: BayesNet, v: int, hidden: Sequence[int]) -> Floats:
    """A variable's given table over its present states, with NaN for new ones; all NaN if a hidden one has changed."""
    old, new = given.data.family(v), skeleton.data.family(v)
    if v in given.data.gaussians:
        return np.full([len(states) or 1 for states in new], np.nan)
    table = given.data.rows(v).reshape([len(states) for states in old])
    for axis, u in enumerate(skeleton.data.packed.graph.scope(v)):
        if new[axis].labels != old[axis].labels:
            places = np.array([old[axis].exact.get(label, -1) for label in new[axis].labels])
            table = table.take(places, axis)
            table.swapaxes(0, axis)[
                (places < 0) | (u in hidden and old[axis].exact.keys() != new[axis].exact.keys())
            ] = np.nan
    return table


def _entries_about(skeleton: BayesNet, variables: Sequence[int]) -> Flags:
    graph = skeleton.data.packed.graph
    return np.repeat(np.logical_or.reduceat(np.isin(graph.variables, variables), graph.start[:-1]), graph.table_sizes())


def _alike(skeleton: BayesNet, tables: Floats, hidden: Sequence[int], rows: Mapping[int, Floats]) -> list[int]:
    """The hidden variables whose states no child's table tells apart. EM would treat them alike for ever."""
    packed = skeleton.data.packed._replace(values=tables)
    graph, parents, told_apart = packed.graph, set[int](), set[int]()
    for v in range(len(graph.cards) if hidden else 0):
        scope = graph.scope(v)
        parents.update(scope[:-1])
        for axis, parent in enumerate(scope[:-1]):
            by_state = (rows[v] if v in rows else packed.table(v)).reshape(
                graph.cards[scope[:axis]].prod(), graph.cards[parent], -1
            )
            if parent in hidden and np.ptp(by_state, axis=1).any():
                told_apart.add(parent)
    return [v for v in hidden if v in parents and v not in told_apart and v not in skeleton.data.gaussians]
