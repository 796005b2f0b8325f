"""The stable PC algorithm (Colombo and Maathuis, 2014), in which no edge's fate depends on another's turn."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, count, islice

import numpy as np

from sepset.errors import TooExpensive
from sepset.learning.essential import PartlyDirected
from sepset.learning.independence import Tests
from sepset.model.arrays import Flags, Floats
from sepset.runtime.progress import report
from sepset.tables.training import Data

MOST_TESTS = 20_000_000
_MOST_SETS_A_ROUND = 256

type Separators = dict[tuple[int, int], list[int]]


def pc(data: Data, required: Flags, allowed: Flags, alpha: float, threads: int) -> Flags:
    """The arcs of an acyclic graph, as [parent, child]."""
    tests, log_alpha = Tests(data, threads), math.log(alpha)
    linked, separators, strengths = _skeleton(tests, allowed | allowed.T | required | required.T, required, log_alpha)
    edges = sorted(((a, b) for a, b in np.argwhere(np.triu(linked)).tolist()), key=strengths.__getitem__)
    graph = PartlyDirected(len(linked), edges)
    for a, b in np.argwhere(required).tolist():
        graph.direct(a, b)
    for a, b in (arc for edge in edges for arc in (edge, edge[::-1])):
        if b in graph.open[a] and not allowed[b, a]:
            if graph.leads(b, a):  # The rules leave this edge no direction.
                _remove(graph, a, b)
            else:
                graph.direct(a, b)
    for x, y, z in _colliders(tests, graph, separators, log_alpha):
        if all(v in graph.parents[z] or (v in graph.open[z] and not graph.leads(z, v)) for v in (x, y)):
            graph.direct(x, z)
            graph.direct(y, z)
    graph.close(range(len(linked)), doubtful=True)
    for a, b in edges:  # Either way round will do for what is left, if all that follows from it is drawn.
        if b in graph.open[a]:
            graph.direct(*((b, a) if graph.leads(b, a) else (a, b)))
            graph.close(sorted(graph.neighbours[a] | graph.neighbours[b]), doubtful=True)
    arcs = np.zeros(linked.shape, np.bool_)
    for arc in graph.pairs():
        arcs[arc] = True
    return arcs


def _remove(graph: PartlyDirected, a: int, b: int) -> None:
    for links in (graph.open, graph.neighbours):
        links[a].remove(b)
        links[b].remove(a)


def _skeleton(tests: Tests, linked: Flags, required: Flags, log_alpha: float) -> tuple[Flags, Separators, Floats]:
    """The edges; a set that parts each other pair, unless the empty one does; and each edge's greatest log p."""
    pairs, separators, kept = np.argwhere(np.triu(linked)), dict[tuple[int, int], list[int]](), required | required.T
    weakest = np.zeros(linked.shape)
    weakest[*pairs.T] = np.fmin(tests.log_p(pairs), 0.0)
    weakest += weakest.T
    linked, done = (linked & (weakest <= log_alpha)) | kept, len(pairs)
    for size in count(1):
        # A variable's strongest neighbours are the likeliest to part it from the others, so they are tried first.
        near = [
            own[np.argsort(row[own], kind="stable")].tolist() for row, own in zip(weakest, map(np.flatnonzero, linked))
        ]
        sets = {x: combinations(own, size) for x, own in enumerate(near) if len(own) > size}
        if not sets:
            break
        before, at_once, any_told, determined = [*map(frozenset, near)], 1, False, list[tuple[int, ...]]()
        while rows := list(_next_tests(sets, at_once, linked & ~kept, before)):
            if (done := done + len(rows)) > MOST_TESTS:
                raise TooExpensive(f"PC would need over {MOST_TESTS:,} tests; lower alpha, or use hill climbing")
            log_p = tests.log_p(listed := np.array(rows))
            determined += [rows[i] for i in np.flatnonzero(log_p == np.inf)]
            log_p[log_p == np.inf] = np.nan
            for ends in (listed[:, :2], listed[:, 1::-1]):
                np.fmax.at(weakest, (ends[:, 0], ends[:, 1]), log_p)
            for i in sorted(np.flatnonzero(log_p > log_alpha).tolist(), key=log_p.__getitem__):
                x, y, *given = rows[i]
                linked[x, y], linked[y, x], separators[min(x, y), max(x, y)] = False, False, given
            at_once, any_told = min(2 * at_once, _MOST_SETS_A_ROUND), any_told or not np.isnan(log_p).all()
            report("testing", 1 - 0.5**size)
        # A function of a set is independent of everything given that set, even of its own effects. So the edge goes
        # only if the set can take its place.
        for x, y, *given in determined:
            if linked[x, y] and linked[x, given].all() and linked[y, given].all():
                linked[x, y], linked[y, x], separators[min(x, y), max(x, y)] = False, False, given
        if not any_told:
            break
    return linked, separators, weakest


def _next_tests(
    sets: Mapping[int, Iterator[tuple[int, ...]]], at_once: int, open_: Flags, before: list[frozenset[int]]
) -> Iterator[tuple[int, ...]]:
    """For each variable, its next sets that make any test. One end of an edge tries the sets that both have."""
    for x, own in sets.items():
        others = np.flatnonzero(open_[x]).tolist()
        tests = (
            [(x, y, *given) for y in others if y not in given and (y > x or not before[y].issuperset(given))]
            for given in (own if others else ())
        )
        for some in islice(filter(None, tests), at_once):
            yield from some


def _colliders(tests: Tests, graph: PartlyDirected, separators: Separators, log_alpha: float) -> list[tuple[int, ...]]:
    """Each (x, y, z) where knowing their neighbour z ties x to y again, surest first.

    That z is not in their separator would not be enough: a weak chain needs no separator either.
    """
    by_size = dict[int, list[tuple[int, ...]]]()
    for z, near in enumerate(graph.neighbours):
        for x, y in combinations(sorted(near), 2):
            if y not in graph.neighbours[x] and z not in (given := separators.get((x, y), [])):
                by_size.setdefault(len(given), []).append((x, y, z, *given))
    found = [pair for rows in by_size.values() for pair in zip(tests.log_p(np.array(rows)).tolist(), rows)]
    return [row[:3] for _, row in sorted(pair for pair in found if pair[0] <= log_alpha)]
