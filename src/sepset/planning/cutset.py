"""Choosing variables to hold fixed, so that the rest can be eliminated within a limit."""

from __future__ import annotations

from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.packed import Hypergraph
from sepset.runtime.buffers import grown, integers
from sepset.runtime.jit import helper, kernel


@kernel
def choose_cutset(graph: Hypergraph, order: Ints, expendable: Floats, most_entries: float, held: Flags) -> None:
    """Follows the order. Where a clique is too large, it marks the most expendable variable in it as `held`."""
    n, n_factors = len(order), len(graph.start) - 1
    rank, seen = integers(len(graph.cards), n), integers(len(graph.cards), -1)
    for step in range(n):
        rank[order[step]] = step
    # Scopes lie in one pool: the factors', and then the messages'. Each step has a linked list of them.
    pool = grown(graph.variables, len(graph.variables) + 1)
    end = len(graph.variables)
    start = integers(n_factors + n + 1, 0)
    following = integers(n_factors + n, -1)
    first = integers(n + 1, -1)
    for scope in range(n_factors + n):
        step = scope - n_factors
        if step < 0:
            start[scope + 1] = graph.start[scope + 1]
        else:
            member, entries = first[step], 1.0
            while member >= 0:
                next_member = following[member]
                if held[order[step]]:
                    _file(pool, start, member, rank, held, first, following)
                else:
                    if end + start[member + 1] - start[member] > len(pool):
                        pool = grown(pool, end + start[member + 1] - start[member])
                    for i in range(start[member], start[member + 1]):
                        if not held[pool[i]] and seen[pool[i]] != step:
                            seen[pool[i]], pool[end], entries = step, pool[i], entries * graph.cards[pool[i]]
                            end += 1
                member = next_member
            while entries > most_entries:
                worst = -1
                for i in range(start[scope], end):
                    if not held[pool[i]] and (worst < 0 or expendable[pool[i]] > expendable[worst]):
                        worst = pool[i]
                held[worst], entries = True, entries / graph.cards[worst]
            kept = start[scope]
            for i in range(start[scope], end):
                pool[kept] = pool[i]
                kept += not held[pool[i]] and pool[i] != order[step]
            start[scope + 1] = end = kept
        _file(pool, start, scope, rank, held, first, following)


@helper
def _file(pool: Ints, start: Ints, scope: int, rank: Ints, held: Flags, first: Ints, following: Ints) -> None:
    """Puts a scope in the list of the first of its variables that is not held."""
    step = len(first) - 1
    for i in range(start[scope], start[scope + 1]):
        step = step if held[pool[i]] else min(step, rank[pool[i]])
    following[scope], first[step] = first[step], scope
