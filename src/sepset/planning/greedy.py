"""Greedy elimination orders: min-fill, weighted min-fill, min-degree and min-weight."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.model.packed import Hypergraph
from sepset.planning.heap import pop, settle
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, kernel
from sepset.runtime.random import uniform
from sepset.runtime.simd import exp2

MIN_FILL, WEIGHTED_MIN_FILL, MIN_DEGREE, MIN_WEIGHT = range(4)
HEURISTICS = {
    "min-fill": MIN_FILL,
    "weighted-min-fill": WEIGHTED_MIN_FILL,
    "min-degree": MIN_DEGREE,
    "min-weight": MIN_WEIGHT,
}

PAIR_COST = 50  # of a unit of `work`, in dense multiply-adds

# What is kept for each vertex, as the columns of one array.
_FIRST_ARC, _DEGREE, _WEIGHT, _AROUND, _FILL, _GONE = range(6)
_COLUMNS = 6
_OUT_OF_ROOM = -1.0


class Ordering(NamedTuple):
    order: Ints
    entries: float  # in its cliques; past the limit given, the order is unfinished
    work: int  # pairs of variables looked at


def greedy_order(
    graph: Hypergraph,
    stage: Ints,
    heuristic: int,
    noise: float = 0.0,
    seed: int = 0,
    limit: float = math.inf,
    most_work: float = math.inf,
) -> Ordering:
    """Eliminates the lowest stage first and, within it, the variable that the heuristic likes best.

    Each score is raised at random by up to `noise` times itself. One-state variables are left out.
    It gives up once its cliques pass `limit` entries, or once it has done `most_work`.
    """
    room = 3 * len(graph.variables) + 64
    while True:
        vertex = np.zeros((len(stage), _COLUMNS), np.int64)
        found = Ordering(*_eliminate(graph, stage, vertex, heuristic, noise, seed << 32, limit, most_work, room))
        if found.entries != _OUT_OF_ROOM:
            return found
        room *= 4


def whole_order(
    graph: Hypergraph, stages: Ints, widest: float, seed: int = 0, most_work: float = 1e6
) -> tuple[Ints, float]:
    """A greedy order and its entries. If it proves too wide or too slow, the rest follow by stage alone."""
    found = greedy_order(graph, stages, WEIGHTED_MIN_FILL, 0.1, seed, widest, most_work + 20 * len(graph.variables))
    listed = graph.cards == 1
    listed[found.order] = True
    rest = np.flatnonzero(~listed)
    return np.append(found.order, rest[np.argsort(stages[rest], kind="stable")]), found.entries


@helper
def _slot(edges: Ints, a: int, b: int) -> int:
    """Where the edge is in the hash set, or the empty place where it would go."""
    code = (a << 32 | b) if a > b else (b << 32 | a)
    at = (code * 0x2545F4914F6CDD1D >> 32) & (len(edges) - 1)
    while edges[at] != 0 and edges[at] != code:
        at = (at + 1) & (len(edges) - 1)
    return at


@helper
def _neighbours(vertex: Ints, arcs: Ints, v: int, found: Ints) -> int:
    """Lists v's neighbours. Eliminated ones are unlinked only now, so that a hub costs no more than its arcs."""
    count, last, arc = 0, -1, vertex[v, _FIRST_ARC]
    while arc:
        if not vertex[arcs[arc], _GONE]:
            found[count] = arcs[arc]
            count += 1
            last = arc
        elif last < 0:
            vertex[v, _FIRST_ARC] = arcs[arc + 1]
        else:
            arcs[last + 1] = arcs[arc + 1]
        arc = arcs[arc + 1]
    return count


@helper
def _link(vertex: Ints, arcs: Ints, edges: Ints, a: int, b: int, fills: bool, common: Ints) -> int:
    """Adds an edge and updates fills: the weight of the unlinked pairs among each vertex's neighbours.

    Lists the neighbours that a and b share, since their fills have dropped, and returns their number.
    """
    shared = shared_weight = 0
    if fills:
        few, many = (a, b) if vertex[a, _DEGREE] < vertex[b, _DEGREE] else (b, a)
        for i in range(_neighbours(vertex, arcs, few, common)):
            c = common[i]
            if edges[_slot(edges, c, many)]:
                common[shared] = c
                shared += 1
                shared_weight += vertex[c, _WEIGHT]
                vertex[c, _FILL] -= vertex[a, _WEIGHT] * vertex[b, _WEIGHT]
    edges[_slot(edges, a, b)] = (a << 32 | b) if a > b else (b << 32 | a)
    for _ in range(2):
        vertex[a, _FILL] += vertex[b, _WEIGHT] * (vertex[a, _AROUND] - shared_weight)
        vertex[a, _AROUND] += vertex[b, _WEIGHT]
        vertex[a, _DEGREE] += 1
        arc = arcs[0] = arcs[0] + 2  # The first entry counts the arcs.
        arcs[arc], arcs[arc + 1] = b, vertex[a, _FIRST_ARC]
        vertex[a, _FIRST_ARC] = arc
        a, b = b, a
    return shared


