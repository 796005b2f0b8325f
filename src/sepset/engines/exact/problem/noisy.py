"""Fitting the chains of noisy nodes to a question. Their links commute, so each question may have its own order."""

from __future__ import annotations

import numpy as np

from sepset.engines.exact.problem.build import Problem
from sepset.engines.exact.problem.restrict import select
from sepset.model.arrays import Ints
from sepset.model.packed import Links, pack
from sepset.planning.chains import rank_causes


def reordered(problem: Problem, chains: Links) -> tuple[Problem, Ints]:
    """The same sum, and stages that sweep over its causes with one helper of each open chain at a time."""
    packed, cards, fixed = problem.packed, problem.graph.cards, problem.fixed
    # The chain of a node that is observed to be off falls apart into a factor for each cause.
    off = (cards[chains.nodes] == 1) & (fixed.states[fixed.at[chains.nodes]] == chains.off)
    live = (cards[chains.factors] > 1) & ~off
    links, nodes = chains.factors[live], chains.nodes[live]
    causes = packed.graph.variables[packed.graph.start[links]]
    stages = rank_causes(nodes[cards[causes] > 1], causes[cards[causes] > 1], len(cards))
    stages[causes[cards[causes] == 1]] = 0
    order = np.lexsort((stages[causes], np.cumsum(np.diff(nodes, prepend=-1) != 0)))
    variables, at = packed.graph.variables.copy(), packed.at.copy()
    variables[packed.graph.start[links]], at[links] = causes[order], at[links[order]]
    stages[links] = stages[links - 1] = stages[causes[order]]
    packed = packed._replace(graph=packed.graph._replace(variables=variables), at=at)
    return problem._replace(packed=packed, graph=select(packed.graph, problem.factors, cards)), stages


def with_link_rules(problem: Problem, chains: Links) -> Problem:
    """Adds what no parameter can change about links that are inputs: a level never falls along a chain.

    An input has no zeros, so without these the chain of an absent finding would not fall apart.
    """
    graph = problem.packed.graph
    scopes = [graph.scope(link)[1:] for link in chains.factors[problem.graph.cards[chains.factors] > 1].tolist()]
    return problem.with_factors(pack(graph.cards, scopes, [np.triu(np.ones(graph.cards[scope])) for scope in scopes]))
