"""EM's expected counts for a table of cases, by the batched reverse pass.

One tree serves every row and every round. Rows that show the same states of a few variables in its largest
tables run together on that slice of it, which can be many times cheaper.
"""

from __future__ import annotations

import numpy as np

from sepset.engines.exact.cpu.lowering import LEAST_ROWS
from sepset.engines.exact.cpu.rows import Codes, Counts, Rows
from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Options, check_time
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.build import Problem
from sepset.engines.exact.tasks.gradients import over_families, plan_families
from sepset.model.arrays import Flags, Floats, Ints
from sepset.planning.search import Strategy, improve
from sepset.planning.slicing import next_to_slice, sliced
from sepset.planning.tree import Tree
from sepset.runtime.progress import report
from sepset.runtime.threads import each

# In multiply-adds of a forward pass: of laying a slice out, for each leaf; and of running one more group.
_LEAF_COST, _GROUP_COST = 10_000, 20_000
_MOST_SLICES, _SHARES, _JOB_COST = 10**6, 8, 5e7


class Expectation:
    """`codes` has a column for every variable of a network that has no helpers."""

    def __init__(
        self, plans: PlanCache, problem: Problem, tree: Tree, codes: Codes, weights: Floats, memory: int
    ) -> None:
        packed, self._codes, self._memory = plans.builder.packed, codes, memory
        self._size, self._state_of = len(packed.values), packed.entry_states()
        self._groups, self._order = list[tuple[Executor, range]](), list[Ints]()
        self._split(problem, tree, np.arange(len(weights)), [], np.zeros(len(codes), np.bool_))
        order = np.concatenate(self._order)
        self._codes, self._weights = codes.take(order, axis=1), weights[order]

    @classmethod
    def plan(
        cls, plans: PlanCache, codes: Codes, weights: Floats, options: Options, most_entries: float
    ) -> Expectation | None:
        """Plans one program for all rows. Gives None if its tree would be wider than that, or not fit in memory."""
        most_entries = min(most_entries, options.limits.memory / (32 * LEAST_ROWS * options.strategy.threads))
        found = plan_families(plans, len(weights), options, most_entries)
        memory = options.limits.memory // options.threads
        return found and cls(plans, found.problem, found.tree, codes, weights, memory)

    def _split(self, problem: Problem, tree: Tree, rows: Ints, fixed: list[int], barred: Flags) -> None:
        """Slices a variable away for the rows that show it, if that repays the further plan and groups."""
        cards = problem.packed.graph.cards
        kinds, which = self._kinds(rows, fixed)
        while cards[fixed].prod() < _MOST_SLICES and len(rows) * tree.cost > 4 * _LEAF_COST * tree.n_leaves:
            if (v := next_to_slice(tree, barred)) < 0:
                break
            seen = self._codes[v, rows] >= 0
            barred = barred | (np.arange(len(barred)) == v)
            if 3 * seen.sum() < len(rows):
                continue
            graph, smaller = sliced(problem.graph, tree, v)
            n_groups = len(np.unique(which[seen] * cards[v] + self._codes[v, rows[seen]]))
            overhead = _LEAF_COST * tree.n_leaves + n_groups * (_GROUP_COST + LEAST_ROWS * smaller.cost)
            if seen.sum() * (tree.cost - smaller.cost) < overhead:
                break
            smaller = improve(graph, smaller, Strategy(share=0.03 * float(seen.sum())), gently=True)
            self._split(problem._replace(graph=graph), smaller, rows[seen], [*fixed, v], barred)
            kinds, which = self._kinds(rows := rows[~seen], fixed)
        if not len(rows):
            return
        program, most_rows = over_families(problem, tree, self._size), len(rows) // len(kinds) // 2
        executor = Executor.for_rows(program, problem, self._memory, most_rows=most_rows)
        at = self._groups[-1][1].stop if self._groups else 0
        self._order.append(rows[np.argsort(which, kind="stable")])
        for row, count in zip(kinds.tolist(), np.bincount(which).tolist()):
            states = np.zeros(len(cards), np.int64)
            states[fixed] = self._codes[fixed, row]
            self._groups.append((executor.at_states(states, self._state_of), range(at, at := at + count)))

    def _kinds(self, rows: Ints, fixed: list[int]) -> tuple[Ints, Ints]:
        """A row for each combination of these variables' states; and each row's combination."""
        keys = np.zeros(len(rows), np.int64)
        for v in fixed:
            keys = keys * (1 + self._codes[v].max()) + self._codes[v, rows]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return rows[first], which

    def counts(self, tables: Floats, options: Options, counting: bool) -> tuple[Floats, float]:
        """If `counting`, each entry's expected count; and the log-likelihood. No sum depends on the threads."""
        cost = sum(executor.cost_of_rows(len(span)) for executor, span in self._groups)
        check_time(f"counting {len(self._weights):,} rows", cost, options.limits)
        jobs = [(executor, part) for executor, span in self._groups for part in executor.stretches(span, _JOB_COST)]
        rows, log_p = Rows(self._codes, np.arange(len(self._codes)), tables), np.empty(len(self._weights))
        counts = np.zeros((min(_SHARES, len(jobs)), self._size * counting))

        def work(share: int) -> None:
            for done, (executor, span) in enumerate(own := jobs[share :: len(counts)]):
                executor.run_rows(rows, span, Counts(counts[share], log_p, self._weights))
                report("counting", (share + done / len(own)) / len(counts))

        each(work, range(len(counts)), options.threads)
        return counts.sum(axis=0) if counting else np.zeros(self._size), float((self._weights * log_p).sum())
