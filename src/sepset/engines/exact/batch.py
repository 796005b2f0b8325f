"""One program for a whole table of cases, with rows side by side in the vector lanes.

A column that is sometimes observed enters as a probe's weights. One that is always observed need
not be a variable at all: each row gathers its own slice of the tables that hold it. One that is
never observed gets no probe, and in a network it may be barren.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.budget import lay_out_for_reuse
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lay_out, lower
from sepset.engines.exact.restrict import restrict, select
from sepset.engines.exact.run import AT, DONE, ENTRIES, EVERY_PROBE, STALE, Instructions, Registers, run
from sepset.engines.exact.scaling import HIGH, LOW
from sepset.engines.exact.sharing import BOARD_SIZE
from sepset.engines.exact.workspace import NO_WEIGHTS, Workspaces, convert
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Hypergraph
from sepset.planning.tree import Tree
from sepset.runtime.jit import helper, lean_kernel, unsigned
from sepset.runtime.simd import LANES, LOGS, WEIGHTS

Codes = NDArray[np.int32]  # (columns, rows): a state, or -1 where a cell is missing

_CACHE_ENTRIES = 60_000  # A block's tables should stay in a core's own cache.
_MOST_ROWS = 64


class _Bank(NamedTuple):
    """The tables of the gathered leaves, with their observed axes outermost."""

    values: Floats
    at: Ints
    start: Ints  # of each leaf's observed axes in the next two
    columns: Ints
    strides: Ints
    bounds: Ints


def gathered_last(problem: Problem, gathered: Ints) -> tuple[Problem, int]:
    """Moves the factors that hold a gathered variable to just before the probes, and counts them."""
    whole, n_plain = problem.packed.graph, len(problem.factors) - problem.n_probes
    holding = np.zeros(len(whole.start) - 1, np.bool_)
    holding[np.repeat(np.arange(len(holding)), np.diff(whole.start))[np.isin(whole.variables, gathered)]] = True
    plain = problem.factors[:n_plain]
    factors = np.concatenate((plain[~holding[plain]], plain[holding[plain]], problem.factors[n_plain:]))
    graph = select(whole, factors, problem.graph.cards)
    return problem._replace(factors=factors, graph=graph), int(holding[plain].sum())


def batch_layout(
    problem: Problem,
    tree: Tree,
    n_gathered: int,
    n_read: int,
    memory: int,
    allowance: float,
    most_rows: int = _MOST_ROWS,
) -> Layout:
    """With as many rows in a block as suit the cache."""
    layouts = partial(lay_out, n_inputs=problem.n_probes + n_gathered, n_read=n_read)
    # Zeros are found in one slice of a table, so they would not hold for the slices that rows gather.
    narrow = lay_out_for_reuse(problem, tree, partial(layouts, rows=LANES), memory, 0 if n_gathered else allowance)
    vectors = min(_CACHE_ENTRIES / narrow.schedule.extent, min(most_rows, _MOST_ROWS) / LANES)
    rows = LANES * 2 ** int(math.log2(max(1, vectors)))
    wide = narrow if rows == LANES else layouts(tree, rows=rows, sparsity=narrow.sparsity)
    return wide if wide.peak_bytes <= memory else narrow


def run_rows(work: Callable[[int, int, Any], int], first: int, end: int, block: int) -> None:
    """On weights wherever they will do. `work(first, end, semiring)` returns the first row that it could not do."""
    while first < end:
        first = work(first, end, WEIGHTS)
        if first < end:  # That block needs logarithms. Its neighbours may too, so they go with it.
            first = work(first, min(end, first + 4 * block), LOGS)


class Batch:
    """A lowered table question. `columns` gives each probe's column, or -1; `gathered`, each fixed variable's."""

    def __init__(
        self, problem: Problem, layout: Layout, n_gathered: int, columns: Ints, gathered: dict[int, int], widths: Ints
    ) -> None:
        self._problem, self.layout, self._n_gathered = problem, layout, n_gathered
        self._columns, self._gathered = columns, gathered
        answer_at = np.append(np.zeros(len(columns) - len(widths), np.int64), starts(widths)[:-1])
        self._spaces = Workspaces(layout, lower(layout, answer_at), problem)
        self._banks: dict[Any, tuple[_Bank, float]] = {}

    def score(self, codes: Codes, first: int, end: int, answers: Floats) -> None:
        """Fills these rows of `answers`, (target states + 1, rows): the posteriors, and last log Z."""
        run_rows(partial(self._score, codes, answers), first, end, self.layout.rows)

    def _score(self, codes: Codes, answers: Floats, first: int, end: int, semiring: Any) -> int:
        if semiring not in self._banks:
            self._banks[semiring] = self._bank(semiring)
        bank, log_scale = self._banks[semiring]
        done = first
        with self._spaces.borrowed(semiring) as space:
            log_scale += space.log_scale + self._problem.log_loose()
            if math.isfinite(log_scale):
                block, board = np.zeros(len(answers) * self.layout.rows), np.zeros(BOARD_SIZE, np.int64)
                arguments = space.program, space.registers, space.findings, NO_WEIGHTS, block, board, semiring
                done = _run_blocks(*arguments, self.layout.rows, codes, self._columns, bank, first, end, answers)
                answers[-1, first:done] += log_scale
                if done < end:
                    space.load(self._problem)
        return done

    def _bank(self, semiring: Any) -> tuple[_Bank, float]:
        problem, whole, tree = self._problem, self._problem.packed.graph, self.layout.tree
        leaves = range(tree.n_leaves - problem.n_probes - self._n_gathered, tree.n_leaves - problem.n_probes)
        factors = problem.factors[leaves.start : leaves.stop]
        cards = tree.scopes.cards.copy()
        cards[list(self._gathered)] = whole.cards[list(self._gathered)]
        observed = [[v for v in whole.scope(f) if v in self._gathered and cards[v] > 1] for f in factors]
        scopes = [outer + tree.scopes.scope(leaf) for outer, leaf in zip(observed, leaves)]
        strides = [cards[scope[i + 1 :]].prod() for outer, scope in zip(observed, scopes) for i in range(len(outer))]
        graph = Hypergraph(cards, starts([*map(len, scopes)]), np.array([v for s in scopes for v in s], np.int64))
        at = starts(graph.table_sizes())
        values = np.empty(at[-1])
        restrict(problem.packed, factors, graph, problem.fixed, values)
        log_scale = convert(values, np.diff(at), problem.packed.kinds[factors], semiring)
        bounds = np.zeros((len(factors), 2), np.int64)
        if semiring is None and len(factors):
            exponents = np.frexp(np.where(values > 0, values, 1.0))[1]
            bounds[:, LOW] = np.minimum.reduceat(exponents, at[:-1]) - 1
            bounds[:, HIGH] = np.maximum.reduceat(exponents, at[:-1])
        columns = np.array([self._gathered[v] for outer in observed for v in outer], np.int64)
        bank = _Bank(values, at, starts([*map(len, observed)]), columns, np.array(strides, np.int64), bounds)
        return bank, log_scale


@helper
def enter_findings(findings: NDArray[np.int32], rows: int, codes: Codes, columns: Ints, first: int, count: int) -> None:
    """Copies a block of rows. A probe whose column is -1, and a lane past the last row, observe nothing."""
    for probe in range(len(columns)):
        found, filled = findings[probe * rows :], count if columns[probe] >= 0 else 0
        for row in range(filled):
            found[row] = codes[unsigned(columns[probe]), unsigned(first + row)]
        for row in range(filled, rows):
            found[row] = -1


@helper
def _gather(
    program: Instructions, registers: Registers, bank: _Bank, codes: Codes, first: int, count: int, rows: int
) -> None:
    """Fills each gathered leaf with its slice for each row. Lanes past the last row take the first slice."""
    first_leaf = (len(program.nodes) + 1) // 2 - len(program.answer_at) - len(bank.bounds)
    for i in range(len(bank.bounds)):
        leaf = first_leaf + i
        at, size = program.nodes[leaf, AT], program.nodes[leaf, ENTRIES] // rows
        for row in range(rows):
            offset = bank.at[i]
            for axis in range(bank.start[i], bank.start[i + 1] if row < count else 0):
                offset += bank.strides[unsigned(axis)] * codes[unsigned(bank.columns[axis]), unsigned(first + row)]
            for entry in range(size):
                registers.values[unsigned(at + entry * rows + row)] = bank.values[unsigned(offset + entry)]
            registers.exponents[leaf * rows + row] = 0
        registers.bounds[leaf, LOW], registers.bounds[leaf, HIGH] = bank.bounds[i, LOW], bank.bounds[i, HIGH]
        registers.flags[leaf] = STALE


@lean_kernel
def _run_blocks(
    program: Instructions,
    registers: Registers,
    findings: NDArray[np.int32],
    weights: Floats,
    block: Floats,
    board: Ints,
    semiring: Any,
    rows: int,
    codes: Codes,
    columns: Ints,
    bank: _Bank,
    first: int,
    end: int,
    answers: Floats,
) -> int:
    while first < end:
        count = min(rows, end - first)
        enter_findings(findings, rows, codes, columns, first, count)
        _gather(program, registers, bank, codes, first, count, rows)
        if run(program, registers, findings, weights, EVERY_PROBE, block, board, semiring, rows, 0) != DONE:
            break
        for place in range(len(answers)):
            for row in range(count):
                answers[place, unsigned(first + row)] = block[unsigned(place * rows + row)]
        first += count
    return first
