"""The junction tree of an elimination order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.model.packed import Hypergraph
from sepset.runtime.buffers import floats, grown, integers
from sepset.runtime.jit import kernel


class JunctionTree(NamedTuple):
    """The maximal cliques. Each has a parent, or -1 if it is the root of a connected part."""

    cliques: Hypergraph
    parent: Ints
    sizes: Floats


def junction_tree(graph: Hypergraph, order: Ints) -> JunctionTree:
    """The order must list every variable of the graph's factors."""
    start, variables, above, sizes = eliminate(graph, order)
    widths, steps = np.diff(start), np.arange(len(order))
    # A clique that is a child's without that child's own variable is not maximal, and the child stands in.
    inside = (above >= 0) & (widths == widths[above] + 1)
    holder = steps.copy()
    for child in np.flatnonzero(inside).tolist():
        holder[above[child]] = holder[child]
    maximal = holder == steps
    number = np.cumsum(maximal) - 1
    parent = np.full(int(maximal.sum()), -1)
    linked = (above >= 0) & (holder != holder[above])
    parent[number[holder[linked]]] = number[holder[above[linked]]]
    ends = np.append(0, np.cumsum(widths[maximal]))
    return JunctionTree(Hypergraph(graph.cards, ends, variables[np.repeat(maximal, widths)]), parent, sizes[maximal])


@kernel
def eliminate(graph: Hypergraph, order: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """Each step's clique, with its own variable first; the step that takes its message; and its size."""
    n, n_factors = len(order), len(graph.start) - 1
    rank, seen = integers(len(graph.cards), 0), integers(len(graph.cards), -1)
    for step in range(n):
        rank[order[step]] = step
    # Each step's bucket is a linked list of factors and, numbered after them, earlier steps' messages.
    first, following = integers(n + 1, -1), integers(n_factors + n, -1)
    for f in range(n_factors):
        step = n
        for i in range(graph.start[f], graph.start[f + 1]):
            step = min(step, rank[graph.variables[i]])
        following[f], first[step] = first[step], f
    start, variables = integers(n + 1, 0), integers(n, 0)
    above, sizes, end = integers(n, -1), floats(n, 1.0), 0
    for step in range(n):
        member, soonest, scope = first[step], n, order[step : step + 1]
        while True:
            if end + len(scope) > len(variables):
                variables = grown(variables, end + len(scope))
            for v in scope:
                if seen[v] != step:
                    seen[v], variables[end] = step, v
                    end += 1
                    sizes[step] *= graph.cards[v]
                    soonest = min(soonest, rank[v] if rank[v] > step else n)
            if member < 0:
                break
            if member < n_factors:
                scope = graph.variables[graph.start[member] : graph.start[member + 1]]
            else:
                scope = variables[start[member - n_factors] + 1 : start[member - n_factors + 1]]
            member = following[member]
        start[step + 1] = end
        if soonest < n:
            above[step], following[n_factors + step], first[soonest] = (soonest, first[soonest], n_factors + step)
    return start, variables[:end], above, sizes
