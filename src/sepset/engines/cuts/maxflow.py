"""Maximum flow by the method of Boykov and Kolmogorov (2004).

Two search trees grow, one from each terminal. When they touch, flow is pushed along the path, and the
nodes that this cuts off look for new parents, so that the trees are never built again.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import inlined, lean_kernel, signed, unsigned
from sepset.runtime.threads import each

SOURCE, FREE, SINK = 1, 0, -1
# In place of the arc to a parent.
_TERMINAL, _ORPHAN = 2**32 - 1, 2**32 - 2
_FAR = 2**31 - 1
_WORTH_SPLITTING = 20_000

Indices = NDArray[np.uint32]


class FlowNetwork(NamedTuple):
    """Arcs come in pairs: arc a runs from `tail[a]` to `tail[a ^ 1]`. Node v's are `arcs[start[v]:start[v + 1]]`."""

    start: Indices
    arcs: Indices
    tail: Indices
    capacity: Floats  # what is left of each arc's
    excess: Floats  # of each node: from the source if positive, and to the sink if negative


class _Forest(NamedTuple):
    side: NDArray[np.int8]
    parent: Indices  # the arc to it
    checked: NDArray[np.int32]  # when the node was last known to reach its terminal
    depth: NDArray[np.int32]  # its distance then
    queued: NDArray[np.bool_]


class _Queue(NamedTuple):
    ring: Indices  # of a length that is a power of two
    ends: Ints  # how many nodes have been taken, and how many put


