"""Depth-first branch and bound over a pseudo-tree, guided by mini-buckets (Marinescu and Dechter, 2009).

An assignment's score is the mini-buckets' bound less a loss at each variable: how far its state falls short of the best
in each of its mini-buckets. No loss is negative, and each depends on the variable's ancestors alone. So the search
looks for the least total loss, solves sibling subtrees apart, and remembers each subtree's loss under its context.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.engines.sampling.conditionals import Buckets, add_slice, mini_buckets
from sepset.engines.search.clock import OutOfTime
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Hypergraph
from sepset.planning.junction import eliminate
from sepset.runtime.jit import inlined, lean_kernel, unsigned
from sepset.runtime.random import uniform

_NODES_AT_ONCE = 20_000
_SLOT_BYTES = 32

# The columns of a node's row: those that are fixed, and then those of the search.
_VARIABLE, _PARENT, _FIRST_CHILD, _SIBLING, _FIRST_BUCKET, _END_BUCKET, _FIRST_KEY, _FIRST_STATE = range(8)
_NEXT_CHILD, _CHOICE, _KEY = range(8, 11)
# Of its losses: that which it must be under, the least so far, and that of the state in hand.
_BUDGET, _LEAST, _PARTIAL = range(3)
# Of a slot in the cache. The state is -1 if the loss is only a lower bound.
_OWNER, _STATE = range(2)
_NONE = -1


class _Tree(NamedTuple):
    """A node for each step of the elimination order, and last a root with one state."""

    buckets: Buckets
    cliques: Hypergraph  # Each node's variable, and then its context.
    nodes: Ints
    totals: Floats
    losses: Floats  # of each node's states; infinite once tried
    states: NDArray[np.int32]
    slots: Ints
    remembered: Floats
    scores: Floats  # scratch


class BranchAndBound:
    def __init__(self, relaxed: MiniBuckets, memory: float) -> None:
        graph, order, n = relaxed.reduced.logs.graph, relaxed.order, len(relaxed.order)
        self._top, at, values = relaxed.maxima()
        start, variables, above, sizes = eliminate(graph, order)
        cards = np.append(graph.cards[order], 1)
        nodes = np.full((n + 1, _KEY + 1), _NONE)
        nodes[:, _VARIABLE] = np.append(order, len(graph.cards))
        nodes[:n, _PARENT] = np.where(above < 0, n, above)
        for node, parent in reversed(list(enumerate(nodes[:n, _PARENT].tolist()))):
            nodes[node, _SIBLING], nodes[parent, _FIRST_CHILD] = nodes[parent, _FIRST_CHILD], node
        copies = np.append(np.bincount(relaxed.split.originals, minlength=len(graph.cards))[order], 0)
        nodes[:, _END_BUCKET] = copies.cumsum()
        nodes[:, _FIRST_BUCKET] = copies.cumsum() - copies
        nodes[:, _FIRST_STATE] = cards.cumsum() - cards
        # A key is a context's number, and never a hash, so the cache cannot mistake one for another.
        keyed = np.flatnonzero(sizes < min(2.0**52, 2.0**62 / (n + 1)))
        nodes[keyed, _FIRST_KEY] = starts(sizes[keyed].astype(np.int64))[:-1]
        n_slots = int(min(memory / _SLOT_BYTES, sizes.sum())) + 1
        self._tree = _Tree(
            mini_buckets(relaxed, at, values),
            Hypergraph(np.append(graph.cards, 1), start, variables),
            nodes,
            np.zeros((n + 1, 3)),
            np.zeros(cards.sum()),
            np.zeros(len(graph.cards) + 1, np.int32),
            np.zeros((n_slots, 2), np.int64),
            np.zeros(n_slots),
            np.zeros(cards.max()),
        )

    def best_above(self, floor: float, going: Callable[[], bool]) -> Ints | None:
        """The best assignment, if it scores over the floor. Raises `OutOfTime` once `going` is false."""
        tree, root, gap = self._tree, len(self._tree.nodes) - 1, self._top - floor
        if not gap > 0 or (loss := self._solve(root, gap, going)) >= gap:
            return None
        subtrees = np.full(root + 1, loss)
        # The cache holds losses and not assignments, so each variable is asked in turn. Most know at once.
        for node in range(root - 1, -1, -1):
            above = tree.nodes[node, _PARENT]
            subtrees[node] = self._solve(node, subtrees[above] + 1e-6 * (1 + loss), going)
            tree.states[tree.nodes[node, _VARIABLE]] = tree.nodes[node, _CHOICE]
        return tree.states[:-1].astype(np.int64)

    def _solve(self, top: int, budget: float, going: Callable[[], bool]) -> float:
        self._tree.totals[top, _BUDGET], node = budget, top
        while (node := _descend(self._tree, top, node, _NODES_AT_ONCE)) != _NONE:
            if not going():
                raise OutOfTime
        return float(self._tree.totals[top, _LEAST])


@inlined
def _slot_of(tree: _Tree, node: int) -> int:
    return int(uniform(tree.nodes[node, _KEY]) * len(tree.remembered))


@inlined
def _recall(tree: _Tree, node: int) -> bool:
    """Whether the cache settles this node under its present context and budget."""
    row, cliques, number = tree.nodes[node], tree.cliques, 0
    if row[_FIRST_KEY] == _NONE:
        return False
    for i in range(cliques.start[node] + 1, cliques.start[node + 1]):
        u = unsigned(cliques.variables[unsigned(i)])
        number = number * cliques.cards[u] + tree.states[u]
    row[_KEY] = 1 + row[_FIRST_KEY] + number
    slot = _slot_of(tree, node)
    tree.totals[node, _LEAST], row[_CHOICE] = tree.remembered[slot], tree.slots[slot, _STATE]
    if tree.slots[slot, _OWNER] != row[_KEY]:
        return False
    return bool(row[_CHOICE] != _NONE or tree.remembered[slot] >= tree.totals[node, _BUDGET])


@inlined
def _remember(tree: _Tree, node: int) -> None:
    row, totals = tree.nodes[node], tree.totals[node]
    if row[_FIRST_KEY] != _NONE:
        slot = _slot_of(tree, node)
        tree.slots[slot, _OWNER], tree.remembered[slot] = row[_KEY], totals[_LEAST]
        tree.slots[slot, _STATE] = row[_CHOICE] if totals[_LEAST] < totals[_BUDGET] else _NONE


@inlined
def _expand(tree: _Tree, node: int) -> None:
    """Finds the loss of each of the node's states."""
    row, buckets = tree.nodes[node], tree.buckets
    v, first = row[_VARIABLE], row[_FIRST_STATE]
    scores = tree.scores[: tree.cliques.cards[v]]
    for s in range(len(scores)):
        tree.losses[first + s] = 0
    for bucket in range(row[_FIRST_BUCKET], row[_END_BUCKET]):
        for s in range(len(scores)):
            scores[s] = 0
        for i in range(buckets.start[bucket], buckets.start[bucket + 1]):
            add_slice(buckets.tables, buckets.members[unsigned(i)], v, tree.states, scores)
        peak = -math.inf
        for s in range(len(scores)):
            peak = max(peak, scores[s])
        for s in range(len(scores)):
            tree.losses[first + s] += peak - scores[s] if peak > -math.inf else math.inf
    tree.totals[node, _LEAST] = tree.totals[node, _PARTIAL] = math.inf
    row[_NEXT_CHILD] = _NONE


