"""The interpreter of lowered programs: forward for Z, then in reverse for the posteriors."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.axes import Addresses
from sepset.engines.exact.cpu.dense import ROW_BLOCKS, TERM_BLOCKS, Block, Code, run_block
from sepset.engines.exact.cpu.listed import Terms, run_listed, run_listed_rows
from sepset.engines.exact.cpu.scaling import HIGH, LOW, centre, fits
from sepset.engines.exact.cpu.work_queue import POSITION, STOP, share
from sepset.engines.exact.program.program import EVERY_OUTPUT, NO_OUTPUT, OUT
from sepset.engines.exact.program.schedule import OP_WIDTH, RESULT, RESULT_AT, ROLE, STEP, X_AT, Y_AT, X, Y
from sepset.model.arrays import Floats, Ints
from sepset.runtime.atomics import atomic_read
from sepset.runtime.jit import helper, inlined, lean_kernel, signed, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS, Semiring, one, zero
from sepset.runtime.series import LEAST_EXPONENT
from sepset.runtime.simd import exp, load, multiply_add, splat, store

# Columns of `Instructions.nodes`. CODE and GROWTH each begin three, one for each role.
AT, ENTRIES, ROWS, PARENT, KIND, COUNT, CODE, GROWTH, NODE_WIDTH = 0, 1, 2, 3, 4, 5, 6, 9, 12
NO_PARENT = -1
# What `run` returns in place of the operation at which it paused.
DONE, FAILED = 1 << 60, 1 << 61


class Kind(IntEnum):
    """The kernel that runs a step."""

    LISTED = 0
    DENSE = 1
    SHARED = 2  # dense, and large enough to share among threads
    MATRIX = 3


# Whether a node's subtree has evidence in this run, had some in the last, or holds the indicator to read.
_NOW, _BEFORE, _ASKED = 1, 2, 4
STALE = _NOW | _BEFORE
_READING_GROWTH = 32  # A posterior's total has at most 2 ** 32 terms.


class Instructions(NamedTuple):
    """A lowered program."""

    ops: Ints
    nodes: Ints
    loops: Code  # the terms of listed steps, and the loop nests of dense ones
    result_at: Ints  # where each indicator's posterior begins in the result
    places: Ints  # of every entry of every indicator, from there
    states: Ints  # that each of those entries stands for, to a finding
    n_forward: int
    seed_at: int  # of the root's adjoint
    gradients: bool  # Whether to read the derivatives of log Z by the indicators' weights, in place of posteriors.
    powers: Floats  # empty; or for logarithms with every table kept, the power that each is raised to
    log_stride: int  # 0; or if the weights are logarithms, how many of them each row has


class Registers(NamedTuple):
    """All that a run changes. In a batch, the rows are the innermost axis of each."""

    values: Floats  # every table
    bounds: Ints  # on the binary exponents of each table's values
    exponents: Floats  # the power of two that each table is scaled by
    flags: NDArray[np.uint8]
    findings: NDArray[np.int32]  # a state or MISSING for each indicator; or none, if the caller fills their tables
    log_z: Floats


@lean_kernel
def run(
    code: Instructions,
    registers: Registers,
    weights: Floats,
    output: int,
    result: Floats,
    queue: Ints | None,
    semiring: Semiring,
    batch: int | None,
    first: int,
) -> int:
    """Runs the code from the operation `first`, up to any matrix product, which it leaves to the caller.

    Returns that operation; or DONE; or FAILED if it was stopped, or if its numbers need logarithms.

    `weights` is empty, or multiplies the indicators. `result` receives the posterior of that `output`. `batch` is None
    or a number of rows. `queue` is None if every step is listed, which spares compiling the dense kernel.
    """
    ops, nodes, loops = code.ops, code.nodes, code.loops
    values, bounds, exponents, flags, _, log_z = registers
    rows = 1 if batch is None else batch
    n = len(nodes)
    n_leaves, root = (n + 1) // 2, n - 1
    first_indicator = n_leaves - len(code.result_at)
    if not first and code.log_stride:
        if not _enter_logs(code, registers, weights, rows, semiring):
            return FAILED
    elif not first:
        if len(registers.findings):
            _enter_evidence(code, registers, weights, rows, semiring)
    elif queue is not None and batch is None and semiring is WEIGHTS:
        op = (first - 1) * OP_WIDTH  # the matrix product, which may have been a leaf's adjoint
        if n <= ops[op + RESULT] < n + n_leaves and not _read_leaf(code, registers, op, result, batch, semiring):
            return FAILED

    for op in range(first * OP_WIDTH, len(ops) + 1, OP_WIDTH):
        if op == code.n_forward * OP_WIDTH:
            possible = False
            for row in range(rows):
                z = values[nodes[root, AT] + row]
                z = math.log(z) + exponents[root * rows + row] * math.log(2) if semiring is WEIGHTS else z
                log_z[row] = z
                values[code.seed_at + row] = 1.0 if semiring is WEIGHTS else 0.0
                possible |= z > -math.inf
            bounds[n + root, LOW] = bounds[n + root, HIGH] = 0
            for node in range(first_indicator):
                flags[node] = 0
            if output == NO_OUTPUT or not possible:
                break
            node = NO_PARENT if output == EVERY_OUTPUT else first_indicator + output
            while node != NO_PARENT:
                flags[node] |= _ASKED
                node = nodes[node, PARENT]
        if op == len(ops):
            break
        step, role = unsigned(ops[op + STEP]), ops[op + ROLE]
        out, x, y = unsigned(ops[op + RESULT]), unsigned(ops[op + X]), unsigned(ops[op + Y])
        node = signed(out) - (n if role != OUT else 0)
        if op < code.n_forward * OP_WIDTH:
            flags[out] = (flags[x] | flags[y]) & STALE
            if not flags[out]:
                continue  # No evidence reaches this table, and it still holds its value.
        elif role != OUT and output != EVERY_OUTPUT and not flags[node] & _ASKED:
            continue
        at = Addresses(ops[op + RESULT_AT], ops[op + X_AT], ops[op + Y_AT], nodes[node, ENTRIES])

        if semiring is WEIGHTS:
            growth = nodes[step, GROWTH + role]
            if not fits(bounds, x, y, growth):
                _rescale(code, registers, signed(x), at.x, rows)
                _rescale(code, registers, signed(y), at.y, rows)
                if not fits(bounds, x, y, growth):
                    return FAILED
            bounds[out, LOW] = bounds[x, LOW] + bounds[y, LOW]
            bounds[out, HIGH] = bounds[x, HIGH] + bounds[y, HIGH] + growth
            if role == OUT:
                _add_exponents(nodes, exponents, signed(out), signed(x), signed(y), batch)

        kind, start = nodes[step, KIND], nodes[step, CODE + role]
        if queue is not None and kind != Kind.LISTED.value:
            if kind == Kind.MATRIX.value and semiring is WEIGHTS and batch is None:
                return op // OP_WIDTH
            if kind == Kind.DENSE.value:
                for row_block in range(signed(loops[start + ROW_BLOCKS])):
                    for term_block in range(signed(loops[start + TERM_BLOCKS])):
                        run_block(values, loops, start, at, Block(row_block, term_block, term_block > 0), semiring)
            else:
                queue[POSITION] = op // OP_WIDTH
                share(values, loops, queue, start, at, semiring)
                if atomic_read(queue, STOP):
                    return FAILED
        else:
            terms, scalar = Terms(start, nodes[step, COUNT], role), True
            if batch is not None:
                scalar = nodes[node, ROWS] == 1
                if not scalar:
                    x_rows, y_rows = nodes[signed(x) % n, ROWS], nodes[signed(y) % n, ROWS]
                    run_listed_rows(values, loops, terms, at, x_rows, y_rows, semiring)
            if scalar:
                run_listed(values, loops, terms, at, semiring)

        if semiring is not WEIGHTS and len(code.powers) and node >= n_leaves and code.powers[node] != 1:
            _raise(values, nodes[node, AT], at.out, at.size, code.powers[node])
        if role != OUT and node < n_leaves and not _read_leaf(code, registers, op, result, batch, semiring):
            return FAILED
    return DONE


@inlined
def _read_leaf(
    code: Instructions, registers: Registers, op: int, result: Floats, batch: int | None, semiring: Semiring
) -> bool:
    """Reads the posterior of the leaf whose adjoint that operation has computed. False if it needs logarithms."""
    out, at, rows = code.ops[op + RESULT], code.ops[op + RESULT_AT], 1 if batch is None else batch
    leaf = out - len(code.nodes)
    if semiring is WEIGHTS and not fits(registers.bounds, out, leaf, _READING_GROWTH):
        _rescale(code, registers, out, at, rows)
        _rescale(code, registers, leaf, code.nodes[leaf, AT], rows)
        if not fits(registers.bounds, out, leaf, _READING_GROWTH):
            return False
    _read_posterior(code, registers, leaf, at, result, batch, semiring)
    return True


@inlined
def _add_exponents(nodes: Ints, exponents: Floats, out: int, x: int, y: int, batch: int | None) -> None:
    if batch is None:
        exponents[unsigned(out)] = exponents[unsigned(x)] + exponents[unsigned(y)]
    else:
        x_step, y_step = nodes[x, ROWS] > 1, nodes[y, ROWS] > 1
        for row in range(nodes[out, ROWS]):
            exponents[out * batch + row] = exponents[x * batch + row * x_step] + exponents[y * batch + row * y_step]


@helper
def _raise(values: Floats, at: int, out_at: int, size: int, power: float) -> None:
    """Raises a table to a power; or if `out_at` is its adjoint, takes that back through the power."""
    table, out = values[at : at + size], values[out_at : out_at + size]
    for i in range(size):
        if at == out_at:
            out[i] *= power
        else:
            out[i] = out[i] + table[i] * (1 - 1 / power) if table[i] > -math.inf else -math.inf


@helper
def _rescale(code: Instructions, registers: Registers, table: int, at: int, rows: int) -> None:
    """Centres a table's values on 1, to make room for a product."""
    node = code.nodes[table % len(code.nodes)]
    exponents = registers.exponents[table * rows :]
    centre(registers.values[at : at + node[ENTRIES]], registers.bounds[table], exponents, node[ROWS])


