"""From variables to the factors that hold them."""

from __future__ import annotations

from sepset.model.arrays import Ints
from sepset.model.packed import Hypergraph
from sepset.runtime.buffers import integers
from sepset.runtime.jit import allocating_helper


@allocating_helper
def factors_of(graph: Hypergraph) -> tuple[Ints, Ints]:
    """`start` and `factors`, where variable v is in the factors `factors[start[v]:start[v + 1]]`."""
    start, factors = integers(len(graph.cards) + 2, 0), integers(len(graph.variables), 0)
    for i in range(len(graph.variables)):
        start[graph.variables[i] + 2] += 1
    for v in range(len(graph.cards)):
        start[v + 2] += start[v + 1]
    for f in range(len(graph.start) - 1):
        for i in range(graph.start[f], graph.start[f + 1]):
            factors[start[graph.variables[i] + 1]] = f
            start[graph.variables[i] + 1] += 1
    return start, factors
