"""The best graph that can be put together from families whose scores are known, by a search over orders.

Given an order of the variables, each takes its best family among those before it (Teyssier and Koller, 2005). Moving
one variable in the order can turn many arcs at once, where hill climbing would have to go downhill.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.learning.scores import Scores
from sepset.model.arrays import Flags, Floats, Ints, starts
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, inlined, kernel, unsigned
from sepset.runtime.random import uniform

_MOST_ADDED = 12
_MOST_MOVES, _WORK = 1000, 25_000  # A move's work is the number of variables.
_SHAKEN = 3  # variables, between climbs


class _Families(NamedTuple):
    """Child v has the families from `first[v]`, best first. Each has a row of parents, which ends in -1."""

    first: Ints
    scores: Floats
    parents: Ints


def recombined(scores: Scores, arcs: Flags, rules: tuple[Flags, Flags, int], slack: float, key: int) -> Flags:
    """A graph that scores no less than these arcs, all of whose families must have been scored."""
    n, families = len(arcs), _candidates(scores, *rules)
    depth = np.zeros(n, np.int64)
    tails, heads = arcs.nonzero()
    while (shallow := depth[heads] <= depth[tails]).any():
        depth[heads[shallow]] += 1
    order = depth.argsort(kind="stable")
    chosen = _search(families, order, max(min(_MOST_MOVES, _WORK // n, n**3), 3 * n), slack, key)
    found = np.zeros((n + 1, n), np.bool_)
    found[families.parents[chosen], np.arange(n)[:, None]] = True
    return found[:n]


def _candidates(scores: Scores, required: Flags, allowed: Flags, max_parents: int) -> _Families:
    """Each known family; and each with one parent fewer, or with one more of those that pay the most."""
    children, parents, own, gains = scores.known()
    held, rows = parents >= 0, np.arange(len(own))[:, None]
    sizes = held.sum(axis=1)
    fewer, slots = (held & ~required[parents, children[:, None]]).nonzero()
    shrunk = parents[fewer]
    losses = gains[fewer, shrunk[np.arange(len(fewer)), slots]]
    shrunk[np.arange(len(fewer)), slots] = parents[fewer, sizes[fewer] - 1]
    shrunk[np.arange(len(fewer)), sizes[fewer] - 1] = -1
    gains[held.nonzero()[0], parents[held]] = 0
    gains[~allowed.T[children] | (sizes >= max_parents)[:, None]] = 0
    likeliest = np.argsort(-gains, axis=1, kind="stable")[:, :_MOST_ADDED]
    more, ranks = (gains[rows, likeliest] > 0).nonzero()
    grown, added = parents[more], likeliest[more, ranks]
    grown[np.arange(len(more)), sizes[more]] = added
    children = np.concatenate((children, children[fewer], children[more]))
    own = np.concatenate((own, own[fewer] + losses, own[more] + gains[more, added]))
    parents = np.pad(np.concatenate((parents, shrunk, grown)), ((0, 0), (0, 1)), constant_values=-1)
    ranked = np.lexsort((-own, children))
    return _Families(starts(np.bincount(children, minlength=len(required))), own[ranked], parents[ranked])


@inlined
def _earliest(families: _Families, family: int, rank: Ints) -> int:
    """The first place that follows all of a family's parents."""
    place, i = 0, 0
    while families.parents[unsigned(family), unsigned(i)] >= 0:
        place, i = max(place, rank[unsigned(families.parents[unsigned(family), unsigned(i)])] + 1), i + 1
    return place


@helper
def _best(families: _Families, child: int, rank: Ints, family: int) -> int:
    """From this family of the child's on, the first whose parents all come before it; or -1."""
    while family < families.first[child + 1]:
        if _earliest(families, family, rank) <= rank[child]:
            return family
        family += 1
    return -1


@helper
def _move(families: _Families, order: Ints, rank: Ints, v: int, totals: Floats, slack: float, draw: int) -> float:
    """Moves v to its best place, or with a `draw` to a random one that is legal. Returns the gain."""
    n, was = len(order), rank[v]
    for place in range(was, n - 1):
        order[place] = order[place + 1]
        rank[order[place]] = place
    for place in range(n):
        totals[place] = -math.inf
    for family in range(families.first[v], families.first[v + 1]):
        earliest = _earliest(families, family, rank)
        totals[earliest] = max(totals[earliest], families.scores[family])
    own, lost = -math.inf, 0.0  # `lost` is what the variables before that place lose by not having v as a parent.
    for place in range(n):
        own = max(own, totals[place])
        totals[place] = own - lost
        if place < n - 1:
            u, rank[v] = order[place], -1
            with_v, rank[v] = _best(families, u, rank, families.first[u]), n
            without = _best(families, u, rank, with_v)
            lost += families.scores[with_v] - families.scores[without] if without >= 0 else math.inf
    to = int(n * uniform(draw)) if draw else was
    to = to if totals[to] > -math.inf else was
    for place in range(0 if draw else n):
        to = place if totals[place] > totals[to] + slack else to
    for place in range(n - 1, to, -1):
        order[place] = order[place - 1]
        rank[order[place]] = place
    order[to], rank[v] = v, to
    return float(totals[to] - totals[was])


@kernel
def _search(families: _Families, order: Ints, moves: int, slack: float, key: int) -> Ints:
    """Iterated local search from this order. Returns each child's family in the best order found."""
    n = len(order)
    rank, best, totals = integers(n, 0), order.copy(), floats(n, 0.0)
    height, idle = 0.0, 0  # `height` is against the best order.
    for place in range(n):
        rank[order[place]] = place
    for move in range(moves + 1):
        gain = _move(families, order, rank, move % n, totals, slack, 0)
        height, idle = height + gain, 0 if gain else idle + 1
        if idle < n - 1 and move < moves:
            continue
        for place in range(n):
            order[place] = best[place] = order[place] if height >= -slack else best[place]
            rank[order[place]] = place
        height, idle = 0.0, 0
        for i in range(_SHAKEN if move < moves else 0):
            draw = key + 2 * (move * _SHAKEN + i) + 1
            height += _move(families, order, rank, int(n * uniform(draw)), totals, slack, draw + 1)
    for v in range(n):
        best[v] = _best(families, v, rank, families.first[v])
    return best
