"""The tables that EM starts from. Where a variable is never observed, they decide what its states mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Flags, Floats
from sepset.model.bayesnet import BayesNet

# A given row counts as this many cases. Its zeros are eased, so that no case is impossible from the start.
_CASES_A_ROW, _EASING = 10.0, 1e-6


class Start(NamedTuple):
    """Each has an entry for every entry of every table."""

    counts: Floats
    random: Flags  # those to start at random instead
    prior: Floats  # the counts that each round adds


def start_for(skeleton: BayesNet, given: BayesNet | None, shown: Floats, hidden: Sequence[int], prior: float) -> Start:
    """From the counts that the rows show, and from a network's own tables if there is one."""
    tables, known = np.zeros(len(shown)), np.zeros(len(shown), np.bool_)
    for v, at in enumerate(skeleton._packed.at.tolist() if given else ()):
        assert given is not None
        family = skeleton._family(v)
        if all(old.exact.keys() == new.exact.keys() for old, new in zip(given._family(v), family)):
            rows = given.cpt(given.variables[v])._rows_for(family).ravel()
            tables[at : at + len(rows)], known[at : at + len(rows)] = rows, True
    counts = shown + np.where(known, _CASES_A_ROW * (tables + _EASING), prior or 1.0)
    random = _entries_about(skeleton, _alike(skeleton, tables, hidden))
    # The data cannot undo what a prior does to a hidden variable's tables, so it does not blur their zeros.
    ruled_out = known & (tables == 0) & _entries_about(skeleton, hidden) & ~random
    return Start(counts, random, np.where(ruled_out, 0.0, prior))


def _entries_about(skeleton: BayesNet, variables: Sequence[int]) -> Flags:
    graph = skeleton._packed.graph
    return np.repeat(np.logical_or.reduceat(np.isin(graph.variables, variables), graph.start[:-1]), graph.table_sizes())


def _alike(skeleton: BayesNet, tables: Floats, hidden: Sequence[int]) -> list[int]:
    """The hidden variables whose states no child's table tells apart. EM would treat them alike for ever."""
    packed = skeleton._packed._replace(values=tables)
    graph, parents, told_apart = packed.graph, set[int](), set[int]()
    for v in range(len(graph.cards) if hidden else 0):
        scope = graph.scope(v)
        parents.update(scope[:-1])
        for axis, parent in enumerate(scope[:-1]):
            by_state = packed.table(v).reshape(graph.cards[scope[:axis]].prod(), graph.cards[parent], -1)
            if parent in hidden and np.ptp(by_state, axis=1).any():
                told_apart.add(parent)
    return [v for v in hidden if v in parents and v not in told_apart]