@inlined
def _enter_evidence(code: Instructions, registers: Registers, weights: Floats, rows: int, semiring: Semiring) -> None:
    """Fills each indicator's table with its evidence."""
    values, bounds, exponents, flags, findings, _ = registers
    first_indicator = (len(code.nodes) + 1) // 2 - len(code.result_at)
    place = 0
    for indicator in range(len(code.result_at)):
        leaf = first_indicator + indicator
        at, size = code.nodes[leaf, AT], code.nodes[leaf, ENTRIES]
        if rows > 1:
            size //= rows
        now = rows > 1 or len(weights) > 0 or findings[indicator] >= 0
        flags[leaf] = (flags[leaf] & _NOW) * _BEFORE | now * _NOW
        if flags[leaf]:
            found = findings[indicator * rows : (indicator + 1) * rows]
            least, most = 1.0, 1.0
            for entry in range(size):
                state, weight = code.states[place + entry], one(semiring)
                if len(weights):
                    weight = weights[code.result_at[indicator] + code.places[place + entry]]
                    least, most = min(least, weight if weight else 1.0), max(most, weight)
                    weight = weight if semiring is WEIGHTS else math.log(weight)
                table = values[at + entry * rows : at + (entry + 1) * rows]
                for row in range(rows):
                    table[row] = weight if (found[row] < 0) | (found[row] == state) else zero(semiring)
            bounds[leaf, LOW] = bounds[leaf, HIGH] = 0
            if len(weights):
                bounds[leaf, LOW] = math.frexp(least)[1] - 1
                bounds[leaf, HIGH] = math.frexp(most)[1]
            for row in range(rows):
                exponents[leaf * rows + row] = 0
        place += size


