"""Label propagation: each message is one label, and a node takes the label with the most weight."""

from __future__ import annotations

from typing import NamedTuple

from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import helper, kernel


class Adjacency(NamedTuple):
    """Node v's neighbours, and the weights of its edges to them, are those from `start[v]` up to `start[v + 1]`."""

    start: Ints
    neighbours: Ints
    weights: Floats


@helper
def _vote(graph: Adjacency, labels: Ints, depth: Ints, v: int, below: int, votes: Floats) -> int:
    """The heaviest label among the neighbours less deep than `below`. A tie keeps v's own, or takes the first."""
    start, neighbours, weights = graph
    for i in range(start[v], start[v + 1]):
        if depth[neighbours[i]] < below:
            votes[labels[neighbours[i]]] += weights[i]
    best = labels[v]
    for i in range(start[v], start[v + 1]):
        if depth[neighbours[i]] < below:
            label = labels[neighbours[i]]
            ahead = best < 0 or votes[label] > votes[best] * (1 + 1e-12)
            if ahead or (best != labels[v] and label < best and votes[label] >= votes[best]):
                best = label
    for i in range(start[v], start[v + 1]):
        if depth[neighbours[i]] < below:
            votes[labels[neighbours[i]]] = 0
    return int(best)


@kernel
def spread_labels(graph: Adjacency, labels: Ints, n_labels: int) -> None:
    """Fills in the labels that are -1, as far as the given ones reach.

    They spread a layer at a time, and then nodes vote again until none changes. Each change adds weight
    to the edges that agree, so that ends.
    """
    n, start, neighbours = len(labels), graph.start, graph.neighbours
    depth = integers(n, n)
    queue = integers(n, 0)
    votes = floats(n_labels, 0.0)
    count = 0
    for v in range(n):
        if labels[v] >= 0:
            depth[v], queue[count], count = 0, v, count + 1
    head = 0
    while head < count:
        v, head = queue[head], head + 1
        if depth[v]:
            labels[v] = _vote(graph, labels, depth, v, depth[v], votes)
        for u in neighbours[start[v] : start[v + 1]]:
            if depth[u] == n:
                depth[u], queue[count], count = depth[v] + 1, u, count + 1
    # The queue is now a ring of the nodes to look at again.
    waiting, head = integers(n, 1), 0
    while count:
        v, head, count = queue[head], (head + 1) % n, count - 1
        waiting[v] = 0
        label = _vote(graph, labels, depth, v, n, votes) if depth[v] else labels[v]
        if label != labels[v]:
            labels[v] = label
            for u in neighbours[start[v] : start[v + 1]]:
                if not waiting[u]:
                    waiting[u], queue[(head + count) % n], count = 1, u, count + 1
