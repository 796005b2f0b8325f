"""What the exact engine keeps for one model between questions.

A plan for one question is cheap to make, and a general plan for any evidence is cheap to run. The cache adds up the
work that questions have cost, and spends a like amount on a general plan, and later on a better one.
"""

from __future__ import annotations

import math
import threading
from typing import Any

from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Options
from sepset.engines.exact.problem.build import ProblemBuilder
from sepset.engines.exact.problem.simplify import simplify
from sepset.engines.exact.program.planner import SLOW, Planner, overhead, strategy_for
from sepset.engines.exact.program.program import Program
from sepset.model.evidence import NO_EVIDENCE
from sepset.planning.search import COST_PER_SECOND, first_order, search
from sepset.runtime.recent import Recent

MOST_KEPT_BYTES = 10**9  # in a workspace that stays with the model


class PlanCache:
    def __init__(self, builder: ProblemBuilder) -> None:
        self.builder, self.planner = builder, Planner(builder)
        self.for_rows = Recent[Any](4)  # plans for tables of cases
        self.for_maxima = Recent[Executor | None](2)
        self.general: Executor | None = None  # Its indicator v is on variable v, for every variable.
        self._forward_cost = self._full_cost = math.inf  # of the general plan: its forward pass, and both passes
        self._overhead = overhead(len(builder.table_sizes) + len(builder.cards), float(builder.table_sizes.sum()))
        self._thorough = False
        self._spent, self._next_upgrade = 0.0, 1.5 * self._overhead
        self._one_off_costs: dict[str, float] = {}  # a running mean for "all" marginals, and for "some"
        self._lock = threading.Lock()

    def general_for(self, asked: list[int] | None, options: Options) -> Executor | None:
        """The general plan, if it is the cheaper way to these marginals."""
        if self._spent > self._next_upgrade or (options.effort == "thorough" and not self._thorough):
            self._upgrade(options)
        general, limits = self.general, options.limits
        if general and options.strategy.free and general.peak_bytes <= limits.memory:
            cost = self._full_cost if asked is None or len(asked) > 1 else self._forward_cost
            # Until a one-off's cost is known, only one for every variable is assumed to be as dear.
            costs = self._one_off_costs
            one_off = costs.get("all", SLOW) if asked is None else costs.get("some", self._overhead)
            if cost <= one_off and cost <= limits.seconds * COST_PER_SECOND:
                self._spent += cost
                return general
        return None

    def record_one_off(self, asked: list[int] | None, cost: float) -> None:
        self._spent += cost
        kind = "all" if asked is None else "some"
        self._one_off_costs[kind] = (3 * self._one_off_costs.get(kind, cost) + cost) / 4

    def all_are_cheap(self, n_asked: int) -> bool:
        """Whether every marginal costs no more than this many single ones."""
        single = min(self._forward_cost, self._one_off_costs.get("some", math.inf))
        return self.general is not None and self._full_cost <= 2 * n_asked * single

    def _upgrade(self, options: Options) -> None:
        """Prepares a general plan, or a better one, if one fits."""
        if options.effort == "quick" or not options.strategy.free or not self._lock.acquire(blocking=False):
            return
        try:
            self._next_upgrade = 8 * max(self._spent, self._overhead)
            self._thorough |= options.effort == "thorough"
            memory = min(options.limits.memory, MOST_KEPT_BYTES)
            found = self._plan_general(options, memory) if 16 * self.builder.table_sizes.sum() <= memory else None
            if found and found.layout.cost < self._full_cost and found.peak_bytes <= memory:
                self._forward_cost, self._full_cost, self.general = found.layout.forward_cost, found.layout.cost, found
        finally:
            self._lock.release()

    def _plan_general(self, options: Options, memory: int) -> Executor | None:
        builder = self.builder
        if (problem := simplify(builder.build(NO_EVIDENCE, builder.everything))) is None:
            return None
        first = first_order(problem.graph, options.strategy)
        most = strategy_for(options._replace(effort="thorough"), 3, first.entries).allowance
        allowance = most if options.effort == "thorough" else min(self._spent / 2, most)
        if allowance == most:
            self._thorough, self._next_upgrade = True, math.inf
        tree = search(problem.graph, options.strategy._replace(allowance=allowance), first)
        if tree is None or 8 * tree.sizes.sum() > memory or tree.cost > 20 * SLOW:
            return None
        program = Program.summing(tree, builder.first_state[:-1], builder.size, keep=True)
        return Executor.for_reuse(program, problem, memory, 4 * allowance)
