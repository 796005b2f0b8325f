"""Fitting the chains of noisy nodes to a question. Their links commute, so each question may have its own order."""

from __future__ import annotations

import numpy as np

from sepset.engines.exact.problem import Problem
from sepset.engines.exact.restrict import select
from sepset.model.arrays import Ints
from sepset.model.packed import Packed
from sepset.planning.chains import rank_causes


class NoisyChains:
    """Those of `as_chains`: a link is a factor over a cause, the helper before and its own helper."""

    def __init__(self, packed: Packed, n_own: int) -> None:
        graph = packed.graph
        arities, firsts = np.diff(graph.start), graph.variables[graph.start[:-1]]
        self._links = n_own + np.flatnonzero(arities[n_own:] == 3)
        nodes = np.flatnonzero(firsts[:n_own] >= n_own)
        nodes = nodes[np.argsort(firsts[nodes])]
        self._nodes = nodes[np.searchsorted(firsts[nodes], self._links)]  # of each link
        self._off = np.zeros(n_own, np.int64)
        for state in range(1, graph.cards[nodes].max()):
            wide = nodes[graph.cards[nodes] > state]
            self._off[wide[packed.values[packed.at[wide] + state] == 1]] = state

    def reordered(self, problem: Problem) -> tuple[Problem, Ints]:
        """The same sum, and stages that sweep over its causes with one helper of each open chain at a time."""
        packed, cards, fixed = problem.packed, problem.graph.cards, problem.fixed
        # The chain of a node that is observed to be off falls apart into a factor for each cause.
        off = (cards[self._nodes] == 1) & (fixed.states[fixed.at[self._nodes]] == self._off[self._nodes])
        live = (cards[self._links] > 1) & ~off
        links, nodes = self._links[live], self._nodes[live]
        causes = packed.graph.variables[packed.graph.start[links]]
        stages = rank_causes(nodes[cards[causes] > 1], causes[cards[causes] > 1], len(cards))
        stages[causes[cards[causes] == 1]] = 0
        order = np.lexsort((stages[causes], np.cumsum(np.diff(nodes, prepend=-1) != 0)))
        variables, at = packed.graph.variables.copy(), packed.at.copy()
        variables[packed.graph.start[links]], at[links] = causes[order], at[links[order]]
        stages[links] = stages[links - 1] = stages[causes[order]]
        packed = packed._replace(graph=packed.graph._replace(variables=variables), at=at)
        return problem._replace(packed=packed, graph=select(packed.graph, problem.factors, cards)), stages
