"""Placing a graph in layers (Sugiyama, Tagawa and Toda, 1981): rank, order to cut crossings, then straighten."""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import Sequence
from itertools import groupby, pairwise

import networkx as nx
import numpy as np

from sepset.model.arrays import Floats, Ints, starts

type Edge = tuple[int, int]

_GAP, _EDGE_GAP, _TRACK = 22.0, 12.0, 9.0
_MOST_SCALE = 3.0
_SCREEN = np.array([1600.0, 1000.0])


def ranks_along_arcs(n: int, arcs: Sequence[Edge]) -> list[int]:
    """Each arc points down. A node then moves towards whichever end has more of its arcs."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(n))
    graph.add_edges_from(arcs)
    ranks, order = [0] * n, list(nx.topological_sort(graph))
    for v in order:
        ranks[v] = max((ranks[parent] + 1 for parent in graph.pred[v]), default=0)
    for v in reversed(order):
        if graph.out_degree(v) >= max(graph.in_degree(v), 1):
            ranks[v] = min(ranks[child] for child in graph[v]) - 1
    return ranks


def ranks_by_distance(n: int, edges: Sequence[Edge], from_centre: bool) -> list[int]:
    graph, ranks = nx.empty_graph(n), [0] * n
    graph.add_edges_from(edges)
    for part in nx.connected_components(graph):
        # Two searches find the ends of a long path: in a tree, the longest.
        far = list(nx.single_source_shortest_path_length(graph, min(part)))[-1]
        path = nx.shortest_path(graph, far, list(nx.single_source_shortest_path_length(graph, far))[-1])
        root = path[len(path) // 2] if from_centre else min(path[0], path[-1])
        for v, distance in nx.single_source_shortest_path_length(graph, root).items():
            ranks[v] = distance
    return ranks


def _crossings(layers: list[list[int]], below: list[list[int]], place: list[int]) -> int:
    total = 0
    for layer in layers:
        ends: list[int] = []  # of the edges so far, sorted
        for end in (end for v in layer for end in sorted(place[u] for u in below[v])):
            total += len(ends) - bisect(ends, end)
            insort(ends, end)
    return total


def _ordered(layers: list[list[int]], above: list[list[int]], below: list[list[int]]) -> list[list[int]]:
    """The fewest crossings that sweeps of the barycentre rule reach, from a few starts."""
    rng = np.random.default_rng(0)
    place = [0] * len(above)
    best = layers
    least = np.inf
    for attempt in range(max(1, min(40, 3000 // len(above)))):
        layers = [rng.permutation(layer).tolist() if attempt else list(layer) for layer in layers]
        for sweep in range(9):
            for layer in layers if sweep % 2 == 0 else layers[::-1]:
                near = below if sweep % 2 == 1 else above
                if sweep:
                    layer.sort(key=lambda v: sum(place[u] for u in near[v]) / len(near[v]) if near[v] else place[v])
                for position, v in enumerate(layer):
                    place[v] = position
            if (count := _crossings(layers, below, place)) < least:
                best, least = [list(layer) for layer in layers], count
            if not least:
                return best
    return best


def scale_for(centres: Floats, sizes: Floats) -> float:
    """By how much saved positions must grow, to make room for nodes that are larger than they were."""
    with np.errstate(divide="ignore"):
        across, down = ((np.add.outer(s, s) + _GAP) / 2 / np.abs(x[:, None] - x) for x, s in zip(centres.T, sizes.T))
    scales = np.minimum(across, down)
    np.fill_diagonal(scales, 0)
    # One close pair should not blow up the whole picture, so the closest few are pushed apart instead.
    return float(np.quantile(scales.max(axis=1).clip(1, _MOST_SCALE), 0.85))


def spread_out(centres: Floats, sizes: Floats, scale: float | None = None) -> Floats:
    """Saved positions, with room for every node. Neighbours stay on their sides."""
    spread: Floats = centres * (scale or scale_for(centres, sizes))
    order = np.argsort(spread[:, 1], kind="stable")
    (x, y), (across, down) = spread[order].T.copy(), (sizes[order].T + _GAP / 2) / 2
    for v in range(len(order)):
        column = np.abs(x[:v] - x[v]) < across[:v] + (across[v] - 1e-6)
        y[v] = ((y[:v] + down[:v])[column] + down[v]).max(initial=y[v])
    spread[order, 1] = y
    return spread


def fits_better_sideways(sizes: Floats, ranks: list[int], spacing: float) -> bool:
    """Names are wider than tall, so long layers make better columns than rows, and their edges slope less."""
    layers = np.unique(ranks, return_inverse=True)[1]
    breadths = np.array([np.bincount(layers, own + _GAP).max() for own in sizes.T])
    deepest = np.zeros((layers.max() + 1, 2))
    np.maximum.at(deepest, layers, sizes + 2 * spacing)
    width, height = deepest.sum(axis=0)
    upright, sideways = ([breadths[0], height] / _SCREEN).max(), ([width, breadths[1]] / _SCREEN).max()
    return bool(breadths[0] > _SCREEN[0] and sideways < 1.25 * upright)


def isotonic(values: Floats, weights: Ints) -> Floats:
    """The nearest values that never fall, by pooling neighbours. Importing SciPy's would be half of `sepset draw`."""
    pools: list[tuple[float, int, int]] = []  # each one's mean, weight and size
    for mean, weight in zip(values.tolist(), weights.tolist()):
        size = 1
        while pools and pools[-1][0] > mean:
            before, more, count = pools.pop()
            mean, weight, size = (before * more + mean * weight) / (more + weight), weight + more, size + count
        pools.append((mean, weight, size))
    return np.repeat([pool[0] for pool in pools], [pool[2] for pool in pools])


