"""The most probable completion of every row of a table."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.batch import Codes, enter_findings
from sepset.engines.exact.cases import Cases, share_rows
from sepset.engines.exact.engine import Engine, Options
from sepset.engines.exact.maximum import general_maximum
from sepset.engines.exact.program import lay_out, lower
from sepset.engines.exact.run import NO_PROBE, Instructions, Registers, run
from sepset.engines.exact.sharing import BOARD_SIZE
from sepset.engines.exact.traceback import NO_RANKS, Trail, descend, trail_for
from sepset.engines.exact.workspace import NO_WEIGHTS, Workspaces
from sepset.model.arrays import Floats, Ints
from sepset.planning.tree import Tree
from sepset.runtime.jit import lean_kernel
from sepset.runtime.simd import LANES, MAXIMA

# Past this, the lanes of a batch no longer fit the cache, and a row is quicker by itself.
_MOST_BYTES = 30_000_000


def complete_cases(engine: Engine, cases: Cases, options: Options) -> NDArray[np.int32] | None:
    """(rows, variables) states, with -1 in an impossible row; or None if the model does not suit a batch.

    It runs the tree of a single query, so ties break as they do there.
    """
    general = general_maximum(engine, options)
    n_rows = cases.codes.shape[1]
    n = len(engine.poser.everything)
    if general is None or general.summing or n_rows < LANES:
        return None
    layout = lay_out(general.fitted.layout.tree, n, 0, keep=True, rows=LANES)
    if layout.peak_bytes > min(_MOST_BYTES, options.limits.memory):
        return None
    program, columns = lower(layout, engine.poser.everything), np.full(n, -1)
    columns[cases.variables] = np.arange(len(cases.variables))
    states = np.full((n_rows, n), -1, np.int32)
    spaces = Workspaces(layout, program, general.problem)

    def complete(first: int, end: int) -> None:
        trail = trail_for(np.ones(len(layout.nodes), np.bool_))
        board = np.zeros(BOARD_SIZE, np.int64)
        with spaces.borrowed(MAXIMA) as space:
            machine = space.program, space.registers, space.findings, NO_WEIGHTS, board, MAXIMA, np.empty(LANES)
            _complete(*machine, layout.tree, trail, NO_RANKS, cases.codes, columns, first, end, states)

    share_rows(complete, n_rows, layout, options)
    return states


@lean_kernel
def _complete(
    program: Instructions,
    registers: Registers,
    findings: NDArray[np.int32],
    weights: Floats,
    board: Ints,
    semiring: Any,
    scores: Floats,
    tree: Tree,
    trail: Trail,
    ranks: Floats,
    codes: Codes,
    columns: Ints,
    start: int,
    end: int,
    states: NDArray[np.int32],
) -> None:
    rows = len(scores)
    for first in range(start, end, rows):
        count = min(rows, end - first)
        enter_findings(findings, rows, codes, columns, first, count)
        run(program, registers, findings, weights, NO_PROBE, scores, board, semiring, rows, 0)
        for row in range(count):
            if scores[row] > -math.inf:
                descend(tree, program, registers.values, trail, row, ranks, states[first + row])