@helper
def _priority(vertex: Ints, bits: Floats, v: int, heuristic: int, noise: float, draw: int) -> float:
    """A variable's priority, in [0, 1) so that it can be added to a stage. The smaller clique breaks ties."""
    score = bits[v] if heuristic == MIN_WEIGHT else vertex[v, _DEGREE if heuristic == MIN_DEGREE else _FILL]
    score += 1e-3 * bits[v]
    if noise:
        score *= 1 + noise * uniform(draw)
    return float(score / (score + 64))


@kernel
def _eliminate(
    graph: Hypergraph,
    stage: Ints,
    vertex: Ints,
    heuristic: int,
    noise: float,
    draw: int,
    limit: float,
    most_work: float,
    room: int,
) -> tuple[Ints, float, int]:
    cards, n = graph.cards, len(graph.cards)
    fills = heuristic <= WEIGHTED_MIN_FILL
    slots = 1
    while slots < 2 * room:
        slots *= 2
    edges, arcs = integers(slots, 0), integers(4 * room + 2, 0)
    order, heap, place = integers(n, 0), integers(n, 0), integers(n, -1)
    clique = integers(n, 0)
    common = integers(n, 0)
    changed = integers(n, 0)
    changed_at = integers(n, -1)
    own_bits, bits, key = floats(n, 0.0), floats(n, 0.0), floats(n, 0.0)
    for v in range(n):
        vertex[v, _WEIGHT] = cards[v] if heuristic == WEIGHTED_MIN_FILL else 1
        bits[v] = own_bits[v] = math.log2(cards[v])

    # The first rounds link the scope of a factor; the later ones, the neighbours of a vertex.
    n_factors = len(graph.start) - 1
    waiting = done = work = round_ = 0
    entries, last_width = 0.0, 0
    while round_ <= n_factors or waiting:
        width, n_changed, v = 0, 0, -1
        if round_ < n_factors:
            for i in range(graph.start[round_], graph.start[round_ + 1]):
                clique[width] = graph.variables[i]
                width += cards[clique[width]] > 1
                if width == n:
                    break
        elif round_ == n_factors:
            for u in range(n):
                changed[n_changed] = u
                n_changed += cards[u] > 1
        else:
            v = order[done] = pop(heap, place, key, waiting)
            waiting -= 1
            done += 1
            width = _neighbours(vertex, arcs, v, clique)
            if width != last_width - 1 or changed_at[v] != round_ - 1:  # Not inside the last clique.
                entries += exp2(bits[v])
            last_width = width
            if work > most_work:
                entries = math.inf
            if entries > limit or work > most_work:
                break
        work += 8 + width * width // 2
        for i in range(width):
            for j in range(i):
                a, b = clique[i], clique[j]
                if edges[_slot(edges, a, b)]:
                    continue
                if arcs[0] >= 4 * room:
                    return order, _OUT_OF_ROOM, work
                bits[a] += own_bits[b]
                bits[b] += own_bits[a]
                work += 4 + fills * min(vertex[a, _DEGREE], vertex[b, _DEGREE])
                for k in range(_link(vertex, arcs, edges, a, b, fills, common)):
                    if v >= 0 and common[k] != v and changed_at[common[k]] != round_:
                        changed_at[common[k]] = round_
                        changed[n_changed] = common[k]
                        n_changed += 1
        if v >= 0:
            vertex[v, _GONE] = 1
            for i in range(width):
                u = clique[i]
                beyond = vertex[u, _AROUND] - vertex[v, _WEIGHT] - vertex[v, _AROUND] + vertex[u, _WEIGHT]
                vertex[u, _FILL] -= vertex[v, _WEIGHT] * beyond
                vertex[u, _AROUND] -= vertex[v, _WEIGHT]
                vertex[u, _DEGREE] -= 1
                bits[u] -= own_bits[v]
                if changed_at[u] != round_:
                    changed_at[u] = round_
                    changed[n_changed] = u
                    n_changed += 1
        for i in range(n_changed):
            u = changed[i]
            draw += 1
            key[u] = stage[u] + _priority(vertex, bits, u, heuristic, noise, draw)
            if place[u] < 0:
                place[u] = waiting
                waiting += 1
            settle(heap, place, key, waiting, u, place[u])
        work += 2 * n_changed
        round_ += 1
    return order[:done], entries, work
