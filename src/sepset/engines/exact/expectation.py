"""EM's expected counts for a table of cases, by the batched reverse pass.

One tree serves every row and every round. Rows that show the same states of a few variables in its largest
tables run together on that slice of it, which can be many times cheaper.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.batch import Codes, batch_layout, enter_findings, run_rows
from sepset.engines.exact.engine import Engine, Options
from sepset.engines.exact.families import plan_families
from sepset.engines.exact.limits import too_many_rows
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lower
from sepset.engines.exact.run import DONE, EVERY_PROBE, NO_PROBE, Instructions, Registers, run
from sepset.engines.exact.sharing import BOARD_SIZE
from sepset.engines.exact.workspace import Workspaces
from sepset.model.arrays import Flags, Floats, Ints
from sepset.planning.search import COST_PER_SECOND, Strategy, improve
from sepset.planning.slicing import next_to_slice, sliced
from sepset.planning.tree import Tree
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.progress import report
from sepset.runtime.simd import LANES
from sepset.runtime.threads import each

# In multiply-adds of a forward pass: of laying a slice out, for each leaf; and of running one more group.
_LEAF_COST, _GROUP_COST = 10_000, 20_000
_MOST_SLICES, _SHARES, _JOB_COST = 10**6, 8, 5e7


class _Group(NamedTuple):
    layout: Layout
    spaces: Workspaces
    program: Instructions  # with the places of this slice
    first: int
    end: int


class Expectation:
    """`codes` has a column for every variable of a network that has no helpers."""

    def __init__(
        self, engine: Engine, problem: Problem, tree: Tree, codes: Codes, weights: Floats, memory: int
    ) -> None:
        packed, self._codes, self._memory = engine.packed, codes, memory
        self._size, self._state_of = len(packed.values), packed.entry_states()
        self._groups, self._order = list[_Group](), list[Ints]()
        self._split(problem, tree, np.arange(len(weights)), [], np.zeros(len(codes), np.bool_))
        order = np.concatenate(self._order)
        self._codes, self._weights = codes.take(order, axis=1), weights[order]

    @classmethod
    def plan(
        cls, engine: Engine, codes: Codes, weights: Floats, options: Options, most_entries: float
    ) -> Expectation | None:
        """None if a tree for all rows would be wider than that, or not fit in memory."""
        most_entries = min(most_entries, options.limits.memory / (32 * LANES * options.strategy.threads))
        found = plan_families(engine, len(weights), options, most_entries)
        return found and cls(engine, *found, codes, weights, options.limits.memory // options.strategy.threads)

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
            overhead = _LEAF_COST * tree.n_leaves + n_groups * (_GROUP_COST + LANES * smaller.cost)
            if seen.sum() * (tree.cost - smaller.cost) < overhead:
                break
            smaller = improve(graph, smaller, Strategy(share=0.03 * float(seen.sum())), gently=True)
            self._split(problem._replace(graph=graph), smaller, rows[seen], [*fixed, v], barred)
            kinds, which = self._kinds(rows := rows[~seen], fixed)
        if not len(rows):
            return
        layout = batch_layout(problem, tree, 0, problem.n_probes, self._memory, 0, len(rows) // len(kinds) // 2)
        at = self._groups[-1].end if self._groups else 0
        program = lower(layout, np.zeros(problem.n_probes, np.int64))
        spaces = Workspaces(layout, program, problem)
        self._order.append(rows[np.argsort(which, kind="stable")])
        for row, count in zip(kinds.tolist(), np.bincount(which).tolist()):
            states = np.zeros(len(cards), np.int64)
            places = np.empty(int(tree.sizes[: tree.n_leaves].sum()))
            states[fixed] = self._codes[fixed, row]
            problem.tables(tree.scopes, places, states)
            own = places[tree.n_leaves - problem.n_probes :].astype(np.int64)  # Any other leaves are of one entry.
            self._groups.append(
                _Group(layout, spaces, program._replace(places=own, states=self._state_of[own]), at, at := at + count)
            )

    def _kinds(self, rows: Ints, fixed: list[int]) -> tuple[Ints, Ints]:
        """A row for each combination of these variables' states; and each row's combination."""
        keys = np.zeros(len(rows), np.int64)
        for v in fixed:
            keys = keys * (1 + self._codes[v].max()) + self._codes[v, rows]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return rows[first], which

    def counts(self, tables: Floats, options: Options, counting: bool) -> tuple[Floats, float]:
        """If `counting`, each entry's expected count; and the log-likelihood. No sum depends on the threads."""
        jobs, cost = [], 0.0
        for group in self._groups:
            step = group.layout.rows * math.ceil(_JOB_COST / group.layout.cost)
            jobs += [(group, first, min(first + step, group.end)) for first in range(group.first, group.end, step)]
            cost += group.layout.cost * (group.end - group.first) / group.layout.rows
        if cost / COST_PER_SECOND > options.limits.seconds:
            raise too_many_rows(len(self._weights), cost / COST_PER_SECOND, options.limits)
        counts = np.zeros((min(_SHARES, len(jobs)), self._size * counting))
        log_p = np.empty(len(self._weights))

        def work(share: int) -> None:
            for done, (group, first, end) in enumerate(own := jobs[share :: len(counts)]):
                run_rows(partial(self._run, group, tables, counts[share], log_p), first, end, group.layout.rows)
                report("counting", (share + done / len(own)) / len(counts))

        each(work, range(len(counts)), options.strategy.threads)
        return counts.sum(axis=0) if counting else np.zeros(self._size), float((self._weights * log_p).sum())

    def _run(
        self, group: _Group, tables: Floats, counts: Floats, log_p: Floats, first: int, end: int, semiring: Any
    ) -> int:
        block = np.empty((self._size + 1) * group.layout.rows)
        board = np.zeros(BOARD_SIZE, np.int64)
        with group.spaces.borrowed(semiring) as space:
            machine = group.program, space.registers, space.findings, tables, block, board, semiring, group.layout.rows
            return _count_blocks(
                *machine, self._codes, np.arange(len(self._codes)), self._weights, first, end, counts, log_p
            )


@lean_kernel
def _count_blocks(
    program: Instructions,
    registers: Registers,
    findings: NDArray[np.int32],
    tables: Floats,
    block: Floats,
    board: Ints,
    semiring: Any,
    rows: int,
    codes: Codes,
    columns: Ints,
    weights: Floats,
    first: int,
    end: int,
    counts: Floats,
    log_p: Floats,
) -> int:
    """Returns the first row that it could not do."""
    probe = EVERY_PROBE if len(counts) else NO_PROBE
    while first < end:
        count = min(rows, end - first)
        enter_findings(findings, rows, codes, columns, first, count)
        if run(program, registers, findings, tables, probe, block, board, semiring, rows, 0) != DONE:
            break
        for row in range(count):
            log_p[first + row] = block[len(tables) * rows + row]
            if len(counts) and log_p[first + row] > -math.inf:
                weight = weights[first + row]
                for entry in program.places:
                    counts[unsigned(entry)] += weight * block[unsigned(entry * rows + row)]
        first += count
    return first
