"""The memory in which one thread runs a program."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.exact.matrices import multiply
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout
from sepset.engines.exact.run import COUNT, DONE, ENTRIES, MATRIX, ROWS, SHARED, STALE, Instructions, Registers, run
from sepset.engines.exact.scaling import HIGH, LOW, UNKNOWN
from sepset.engines.exact.schedule import OP_WIDTH, STEP
from sepset.engines.exact.sharing import BOARD_SIZE, POSITION, ROUND, STOP, assist
from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.packed import LINEAR, LOG
from sepset.runtime.buffers import floats
from sepset.runtime.jit import kernel
from sepset.runtime.progress import report
from sepset.runtime.simd import LOGS, MAXIMA, WEIGHTS
from sepset.runtime.threads import in_background, pool, usable, wait_for

NO_WEIGHTS = np.empty(0)

# In dense multiply-adds, of which a core does about 10 a nanosecond.
_WORTH_A_HELPER = 3e6
_LONG = 1e9
_LOG_SLOWDOWN = 12


class _Job(NamedTuple):
    board: Ints
    probe: int
    answer: Floats
    weights: Floats
    threads: int


class Workspace:
    """Holds a problem's tables, as weights or as their logarithms."""

    def __init__(self, layout: Layout, program: Instructions, semiring: Any = WEIGHTS) -> None:
        self.layout, self.program = layout, program
        self.semiring = semiring
        n, rows = len(layout.nodes), layout.rows
        memory = np.empty(layout.extent + 8)
        values = memory[-memory.ctypes.data // 8 % 8 :][: layout.extent]  # Starts on a cache line.
        self.registers = Registers(
            values, np.empty((2 * n, 2), np.int64), np.empty(2 * n * rows), np.empty(n, np.uint8)
        )
        self.findings = np.full(len(program.answer_at) * rows, -1, np.int32)
        self._cells = self.findings.data  # The same, but quicker to write one at a time.
        self.log_scale = 0.0
        self._batch = rows if rows > 1 else None
        self._cost = layout.cost * (_LOG_SLOWDOWN if semiring is LOGS else 1)
        # The work that helpers could share, up to each operation. BLAS brings its own threads.
        kinds = layout.nodes[layout.schedule.ops[STEP::OP_WIDTH], COUNT]
        self._shared = np.append(0, np.cumsum(layout.costs * (kinds == SHARED))) if kinds.min() <= SHARED else None
        self._board = np.zeros(BOARD_SIZE, np.int64) if kinds.min() < 0 else None
        self._pauses = np.append(np.flatnonzero(kinds == MATRIX), len(kinds))

    def use_logarithms(self) -> None:
        """For the next load."""
        assert self.semiring is WEIGHTS, "logarithms cannot leave the range of float64"
        self.semiring, self._cost = LOGS, _LOG_SLOWDOWN * self._cost

    def load(self, problem: Problem, states: Ints | None = None) -> bool:
        """Fills in the problem's tables, or one slice of them. False if their range needs logarithms."""
        layout = self.layout
        values, bounds, exponents, flags = self.registers
        n_leaves = layout.tree.n_leaves
        first_probe = n_leaves - problem.n_probes
        dense = np.empty(len(layout.sparsity.kept)) if layout.sparsity else values
        problem.tables(layout.tree.scopes, dense, states)
        if layout.sparsity:
            dense = dense[layout.sparsity.kept]
            values[: len(dense)] = dense
        leaves = layout.nodes[:n_leaves]
        sizes = leaves[:, ENTRIES] // leaves[:, ROWS]
        places = values[sizes[:first_probe].sum() : sizes.sum()].astype(np.int64)
        self.program = self.program._replace(places=places, states=places)
        bounds[:n_leaves, LOW], bounds[:n_leaves, HIGH] = -UNKNOWN, UNKNOWN
        exponents.fill(0)
        flags.fill(STALE)
        constant = np.count_nonzero(leaves[:first_probe, ROWS] == 1)
        self.log_scale = convert(
            values, sizes[:constant], problem.packed.kinds[problem.factors[:constant]], self.semiring
        )
        return math.isfinite(self.log_scale)

    def observe(self, states: dict[int, int]) -> None:
        """These probes' findings, in place of any earlier ones."""
        self.findings.fill(-1)
        cells = self._cells
        for probe, state in states.items():
            cells[probe] = state

    def take_log_z(self, answer: Floats) -> float:
        """Removes log Z from the end of an answer. The zero that it leaves serves as padding."""
        log_z = answer.item(-1) + self.log_scale
        answer[-1] = 0
        return log_z

    def run(self, probe: int, answer: Floats, weights: Floats = NO_WEIGHTS, threads: int = 1) -> bool:
        """As the kernel `run`, to the end. After a failure, load again."""
        if self._cost < _WORTH_A_HELPER and not self.layout.copies:
            program, registers, board = self.program, self.registers, self._board
            return (
                run(program, registers, self.findings, weights, probe, answer, board, self.semiring, self._batch, 0)
                == DONE
            )
        job = _Job(np.zeros(BOARD_SIZE, np.int64), probe, answer, weights, threads)
        try:
            if self._cost < _LONG:
                return self._lead(job)
            done = np.cumsum(self.layout.costs) / self.layout.cost
            return wait_for(
                in_background(lambda: self._lead(job)), lambda: report("computing", done[job.board[POSITION]])
            )
        finally:
            job.board[STOP] = 1

    def _lead(self, job: _Job) -> bool:
        program, values, board, first = self.program, self.registers.values, job.board, 0
        while True:
            board[ROUND] += 1  # Helpers of an earlier round leave.
            with suppress(RuntimeError):  # No thread can start, as when the interpreter is closing.
                for _ in range(usable(min(job.threads, 1 + self._helpers_from(first))) - 1):
                    pool().submit(assist, values, program.code, board, self.semiring, board.item(ROUND))
            arguments = self.findings, job.weights, job.probe, job.answer, board, self.semiring, self._batch, first
            paused = run(program, self.registers, *arguments)
            board[ROUND] += 1
            if paused < 0 or board[STOP]:
                return paused == DONE
            board[POSITION], op = paused, program.ops[paused * OP_WIDTH :]
            multiply(self.layout.tree, values, op, job.threads, lambda: bool(board[STOP]))
            first = paused + 1

    def _helpers_from(self, first: int) -> int:
        """How many are worth waking for the stretch up to the next matrix product."""
        if self._shared is None:
            return 0
        if self.semiring is not WEIGHTS:
            work = self._shared[-1] + self.layout.cost * bool(self.layout.copies)
        else:
            work = self._shared[self._pauses[np.searchsorted(self._pauses, first)]] - self._shared[first]
        return int(math.sqrt(work / _WORTH_A_HELPER)) if work > self.layout.cost / 4 / len(self._pauses) else 0


class Workspaces:
    """Loaded workspaces of one program, for threads to borrow."""

    def __init__(self, layout: Layout, program: Instructions, problem: Problem) -> None:
        self._layout, self._program, self._problem = layout, program, problem
        self._idle: dict[Any, list[Workspace]] = {WEIGHTS: [], LOGS: [], MAXIMA: []}

    def take(self, semiring: Any) -> Workspace:
        try:
            return self._idle[semiring].pop()
        except IndexError:
            space = Workspace(self._layout, self._program, semiring)
            space.load(self._problem)
            return space

    def give_back(self, space: Workspace) -> None:
        """Only after a clean run: an error may have left it half used."""
        self._idle[space.semiring].append(space)

    @contextmanager
    def borrowed(self, semiring: Any) -> Iterator[Workspace]:
        space = self.take(semiring)
        yield space
        self.give_back(space)


def convert(values: Floats, sizes: Ints, kinds: Ints, semiring: Any) -> float:
    """Makes tables that lie end to end all weights, or all logarithms.

    Returns the log of what their product was divided by; NaN if weights cannot hold their range.
    """
    wrong = kinds == (LOG if semiring is WEIGHTS else LINEAR)
    return float(_convert(values, sizes, wrong, semiring is not WEIGHTS).sum()) if wrong.any() else 0.0


@kernel
def _convert(values: Floats, sizes: Ints, wrong: Flags, to_log: bool) -> Floats:
    removed, at = floats(len(sizes), 0.0), 0
    for leaf in range(len(sizes)):
        table = values[at : at + sizes[leaf] * wrong[leaf]]
        at += sizes[leaf]
        least, most = math.inf, -math.inf
        for i in range(len(table)):
            if to_log:
                table[i] = math.log(table[i])
            elif table[i] > -math.inf:
                least, most = min(least, table[i]), max(most, table[i])
        if least <= most:
            removed[leaf] = most if most - least < 600 else most / 2 + least / 2 if most - least < 1400 else math.nan
        for i in range(0 if to_log else len(table)):
            table[i] = math.exp(table[i] - removed[leaf])
    return removed