@helper
def _enter_logs(code: Instructions, registers: Registers, logs: Floats, rows: int, semiring: Semiring) -> bool:
    """Fills each indicator's table with each row's own. False if weights cannot hold the range of one."""
    values, bounds, exponents, flags, _, _ = registers
    first_indicator, end = (len(code.nodes) + 1) // 2 - len(code.result_at), 0
    for indicator in range(len(code.result_at)):
        leaf, least = first_indicator + indicator, 0.0
        places = code.places[end : end + code.nodes[leaf, ENTRIES] // rows]
        for row in range(rows):
            # Lanes past the last row repeat it.
            own = logs[min(row * code.log_stride, len(logs) - code.log_stride) + code.result_at[indicator] :]
            table, peak = values[code.nodes[leaf, AT] + row :], -math.inf
            if semiring is WEIGHTS:
                for entry in range(len(places)):
                    peak = max(peak, own[unsigned(places[entry])])
            peak = peak if peak > -math.inf else 0.0
            for entry in range(len(places)):
                log = own[unsigned(places[entry])] - peak
                least = min(least, log if log > -math.inf else 0.0)
                table[unsigned(entry * rows)] = log
            exponents[leaf * rows + row] = peak / math.log(2)
        if semiring is WEIGHTS:
            if least <= LEAST_EXPONENT:
                return False
            stop = code.nodes[leaf, AT] + code.nodes[leaf, ENTRIES]
            for i in range(code.nodes[leaf, AT], stop, LANES):
                store(values, i, min(LANES, stop - i), exp(load(values, i)))
        bounds[leaf, LOW], bounds[leaf, HIGH] = int(max(least, LEAST_EXPONENT) / math.log(2)) - 1, 1
        flags[leaf], end = STALE, end + len(places)
    return True


@inlined
def _read_posterior(
    code: Instructions,
    registers: Registers,
    leaf: int,
    adjoint: int,
    result: Floats,
    batch: int | None,
    semiring: Semiring,
) -> None:
    """An indicator's table times its adjoint, normalised."""
    values, rows = registers.values, 1 if batch is None else batch
    first_indicator = (len(code.nodes) + 1) // 2 - len(code.result_at)
    at, size = code.nodes[leaf, AT], code.nodes[leaf, ENTRIES]
    place, first = at - code.nodes[first_indicator, AT], code.result_at[leaf - first_indicator]
    if rows > 1:
        place, size = place // rows, size // rows
    if semiring is WEIGHTS and batch is not None:
        for lane in range(0, rows, LANES):
            totals = splat(0.0)
            for i in range(lane, size * rows, rows):
                totals = multiply_add(totals, load(values, at + i), load(values, adjoint + i), WEIGHTS)
            for entry in range(size):
                i, out = entry * rows + lane, (first + code.places[unsigned(place + entry)]) * rows + lane
                store(result, out, LANES, load(values, at + i) * load(values, adjoint + i) / totals)
        return
    for row in range(rows):
        total, most = 0.0, -math.inf
        if semiring is not WEIGHTS:
            for entry in range(size):
                most = max(most, values[at + entry * rows + row] + values[adjoint + entry * rows + row])
        for entry in range(size):
            x, y = values[unsigned(at + entry * rows + row)], values[unsigned(adjoint + entry * rows + row)]
            total += x * y if semiring is WEIGHTS else math.exp(x + y - most)
        for entry in range(size):
            x, y = values[unsigned(at + entry * rows + row)], values[unsigned(adjoint + entry * rows + row)]
            if code.gradients:  # By the true weight, whatever its table has been scaled by.
                x = math.pow(2.0, -registers.exponents[leaf]) if semiring is WEIGHTS else 0.0
            i = unsigned((first + code.places[unsigned(place + entry)]) * rows + row)
            result[i] = (x * y if semiring is WEIGHTS else math.exp(x + y - most)) / total
