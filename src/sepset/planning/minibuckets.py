"""Mini-buckets: splitting a variable into copies wherever its bucket would be too large to eliminate whole."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.model.packed import Hypergraph
from sepset.runtime.buffers import floats, grown, integers
from sepset.runtime.jit import helper, kernel


class Split(NamedTuple):
    """The same factors over copies of the variables. Copies are numbered in their order of elimination."""

    graph: Hypergraph
    originals: Ints  # of each copy
    entries: float  # in all mini-buckets


def split_within(graph: Hypergraph, order: Ints, entries: float) -> Split:
    """With the largest mini-buckets that have about this many entries in all; or else with the smallest."""
    low, high = 0, max(1, int(np.log2(max(entries, 1)))) + 1
    best = _split(graph, order, 1.0)
    while high - low > 1:
        middle = (low + high) // 2
        found = _split(graph, order, 2.0**middle)
        low, high, best = (middle, high, found) if found.entries <= entries else (low, middle, best)
    return best


def _split(graph: Hypergraph, order: Ints, most_entries: float) -> Split:
    copies, originals, sizes = _partition(graph, order, most_entries)
    return Split(Hypergraph(graph.cards[originals], graph.start, copies), originals, float(sizes.sum()))


@helper
def _root(parent: Ints, item: int) -> int:
    while parent[item] != item:
        parent[item] = item = parent[parent[item]]
    return item


@kernel
def _partition(graph: Hypergraph, order: Ints, most_entries: float) -> tuple[Ints, Ints, Floats]:
    """The copy at each position of `graph.variables`; and each copy's variable and mini-bucket's size.

    A scope lists positions. Positions that meet in a mini-bucket are united, and end up as one copy.
    """
    n = len(order)
    n_factors = len(graph.start) - 1
    n_positions = len(graph.variables)
    most_scopes = n_factors + n_positions + n
    rank = integers(len(graph.cards), n)
    seen = integers(len(graph.cards), -1)
    held = integers(len(graph.cards), 0)
    for step in range(n):
        rank[order[step]] = step
    pool = integers(n_positions + 1, 0)
    parent = integers(n_positions, 0)
    copies = integers(n_positions, 0)
    for position in range(n_positions):
        pool[position] = parent[position] = position
    start = integers(most_scopes + 1, 0)
    following = integers(most_scopes, -1)
    first = integers(n + 1, -1)
    originals = integers(most_scopes, 0)
    sizes = floats(most_scopes, 0.0)
    members = integers(most_scopes, 0)
    step, scope, waiting = -1, 0, 0
    while True:
        if scope < n_factors:
            start[scope + 1] = graph.start[scope + 1]
        else:
            if not waiting:
                step += 1
                if step == n:
                    break
                member = first[step]
                while member >= 0:  # Widest first.
                    at, width = waiting, start[member + 1] - start[member]
                    while at and start[members[at - 1] + 1] - start[members[at - 1]] < width:
                        members[at], at = members[at - 1], at - 1
                    members[at], waiting, member = member, waiting + 1, following[member]
            v, end, left = order[step], start[scope], 0
            size, seen[v], held[v] = float(graph.cards[v]), scope, -1
            for i in range(waiting):
                member, growth = members[i], 1.0
                for j in range(start[member], start[member + 1]):
                    u = graph.variables[pool[j]]
                    growth *= graph.cards[u] if seen[u] != scope else 1
                if i and growth > 1 and size * growth > most_entries:
                    members[left], left = member, left + 1
                    continue
                size *= growth
                if end + start[member + 1] - start[member] > len(pool):
                    pool = grown(pool, end + start[member + 1] - start[member])
                for j in range(start[member], start[member + 1]):
                    u = graph.variables[pool[j]]
                    if seen[u] != scope:
                        seen[u], held[u], pool[end], end = scope, pool[j], pool[j], end + 1
                    elif held[u] < 0:
                        held[u] = pool[j]
                    else:
                        parent[_root(parent, pool[j])] = _root(parent, held[u])
            if held[v] >= 0:
                copies[_root(parent, held[v])] = scope - n_factors
            originals[scope - n_factors], sizes[scope - n_factors], start[scope + 1], waiting = v, size, end, left
        soonest = n
        for j in range(start[scope], start[scope + 1]):
            soonest = min(soonest, rank[graph.variables[pool[j]]])
        following[scope], first[soonest], scope = first[soonest], scope, scope + 1
    for position in range(n_positions):
        copies[position] = copies[_root(parent, position)]
    return copies, originals[: scope - n_factors], sizes[: scope - n_factors]
