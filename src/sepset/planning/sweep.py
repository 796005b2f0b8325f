"""Stages that sweep a model from one end to the other.

Greedy orders open many fronts at once, and pay when those meet. On grids and models unrolled in
time, one front is far narrower: n against about 1.4 n on an n x n grid.
"""

from __future__ import annotations

from sepset.model.arrays import Ints
from sepset.model.packed import Hypergraph
from sepset.planning.incidence import factors_of
from sepset.runtime.buffers import integers
from sepset.runtime.jit import kernel


@kernel
def sweep_stages(graph: Hypergraph, first: int, searches: int) -> Ints:
    """Each variable's breadth-first distance from `first`; or with two searches, from one that is far from it."""
    n = len(graph.cards)
    start, factors = factors_of(graph)
    distance, queue = integers(n, 0), integers(n, 0)
    seen, expanded = integers(n, 0), integers(len(graph.start), 0)
    for offset in range(n):
        source = (first + offset) % n
        if seen[source]:
            continue
        for search in range(1, searches + 1):
            queue[0], seen[source], distance[source] = source, search, 0
            head, tail = 0, 1
            while head < tail:
                source = queue[head]
                head += 1
                for i in range(start[source], start[source + 1]):
                    f = factors[i]
                    if expanded[f] == search or graph.cards[source] == 1:
                        continue
                    expanded[f] = search
                    for j in range(graph.start[f], graph.start[f + 1]):
                        v = graph.variables[j]
                        if seen[v] < search and graph.cards[v] > 1:
                            queue[tail], seen[v], distance[v] = v, search, distance[source] + 1
                            tail += 1
    return distance