def minimum_cut(network: FlowNetwork, threads: int) -> NDArray[np.bool_] | None:
    """Which nodes are on the sink's side, as few as can be; None if every cut is infinite. Uses up the network."""
    n = len(network.excess)
    forest = _Forest(*(np.zeros(n, kind) for kind in ("i1", "u4", "i4", "i4", "?")))
    # Each half is solved by itself first, and then only the nodes on the seam have anything new to try.
    parts = [(0, n // 2), (n // 2, n)] if n > _WORTH_SPLITTING else [(0, n)]
    times: list[int] = []

    def push(part: tuple[int, int], seam: int = 0) -> None:
        size = 1 << (part[1] - part[0]).bit_length()
        active, orphans = (_Queue(np.empty(size, np.uint32), np.zeros(16, np.int64)) for _ in range(2))
        times.append(_flow(network, forest, active, orphans, *part, seam, max(times) if seam else 0))

    each(push, parts, threads)
    if len(parts) > 1 and min(times) >= 0:
        push((0, n), n // 2)
    return None if min(times) < 0 else forest.side == SINK


@inlined
def _back(arc: int) -> int:
    return unsigned(arc) ^ unsigned(1)


@inlined
def _put(queue: _Queue, node: int) -> None:
    queue.ring[unsigned(queue.ends[1] & len(queue.ring) - 1)] = node
    queue.ends[1] += 1


@inlined
def _front(queue: _Queue) -> int:
    node: int = queue.ring[unsigned(queue.ends[0] & len(queue.ring) - 1)]
    return node


@inlined
def _activate(forest: _Forest, active: _Queue, node: int) -> None:
    if not forest.queued[node]:
        forest.queued[node] = True
        _put(active, node)


@lean_kernel
def _flow(
    network: FlowNetwork, forest: _Forest, active: _Queue, orphans: _Queue, first: int, last: int, seam: int, time: int
) -> int:
    """Pushes all the flow there is among the nodes from `first` up to `last`. Returns the time, or -1 if infinite.

    With a `seam`, it carries on from the trees of the nodes on either side of it.
    """
    tail, side = network.tail, forest.side
    if not seam:
        _plant(network, forest, first, last)
    for arc in range(0, len(tail), 2):
        u, v = tail[unsigned(arc)], tail[unsigned(arc + 1)]
        if ((u < seam) != (v < seam) if seam else first <= min(u, v) and max(u, v) < last) and side[u] != side[v]:
            _activate(forest, active, u)
            _activate(forest, active, v)
    while active.ends[0] < active.ends[1]:
        bridge = _grow(network, forest, active, _front(active), first, last)
        if bridge < 0:
            forest.queued[_front(active)] = False
            active.ends[0] += 1
            continue
        time += 1
        if not _augment(network, forest, orphans, unsigned(bridge)):
            return -1
        while orphans.ends[0] < orphans.ends[1]:
            orphan = _front(orphans)
            orphans.ends[0] += 1
            _adopt(network, forest, active, orphans, orphan, first, last, time)
    return time


@inlined
def _plant(network: FlowNetwork, forest: _Forest, first: int, last: int) -> None:
    """Pushes the flow that goes straight to a neighbour, which needs no tree, and roots every node with excess."""
    _, _, tail, capacity, excess = network
    for edge in range(len(tail) // 2):
        there, back = unsigned(2 * edge), unsigned(2 * edge + 1)
        u, v = tail[there], tail[back]
        if first <= min(u, v) and max(u, v) < last:
            # With no branch on the signs, which noise makes unpredictable.
            flow = max(min(min(excess[u], -excess[v]), capacity[there]), 0.0)
            flow -= max(min(min(excess[v], -excess[u]), capacity[back]), 0.0)
            if abs(flow) < math.inf:
                excess[u], excess[v] = excess[u] - flow, excess[v] + flow
                capacity[there], capacity[back] = capacity[there] - flow, capacity[back] + flow
    for v in range(first, last):
        forest.side[v] = SOURCE if excess[v] > 0 else SINK if excess[v] < 0 else FREE
        forest.parent[v], forest.depth[v] = _TERMINAL, 1


@inlined
def _grow(network: FlowNetwork, forest: _Forest, active: _Queue, v: int, first: int, last: int) -> int:
    """Takes v's free neighbours into its tree. Returns an arc from the source's tree to the sink's, or -1."""
    start, arcs, tail, capacity, _ = network
    side, parent, checked, depth, _ = forest
    own = side[v]
    for i in range(start[v], start[v + 1] if own else start[v]):
        arc = arcs[i]
        u = tail[_back(arc)]
        forward = arc if own == SOURCE else _back(arc)
        if not (first <= u < last and capacity[forward] > 0):
            continue
        if side[u] == -own:
            return signed(forward)
        if side[u] == FREE:
            _activate(forest, active, u)
        if side[u] == FREE or (checked[u] <= checked[v] and depth[u] > depth[v]):
            side[u] = own
            parent[u] = _back(arc)
            checked[u] = checked[v]
            depth[u] = depth[v] + 1
    return -1


@inlined
def _augment(network: FlowNetwork, forest: _Forest, orphans: _Queue, bridge: int) -> bool:
    """Fills the path through the bridge, and orphans the nodes below each arc that is full. False if it is infinite."""
    _, _, tail, capacity, excess = network
    parent, flow = forest.parent, capacity[bridge]
    for end in (SOURCE, SINK):
        u = tail[bridge] if end == SOURCE else tail[_back(bridge)]
        while parent[u] != _TERMINAL:
            forward = _back(parent[u]) if end == SOURCE else parent[u]
            flow, u = min(flow, capacity[forward]), tail[_back(parent[u])]
        flow = min(flow, end * excess[u])
    if flow == math.inf:
        return False
    capacity[bridge] -= flow
    capacity[_back(bridge)] += flow
    for end in (SOURCE, SINK):
        u = tail[bridge] if end == SOURCE else tail[_back(bridge)]
        while parent[u] != _TERMINAL:
            up = parent[u]
            forward = _back(up) if end == SOURCE else up
            capacity[forward] -= flow
            capacity[_back(forward)] += flow
            if capacity[forward] == 0:
                parent[u] = _ORPHAN
                _put(orphans, u)
            u = tail[_back(up)]
        excess[u] -= end * flow
        if excess[u] == 0:
            parent[u] = _ORPHAN
            _put(orphans, u)
    return True


@inlined
def _adopt(
    network: FlowNetwork, forest: _Forest, active: _Queue, orphans: _Queue, v: int, first: int, last: int, time: int
) -> None:
    """Gives an orphan the parent nearest its terminal; or else frees it, which orphans its children."""
    start, arcs, tail, capacity, _ = network
    side, parent, checked, depth, _ = forest
    own, nearest, best = side[v], _FAR, unsigned(0)
    for i in range(start[v], start[v + 1]):
        arc = arcs[i]
        u = tail[_back(arc)]
        inward = _back(arc) if own == SOURCE else arc
        if first <= u < last and side[u] == own and capacity[inward] > 0:
            distance = _distance(tail, forest, u, time)
            if distance < nearest:
                nearest, best = distance, unsigned(arc)
    if nearest < _FAR:
        parent[v], checked[v], depth[v] = best, time, nearest + 1
        return
    side[v] = FREE
    for i in range(start[v], start[v + 1]):
        arc = arcs[i]
        u = tail[_back(arc)]
        if first <= u < last and side[u] == own:
            inward = _back(arc) if own == SOURCE else arc
            if capacity[inward] > 0:
                _activate(forest, active, u)
            if parent[u] == _back(arc):
                parent[u] = _ORPHAN
                _put(orphans, u)


@inlined
def _distance(tail: Indices, forest: _Forest, node: int, time: int) -> int:
    """From the node to its terminal, noted along the way; _FAR if its branch hangs from an orphan."""
    _, parent, checked, depth, _ = forest
    distance, u = 0, node
    while checked[u] != time:
        if parent[u] == _ORPHAN:
            return _FAR
        if parent[u] == _TERMINAL:
            checked[u], depth[u] = time, 1
        else:
            distance, u = distance + 1, tail[_back(parent[u])]
    distance += depth[u]
    left, u = distance, node
    while checked[u] != time:
        checked[u], depth[u], left = time, left, left - 1
        u = tail[_back(parent[u])]
    return int(distance)
