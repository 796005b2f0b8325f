"""Shrinking a problem by what its values show: zeros, determinism, and axes that make no difference.

Every reduction keeps the weight of every assignment, so it holds for any question. None survives a
change to the tables' values.
"""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.exact.problem.build import Problem, identity
from sepset.engines.exact.problem.restrict import INDICATOR, Substitution, restrict
from sepset.engines.scoring import size_of
from sepset.model.arrays import Flags, Ints, starts
from sepset.model.packed import LINEAR, LOG, Hypergraph, Packed
from sepset.planning.incidence import factors_of
from sepset.runtime.buffers import integers
from sepset.runtime.jit import helper, kernel

_MOST_ROUNDS = 16


def simplify(problem: Problem, *, merge: bool = True) -> Problem | None:
    """The smaller problem, or None if it shows that every assignment has weight zero."""
    packed = _rebuilt(problem.packed, problem.factors, problem.graph, problem.fixed)
    factors = np.arange(len(problem.factors))
    for _ in range(_MOST_ROUNDS):
        cards = packed.graph.cards
        change = identity(cards)
        possible = np.ones(len(change.states), np.bool_)
        if not _propagate(packed, change.at, possible):
            return None
        if not possible.all():
            cards = np.add.reduceat(possible, change.at, dtype=np.int64)
            change = Substitution(change.leader, starts(cards)[:-1], change.states[possible])
        elif merge:
            _merge_ties(packed, change)
            cards = np.where(change.leader == np.arange(len(cards)), cards, 1)
        scopes = _needed_axes(packed, change.leader, cards)
        if np.array_equal(cards, packed.graph.cards) and len(scopes.variables) == len(packed.graph.variables):
            break
        packed = _rebuilt(packed, factors, scopes, change)
    return Problem(packed, factors, packed.graph, identity(packed.graph.cards), problem.n_indicators)


def _rebuilt(packed: Packed, factors: Ints, scopes: Hypergraph, change: Substitution) -> Packed:
    at = starts(scopes.table_sizes())
    values = np.empty(at[-1])
    restrict(packed, factors, scopes, change, values)
    return Packed(scopes, packed.kinds[factors], at[:-1], values)


@helper
def is_zero(value: float, kind: int) -> bool:
    return (kind == LINEAR and value == 0) or (kind == LOG and value == -math.inf)


@kernel
def _propagate(packed: Packed, first: Ints, possible: Flags) -> bool:
    """Arc consistency: rules out each state that some factor allows in no row. False if none is left."""
    graph, n_factors = packed.graph, len(packed.at)
    start, factors = factors_of(graph)
    pending, queued = integers(n_factors, 0), integers(n_factors, 1)
    for f in range(n_factors):
        pending[f] = f
    supported_at, state = integers(len(possible), 0), integers(len(graph.cards), 0)
    count, visit = n_factors, 0
    while count:
        count, visit = count - 1, visit + 1
        f = pending[count]
        scope = graph.variables[graph.start[f] : graph.start[f + 1]]
        any_row = False
        for entry in range(size_of(graph, f)):
            allowed = not is_zero(packed.values[packed.at[f] + entry], packed.kinds[f])
            if allowed:
                for v in scope:
                    allowed &= possible[first[v] + state[v]]
            if allowed:
                any_row = True
                for v in scope:
                    supported_at[first[v] + state[v]] = visit
            for i in range(len(scope) - 1, -1, -1):
                state[scope[i]] += 1
                if state[scope[i]] < graph.cards[scope[i]]:
                    break
                state[scope[i]] = 0
        if not any_row:
            return False
        for v in scope:
            lost = False
            for s in range(first[v], first[v] + graph.cards[v]):
                if possible[s] and supported_at[s] != visit:
                    possible[s], lost = False, True
            for i in range(start[v], start[v + 1] if lost else 0):
                if not queued[factors[i]]:
                    queued[factors[i]], pending[count] = 1, factors[i]
                    count += 1
        queued[f] = 0
    return True


@kernel
def _merge_ties(packed: Packed, change: Substitution) -> None:
    """Gives one leader to variables that a factor matches one to one. The factors must be arc consistent."""
    graph, n = packed.graph, len(packed.graph.cards)
    start, factors = factors_of(graph)
    seen, pending, partner = integers(n, 0), integers(n, 0), integers(len(change.states), 0)
    for leader in range(n):
        count = 1 - seen[leader]
        pending[0], seen[leader] = leader, 1
        while count:
            count -= 1
            v = pending[count]
            card = graph.cards[v]
            for f in factors[start[v] : start[v + 1]]:
                if graph.start[f + 1] - graph.start[f] != 2:
                    continue
                v_first = graph.variables[graph.start[f]] == v
                u = graph.variables[graph.start[f] + v_first]
                if seen[u] or graph.cards[u] != card:
                    continue
                pairs = 0
                for entry in range(card * card):
                    if not is_zero(packed.values[packed.at[f] + entry], packed.kinds[f]):
                        row, column = entry // card, entry % card
                        partner[row if v_first else column] = column if v_first else row
                        pairs += 1
                if pairs == card:
                    for s in range(card):
                        change.states[change.at[u] + s] = partner[change.states[change.at[v] + s]]
                    change.leader[u], seen[u], pending[count] = leader, 1, u
                    count += 1


@kernel
def _needed_axes(packed: Packed, leader: Ints, cards: Ints) -> Hypergraph:
    """Each factor's scope among the leaders, without the variables on which its table does not depend."""
    graph = packed.graph
    start, variables = integers(len(graph.start), 0), integers(len(graph.variables), 0)
    listed_in, end = integers(len(cards), -1), 0
    for f in range(len(packed.at)):
        stride = size = size_of(graph, f)
        table = packed.values[packed.at[f] : packed.at[f] + size]
        for v in graph.variables[graph.start[f] : graph.start[f + 1]]:
            span, stride = stride, stride // graph.cards[v]
            matters, entry = packed.kinds[f] == INDICATOR, stride
            while entry < size and not matters:
                matters = entry % span >= stride and table[entry] != table[entry - stride]
                entry += 1
            if matters and cards[leader[v]] > 1 and listed_in[leader[v]] != f:
                listed_in[leader[v]], variables[end] = f, leader[v]
                end += 1
        start[f + 1] = end
    return Hypergraph(cards, start, variables[:end])
