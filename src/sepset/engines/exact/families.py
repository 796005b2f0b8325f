"""A network whose tables are themselves the probes, so that one plan serves any values of them.

The reverse pass then gives each family's posterior, which EM counts, or the derivative by each entry.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.batch import Codes, batch_layout, enter_findings
from sepset.engines.exact.budget import fit, too_large
from sepset.engines.exact.cases import share_rows
from sepset.engines.exact.engine import NO_EVIDENCE, Engine, Options
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lay_out, lower
from sepset.engines.exact.restrict import PROBE, select
from sepset.engines.exact.run import DONE, EVERY_PROBE, Instructions, Registers, run
from sepset.engines.exact.sharing import BOARD_SIZE
from sepset.engines.exact.workspace import Workspace, Workspaces
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence
from sepset.model.packed import Packed, join
from sepset.planning.search import first_order, search
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.simd import LOGS, WEIGHTS

_MOST_SHARE = 2000  # runs' worth of planning


def with_probes_for(problem: Problem, tables: Ints) -> Problem:
    """With a probe in place of each of these factors. An entry's place is where its value was."""
    packed, chosen = problem.packed, np.isin(problem.factors, tables)
    probes = Packed(packed.graph, np.full(len(packed.at), PROBE), packed.at, np.arange(len(packed.values), dtype=float))
    factors = np.concatenate((problem.factors[~chosen], problem.factors[chosen] + len(packed.at)))
    packed = join(packed, probes)
    graph = select(packed.graph, factors, problem.graph.cards)
    return Problem(packed, factors, graph, problem.fixed, int(chosen.sum()))


class Families:
    """One program for any tables and any findings, in a network with no helpers: for one case, or a batch."""

    def __init__(self, engine: Engine, problem: Problem, layout: Layout, gradients: bool) -> None:
        self.layout, self._size, packed = layout, len(engine.packed.values), engine.packed
        program = lower(layout, np.zeros(problem.n_probes, np.int64))._replace(gradients=gradients)
        sizes = packed.graph.table_sizes()
        self._state_of = (np.arange(self._size) - np.repeat(packed.at, sizes)) % np.repeat(packed.graph.cards, sizes)
        self._spaces = Workspaces(layout, program, problem)

    @classmethod
    def plan(
        cls, engine: Engine, n_runs: int, options: Options, *, batch: bool, most_entries: float
    ) -> Families | None:
        """None if it would be wider than that, or not fit in memory."""
        poser, memory = engine.poser, options.limits.memory
        problem = with_probes_for(poser.pose(NO_EVIDENCE, poser.everything[:0], prune=False), poser.everything)
        strategy = options.strategy._replace(share=min(0.1 * n_runs, _MOST_SHARE), widest=100 * most_entries)
        tree = search(problem.graph, strategy, first_order(problem.graph, strategy))
        if tree is None or tree.sizes.sum() > most_entries:
            return None
        n = problem.n_probes
        layout = batch_layout(problem, tree, 0, n, memory, 0) if batch else lay_out(tree, n, n)
        return cls(engine, problem, layout, not batch) if layout.peak_bytes <= memory else None

    def gradient(self, weights: Floats) -> Floats:
        """Of log Z, by each entry's weight."""
        for semiring in (WEIGHTS, LOGS):
            answer = np.zeros(self._size + 1)
            with self._spaces.borrowed(semiring) as space:
                if space.run(EVERY_PROBE, answer, weights):
                    break
        return answer[:-1]

    def expected_counts(self, tables: Floats, codes: Codes, weights: Floats, options: Options) -> tuple[Floats, Floats]:
        """Each entry's count, and each row's log probability. `codes` has a column for every variable."""
        parts, log_p = dict[int, Floats](), np.empty(len(weights))

        def count(first: int, end: int) -> None:
            counts = parts[first] = np.zeros(self._size)
            while first < end:
                first = self._count(WEIGHTS, tables, codes, weights, first, end, counts, log_p)
                if first < end:
                    first = self._count(
                        LOGS, tables, codes, weights, first, min(end, first + 4 * self.layout.rows), counts, log_p
                    )

        share_rows(count, len(weights), self.layout, options, least=len(weights) // 64)
        return sum((parts[first] for first in sorted(parts)), np.zeros(self._size)), log_p

    def _count(self, semiring: Any, tables: Floats, codes: Codes, *rest: Any) -> int:
        with self._spaces.borrowed(semiring) as space:
            program, rows = space.program._replace(states=self._state_of[space.program.places]), self.layout.rows
            block, board = np.zeros((self._size + 1) * rows), np.zeros(BOARD_SIZE, np.int64)
            machine = program, space.registers, space.findings, tables, block, board, semiring, rows
            return _count_blocks(*machine, codes, np.arange(len(codes)), *rest)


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
    while first < end:
        count = min(rows, end - first)
        enter_findings(findings, rows, codes, columns, first, count)
        if run(program, registers, findings, tables, EVERY_PROBE, block, board, semiring, rows, 0) != DONE:
            break
        for row in range(count):
            log_p[first + row] = block[len(counts) * rows + row]
            if log_p[first + row] > -math.inf:
                weight = weights[first + row]
                for entry in range(len(counts)):
                    counts[entry] += weight * block[unsigned(entry * rows + row)]
        first += count
    return first


def one_case(
    engine: Engine, evidence: Evidence, tables: Ints, values: Floats, options: Options, gradients: bool
) -> tuple[Floats, float]:
    """For a network too wide for one plan: these tables' posteriors or gradients, with the evidence sliced away.

    For gradients, barren nodes are left out. Their true ones are equal along each row.
    """
    posed = engine.poser.pose(evidence, engine.poser.everything[:0], prune=gradients)
    planned, strategy, _ = engine.find_tree(with_probes_for(posed, tables), options, 3)
    answer = np.zeros(len(values) + 1)
    if planned is None:
        return answer[:-1], -math.inf
    problem, tree = planned
    layout, sliced, *_ = fit(
        problem.graph,
        tree,
        partial(lay_out, n_inputs=problem.n_probes, n_read=problem.n_probes),
        options.limits,
        strategy,
    )
    if sliced:
        raise too_large("this network", 8 * tree.sizes.sum(), options.limits)
    space = Workspace(layout, lower(layout, np.zeros(problem.n_probes, np.int64))._replace(gradients=gradients))
    while not (space.load(problem) and space.run(EVERY_PROBE, answer, values, strategy.threads)):
        space.use_logarithms()
    return answer[:-1], space.take_log_z(answer) + problem.log_loose()