def _gap_for(spans: Floats, spacing: float) -> float:
    """The depth between two layers: more for an edge that goes far sideways, and for many that do so abreast."""
    low, high = np.sort(spans, axis=1).T
    abreast = np.arange(len(low)) - np.sort(high).searchsorted(np.sort(low))
    needed = max(spacing + 0.1 * (high - low).max(initial=0), _TRACK * abreast.max(initial=0))
    return float(min(needed, 9 * spacing))


def lay_out(sizes: Floats, ranks: list[int], edges: Sequence[Edge], spacing: float) -> tuple[Floats, list[Floats]]:
    """From each node's (breadth, depth): its centre; and for each edge, the points that it passes.

    An edge runs straight through each layer that it crosses, so that it meets no node. One inside a layer gets none.
    """
    ranks, breadths, chains = list(ranks), sizes[:, 0].tolist(), []
    for edge in edges:
        top, bottom = sorted(edge, key=ranks.__getitem__)
        between = range(ranks[top] + 1, ranks[bottom])
        chains.append([top, *range(len(ranks), len(ranks) + len(between)), bottom] * (ranks[top] < ranks[bottom]))
        ranks += between
        breadths += [0.0] * len(between)
    for v in {v for edge, chain in zip(edges, chains) if not chain for v in edge}:
        breadths[v] += _GAP  # so that an edge to its neighbour is long enough to see
    above, below = ([list[int]() for _ in ranks] for _ in range(2))
    for a, b in (pair for chain in chains for pair in pairwise(chain)):
        below[a].append(b)
        above[b].append(a)
    layers = [
        list(members) for _, members in groupby(sorted(range(len(ranks)), key=ranks.__getitem__), ranks.__getitem__)
    ]
    layers = _ordered(layers, above, below)
    x = np.zeros(len(ranks))
    real = np.arange(len(ranks)) < len(sizes)
    room = np.where(real, np.add(breadths, _GAP), _EDGE_GAP)

    # A long edge's bends all follow each other, so that it runs straight.
    near_to = [above[v] + below[v] or [v] for v in range(len(ranks))]
    for chain in chains:
        for v in chain[1:-1]:
            near_to[v] = chain if len(chain) < 12 else [chain[0], *chain[1 : -1 : len(chain) // 6], chain[-1]]
    # For each layer: its nodes, where they would be if packed tight, and their neighbours end to end.
    rows = []
    for layer in layers:
        counts = np.array([len(near_to[v]) for v in layer])
        near = np.array([u for v in layer for u in near_to[v]])
        rows.append((np.array(layer), np.cumsum(room[layer]) - room[layer] / 2, near, starts(counts)[:-1], counts))
    for sweep in range(41):
        for nodes, packed, near, at, counts in rows if sweep % 2 == 0 else rows[::-1]:
            # As near its neighbours' mean as the order and the gaps allow.
            shifts = np.add.reduceat(x[near], at) / counts - packed
            fits = (shifts[:-1] <= shifts[1:]).all()
            x[nodes] = packed + (shifts if fits else isotonic(shifts, counts))

    y, half, level = np.zeros(len(ranks)), np.zeros(len(ranks)), 0.0
    for layer in layers:
        depth = max((sizes[v, 1] for v in layer if real[v]), default=0.0)
        y[layer], half[layer] = level + depth / 2, depth / 2
        level += depth + _gap_for(x[[(v, u) for v in layer for u in below[v]]].reshape(-1, 2), spacing)
    routes = []
    for (first, _), chain in zip(edges, chains):
        points = [(x[v], y[v] + side * half[v]) for v in chain for side in (-1, 1)][1:-1]
        routes.append(np.array(points[:: 1 if chain and chain[0] == first else -1]).reshape(-1, 2))
    return np.stack((x, y), axis=1)[: len(sizes)], routes