@inlined
def _cutoff(tree: _Tree, node: int) -> float:
    return float(min(tree.totals[node, _BUDGET], tree.totals[node, _LEAST]))


@inlined
def _advance(tree: _Tree, node: int) -> bool:
    """Whether there is a child to solve, under the state in hand or the next best. If not, the node is settled."""
    row, totals = tree.nodes[node], tree.totals[node]
    v, first = row[_VARIABLE], row[_FIRST_STATE]
    while row[_NEXT_CHILD] == _NONE or totals[_PARTIAL] >= _cutoff(tree, node):
        if totals[_PARTIAL] < totals[_LEAST]:
            totals[_LEAST], row[_CHOICE] = totals[_PARTIAL], tree.states[v]
        state = 0
        for s in range(1, tree.cliques.cards[v]):
            state = s if tree.losses[first + s] < tree.losses[first + state] else state
        totals[_PARTIAL], tree.losses[first + state] = tree.losses[first + state], math.inf
        if totals[_PARTIAL] >= _cutoff(tree, node):
            totals[_LEAST] = min(totals[_LEAST], totals[_PARTIAL])
            return False
        tree.states[v], row[_NEXT_CHILD] = state, row[_FIRST_CHILD]
    return True


@inlined
def _hand_up(tree: _Tree, node: int) -> int:
    """Adds a settled node's loss to its parent's, and returns the parent."""
    parent: int = tree.nodes[node, _PARENT]
    partial = tree.totals[parent, _PARTIAL] + tree.totals[node, _LEAST]
    if tree.totals[node, _LEAST] >= tree.totals[node, _BUDGET]:  # Rounding must not turn a bound into a solution.
        partial = max(partial, _cutoff(tree, parent))
    tree.totals[parent, _PARTIAL] = partial
    return parent


@lean_kernel
def _descend(tree: _Tree, top: int, node: int, most_nodes: int) -> int:
    """Goes on with the search under `top`, by entering `node`. Returns the next to enter, if any.

    A settled node's least loss is exact if it is under the budget, and otherwise a lower bound.
    """
    for _ in range(most_nodes):
        recalled = _recall(tree, node)
        if not recalled:
            _expand(tree, node)
        while recalled or not _advance(tree, node):
            if not recalled:
                _remember(tree, node)
            if node == top:
                return _NONE
            node, recalled = _hand_up(tree, node), False
        child = tree.nodes[node, _NEXT_CHILD]
        tree.nodes[node, _NEXT_CHILD] = tree.nodes[child, _SIBLING]
        tree.totals[child, _BUDGET] = _cutoff(tree, node) - tree.totals[node, _PARTIAL]
        node = child
    return node
