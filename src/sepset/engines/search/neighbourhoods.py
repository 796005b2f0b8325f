"""Large-neighbourhood search: hold some variables at their present states, and solve for the rest exactly."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepset.engines.estimate import Best
from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem.build import ProblemBuilder
from sepset.engines.exact.program.planner import Planned, sums_first
from sepset.engines.exact.tasks.maxima import best_of
from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.evidence import Evidence
from sepset.model.packed import Packed
from sepset.planning.cutset import choose_cutset
from sepset.planning.greedy import whole_order
from sepset.planning.search import Strategy
from sepset.planning.sweep import sweep_stages
from sepset.planning.tree import tree_from_order

# What to hold: the best connected; those that cost shifting is surest of; those far from a random
# variable; walls at intervals from one; or those on which two assignments agree.
HUBS, SURE, FAR, WALLS, AGREED = range(5)


class Neighbourhoods:
    """Over a model whose variables `summed`, listed in their order, are summed out and never held."""

    def __init__(self, packed: Packed, summed: Ints, margins: Floats, entries: float, rng: np.random.Generator) -> None:
        """A neighbourhood's cliques have about `entries` in all. `margins` favours each state of each variable."""
        self._graph, self._margins, self._entries, self._rng = packed.graph, margins, entries, rng
        n = len(self._graph.cards)
        self._builder, self._stages = ProblemBuilder(packed, False, n), np.full(n, len(summed))
        self._stages[summed] = np.arange(len(summed))
        self._open = (self._stages == len(summed)) & (self._graph.cards > 1)
        self._degrees = np.bincount(self._graph.variables, minlength=n)
        self._shares = [0.2] * 5  # of the variables to hold, which each kind adapts to the entries allowed

    def _ranking(self, kind: int, states: Ints, other: Ints) -> Any:
        """Ranks the variables. The higher its rank, the sooner a variable is held fixed."""
        rng, n = self._rng, len(states)
        if kind == HUBS:
            return self._degrees * np.exp(rng.normal(0, rng.choice([0.2, 0.5]), n))
        if kind == SURE:
            margins = self._margins[self._builder.first_state[:-1] + states]
            return (margins + 1e-3 * np.abs(margins).mean()) * self._degrees * np.exp(rng.normal(0, 0.7, n))
        if kind == AGREED:
            return (states == other) + 0.5 * self._ranking(HUBS, states, other).argsort().argsort() / n
        distances = sweep_stages(self._graph, int(rng.integers(n)), 1)
        if kind == FAR:
            return distances + rng.random(n)
        period = max(2, round(1 / self._shares[WALLS]))
        return ((distances + rng.integers(period)) % period == 0) + 0.5 * rng.random(n)

    def improve(self, kind: int, states: Ints, other: Ints) -> tuple[Best | None, bool]:
        """The best assignment in a random neighbourhood of this kind, and whether that was the whole model."""
        graph, ranking = self._graph, self._ranking(kind, states, other)
        ranks = ranking.argsort().argsort() / len(ranking)
        held: Flags = self._open & (ranking >= 1 if kind == WALLS else ranks > 1 - self._shares[kind])
        residual = graph._replace(cards=np.where(held, 1, graph.cards))
        order, entries = whole_order(residual, self._stages, 1e6 * self._entries, int(self._rng.integers(2**20)))
        odds = self._shares[kind] / (1 - self._shares[kind]) * (1.15 if entries > self._entries else 0.87)
        self._shares[kind] = min(max(odds / (1 + odds), 0.5 / len(held)), 1 - 0.5 / len(held))
        if entries > self._entries:
            ranks[order] += np.arange(len(order)) / max(1, len(order))  # One eliminated late is in many cliques.
            most = max(self._entries / min(len(order), 16), float(graph.cards.max()))
            choose_cutset(graph, order, np.where(self._open, ranks, -1.0), most, held)
            held &= self._open
        return self._solve(states, held, order), not held.any()

    def _solve(self, states: Ints, held: Flags, order: Ints) -> Best | None:
        free = np.flatnonzero(self._open & ~held)
        fixed = Evidence(dict(zip(np.flatnonzero(held).tolist(), states[held].tolist())), {})
        problem, strategy = sums_first(self._builder.build(fixed, free), Strategy())
        tree = tree_from_order(problem.graph, order)
        limits = Limits(int(800 * self._entries) + 2**20 + 4000 * len(problem.factors), math.inf)
        for best in best_of(Planned(problem, tree, strategy), 1, limits):
            states = states.copy()
            states[free] = best.states
            return best._replace(states=states)
        return None
