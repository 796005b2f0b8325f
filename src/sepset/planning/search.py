"""The search for a cheap contraction tree, with an effort in proportion to the work that it can save.

Effort is counted in operations, never by the clock, so the same arguments always give the same tree.
The unit of every cost is one multiply-add of a dense step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Flags, Ints
from sepset.model.packed import Hypergraph
from sepset.planning.anneal import MOVE_COST, TreeAnnealer, cooling
from sepset.planning.greedy import (
    MIN_DEGREE,
    MIN_FILL,
    MIN_WEIGHT,
    PAIR_COST,
    WEIGHTED_MIN_FILL,
    Ordering,
    greedy_order,
)
from sepset.planning.sweep import sweep_stages
from sepset.planning.tree import ENTRY_COST, Tree, tree_from_order
from sepset.runtime.progress import report
from sepset.runtime.threads import each

# What one core does in a second, memory traffic included. Used for estimates alone.
COST_PER_SECOND = 5e9

CALL_COST = 50_000  # of the Python around an attempt
_SWEEP = -1
_PORTFOLIO = (WEIGHTED_MIN_FILL, _SWEEP, MIN_WEIGHT, MIN_FILL, MIN_DEGREE)
NOISES = (0.05, 0.3, 1.0)
_LONGEST = 5 * COST_PER_SECOND


class Strategy(NamedTuple):
    """How to search. A heuristic or stages of the user's rule out any other choice."""

    heuristic: int | None = None
    stages: Ints | None = None
    share: float = 0.0  # of the best tree's cost, which the search may spend
    allowance: float = 0.0  # which it may spend in any case
    widest: float = 2.0**90  # entries in all cliques, past which an order is given up
    most_work: float = math.inf  # past which it is given up too
    threads: int = 1
    summed: Flags | None = None  # For marginal MAP: the variables that must go before all others.
    longest: float = _LONGEST  # the most that it may spend
    hint: Ints | None = None  # Stages that the model's own structure suggests, which are tried too.

    @property
    def free(self) -> bool:
        return self.heuristic is None and self.stages is None

    def stages_for(self, graph: Hypergraph) -> Ints:
        stages = np.zeros(len(graph.cards), np.int64) if self.stages is None else self.stages
        return stages if self.summed is None else stages + ~self.summed * (stages.max() + 1)

    def budget(self, cost: float) -> float:
        return min(max(self.share * cost, self.allowance), self.longest)


def first_order(graph: Hypergraph, strategy: Strategy) -> Ordering:
    """A first tree, from one greedy pass, and from one more if there is a hint."""
    heuristic = _PORTFOLIO[0] if strategy.heuristic is None else strategy.heuristic
    if strategy.hint is None or not strategy.free:
        return greedy_order(graph, strategy.stages_for(graph), heuristic, 0.0, 0, strategy.widest, strategy.most_work)
    stages = strategy._replace(stages=strategy.hint).stages_for(graph)
    hinted = greedy_order(graph, stages, MIN_DEGREE, 0.0, 0, strategy.widest, strategy.most_work)
    greedy = first_order(graph, strategy._replace(hint=None, widest=min(hinted.entries, strategy.widest)))
    return min(greedy, hinted, key=lambda ordering: ordering.entries)


def best_order(graph: Hypergraph, strategy: Strategy, first: Ordering) -> Ordering:
    """The best of the heuristics, with random restarts, for a tenth of the budget."""
    best, spent = first, first.work * PAIR_COST
    for attempt in range(1, 5 * len(graph.start)):
        # Sweeping is always worth a try on a hard model, however large.
        urgent = attempt == 1 and strategy.share > 0 and best.entries > _LONGEST
        if not strategy.free or not (urgent or 2 * spent < 0.1 * strategy.budget(ENTRY_COST * best.entries)):
            break
        heuristic = _PORTFOLIO[attempt % len(_PORTFOLIO)]
        stages = strategy.stages_for(graph)
        if heuristic == _SWEEP:
            sweep = strategy._replace(stages=sweep_stages(graph, 7919 * (attempt - 1), 2))
            heuristic, stages = MIN_DEGREE, sweep.stages_for(graph)
        noise = 0.0 if attempt < len(_PORTFOLIO) else NOISES[attempt % 3]
        found = greedy_order(
            graph, stages, heuristic, noise, attempt, min(best.entries, strategy.widest), strategy.most_work
        )
        best = min(best, found, key=lambda ordering: ordering.entries)
        spent += found.work * PAIR_COST + CALL_COST
    return best


def improve(graph: Hypergraph, tree: Tree, strategy: Strategy, *, gently: bool = False) -> Tree:
    """Anneals in ever longer rounds, each from the best tree so far, while the budget lasts."""
    sweep_cost, spent, sweeps = MOVE_COST * tree.n_leaves, 0.0, 12
    while strategy.free and strategy.summed is None and tree.n_leaves > 2 and sweeps < 500 * tree.n_leaves:
        left = strategy.budget(tree.cost) - spent
        affordable = int((left - 4 * CALL_COST) / sweep_cost)
        if affordable < sweeps / 2:
            break
        # A round that would leave too little for the next one takes it all.
        sweeps = affordable if affordable < 3 * sweeps else sweeps
        betas = cooling(sweeps, gently)
        long = sweeps * sweep_cost > 200 * CALL_COST
        chains = [TreeAnnealer(graph, tree, ENTRY_COST, 2 * sweeps + chain) for chain in range(1 + long)]
        for part in np.array_split(betas, math.ceil(sweeps * sweep_cost / (0.2 * COST_PER_SECOND))):
            each(lambda chain, part=part: chain.run(part), chains, strategy.threads)  # type: ignore[misc]
            spent += len(part) * sweep_cost
            report("planning", spent / strategy.budget(tree.cost))
        before = tree.cost
        tree = min([tree, *(chain.tree() for chain in chains)], key=lambda found: found.cost)
        if spent > strategy.longest / 5 and tree.cost > 0.9 * before:
            break
        spent, sweeps = spent + 4 * CALL_COST, sweeps * 4
    return tree


def search(graph: Hypergraph, strategy: Strategy, first: Ordering | None = None) -> Tree | None:
    """The cheapest tree found, or None if every order was too wide to finish."""
    best = best_order(graph, strategy, first or first_order(graph, strategy))
    if best.entries > strategy.widest:
        return None
    return improve(graph, tree_from_order(graph, best.order), strategy)
