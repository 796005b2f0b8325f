"""The search for a small junction tree.

The tree that runs fastest does some extra arithmetic to write fewer entries, so its order need not
have the smallest cliques. This looks for the order that does.
"""

from __future__ import annotations

import numpy as np

from sepset.model.arrays import Ints
from sepset.model.packed import Hypergraph
from sepset.planning.anneal import MOVE_COST, TreeAnnealer, cooling
from sepset.planning.greedy import HEURISTICS, PAIR_COST, greedy_order
from sepset.planning.junction import junction_tree
from sepset.planning.search import CALL_COST, NOISES
from sepset.planning.tree import tree_from_order

_CHAINS = 3


def smallest_order(graph: Hypergraph, orders: list[Ints], budget: float) -> Ints:
    """Improves on the best of some orders."""

    def entries(order: Ints) -> float:
        return float(junction_tree(graph, order).sizes.sum())

    best, n = min(orders, key=entries), len(orders[0])
    sweeps = int(budget / 3 / _CHAINS / MOVE_COST / len(graph.start))
    if sweeps < 20 or n < 4:
        return best
    for seed in range(_CHAINS):
        chain = TreeAnnealer(graph, tree_from_order(graph, best), 0.0, seed)
        chain.run(cooling(sweeps))
        best = min(best, chain.tree().order, key=entries)

    # Then greedy passes, each free to reorder one stretch of the best order.
    rng = np.random.default_rng(0)
    least = entries(best)
    spent = budget / 3
    attempt = 0
    while spent < budget:
        length = rng.integers(2, n // 2 + 1)
        start = rng.integers(n - length + 1) if attempt % 2 else n - length
        stages = np.zeros(len(graph.cards), np.int64)
        stages[best] = np.arange(n)
        stages[best[start : start + length]] = start
        found = greedy_order(graph, stages, attempt % len(HEURISTICS), NOISES[attempt % 3], attempt, 8 * least)
        if len(found.order) == n and (size := entries(found.order)) <= least:
            best, least = found.order, size
        spent, attempt = spent + found.work * PAIR_COST + 2 * CALL_COST, attempt + 1
    return best
