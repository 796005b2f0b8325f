"""The interpreter of lowered programs: forward for Z, then in reverse for the posteriors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.axes import OUT
from sepset.engines.exact.dense import ROW_BLOCKS, TERM_BLOCKS, Code, run_block
from sepset.engines.exact.listed import run_listed, run_listed_rows
from sepset.engines.exact.scaling import HIGH, LOW, centre, fits
from sepset.engines.exact.schedule import OP_WIDTH, RESULT, RESULT_AT, ROLE, STEP, X_AT, Y_AT, X, Y
from sepset.engines.exact.sharing import POSITION, STOP, share
from sepset.model.arrays import Floats, Ints
from sepset.runtime.atomics import atomic_read
from sepset.runtime.jit import helper, inlined, lean_kernel, signed, unsigned
from sepset.runtime.semiring import one, zero
from sepset.runtime.simd import LANES, load, multiply_add, splat, store

# Columns of `Instructions.nodes`. CODE and GROWTH each begin three, one for each role.
AT, ENTRIES, ROWS, PARENT, COUNT, CODE, GROWTH, NODE_WIDTH = 0, 1, 2, 3, 4, 5, 8, 11
# In place of a COUNT of listed terms.
DENSE, SHARED, MATRIX = -1, -2, -3
# In place of the operation at which a run paused.
DONE, FAILED = -1, -2
# In place of the probe to read.
EVERY_PROBE, NO_PROBE = -1, -2

# Whether a node's subtree has evidence in this run, had some in the last, or holds the probe to read.
_NOW, _BEFORE, _ASKED = 1, 2, 4
STALE = _NOW | _BEFORE


class Instructions(NamedTuple):
    ops: Ints
    nodes: Ints
    code: Code
    answer_at: Ints  # where each probe's posterior begins in the answer
    places: Ints  # of every entry of every probe, from there
    states: Ints  # that each of those entries stands for, to a finding
    n_forward: int
    seed_at: int  # of the root's adjoint
    gradients: bool  # Whether to read the derivatives of log Z by the probes' weights, in place of posteriors.
    powers: Floats  # empty; or for logarithms with every table kept, the power that each is raised to


class Registers(NamedTuple):
    values: Floats
    bounds: Ints
    exponents: Floats
    flags: NDArray[np.uint8]


@lean_kernel
def run(
    program: Instructions,
    registers: Registers,
    findings: NDArray[np.int32],
    weights: Floats,
    probe: int,
    answer: Floats,
    board: Ints | None,
    semiring: Any,
    batch: Any,
    first: int,
) -> int:
    """Runs the program from the operation `first`, up to any matrix product, which it leaves to the caller.

    Returns that operation; or DONE; or FAILED if it was stopped, or if its numbers need logarithms.

    `findings` has a state, or -1, for each probe; `weights` is empty, or laid out as the answer. The
    answer receives the posterior of the probe asked for, and last log Z. `batch` is None or a number
    of rows, which is then the innermost axis of `findings` and `answer`. `board` is None if every
    step is listed, which spares compiling the dense kernel.
    """
    ops, nodes, code = program.ops, program.nodes, program.code
    values, bounds, exponents, flags = registers
    rows = 1 if batch is None else batch
    n = len(nodes)
    n_leaves, root = (n + 1) // 2, n - 1
    first_probe = n_leaves - len(program.answer_at)
    if not first:
        _enter_evidence(program, registers, findings, weights, rows, semiring)

    for op in range(first * OP_WIDTH, len(ops) + 1, OP_WIDTH):
        if op == program.n_forward * OP_WIDTH:
            possible = False
            for row in range(rows):
                z = values[nodes[root, AT] + row]
                z = math.log(z) + exponents[root * rows + row] * math.log(2) if semiring is None else z
                answer[len(answer) - rows + row] = z
                values[program.seed_at + row] = 1.0 if semiring is None else 0.0
                possible |= z > -math.inf
            bounds[n + root, LOW] = bounds[n + root, HIGH] = 0
            for node in range(first_probe):
                flags[node] = 0
            if probe == NO_PROBE or not possible:
                break
            node = first_probe + probe if probe >= 0 else -1
            while node >= 0:
                flags[node] |= _ASKED
                node = nodes[node, PARENT]
        if op == len(ops):
            break
        step, role = unsigned(ops[op + STEP]), ops[op + ROLE]
        result, x, y = unsigned(ops[op + RESULT]), unsigned(ops[op + X]), unsigned(ops[op + Y])
        node = signed(result) - (n if role != OUT else 0)
        if op < program.n_forward * OP_WIDTH:
            flags[result] = (flags[x] | flags[y]) & STALE
            if not flags[result]:
                continue  # No evidence reaches this table, and it still holds its value.
        elif role != OUT and probe >= 0 and not flags[node] & _ASKED:
            continue
        out_at, x_at, y_at = ops[op + RESULT_AT], ops[op + X_AT], ops[op + Y_AT]

        if semiring is None:
            growth = nodes[step, GROWTH + role]
            if not fits(bounds, x, y, growth) and not _make_room(program, registers, x, x_at, y, y_at, growth, rows):
                return FAILED
            bounds[result, LOW] = bounds[x, LOW] + bounds[y, LOW]
            bounds[result, HIGH] = bounds[x, HIGH] + bounds[y, HIGH] + growth
            if role == OUT:
                _add_exponents(nodes, exponents, signed(result), signed(x), signed(y), batch)

        count, at, size = nodes[step, COUNT], nodes[step, CODE + role], nodes[node, ENTRIES]
        if board is not None and count < 0:
            if count == MATRIX and semiring is None and batch is None:
                return op // OP_WIDTH
            if count == DENSE:
                for row_block in range(signed(code[at + ROW_BLOCKS])):
                    for term_block in range(signed(code[at + TERM_BLOCKS])):
                        run_block(values, code, at, out_at, x_at, y_at, row_block, term_block, term_block > 0, semiring)
            else:
                board[POSITION] = op // OP_WIDTH
                share(values, code, board, at, out_at, size, x_at, y_at, semiring)
                if atomic_read(board, STOP):
                    return FAILED
        else:
            scalar = True
            if batch is not None:
                scalar = nodes[node, ROWS] == 1
                if not scalar:
                    x_rows, y_rows = nodes[signed(x) % n, ROWS], nodes[signed(y) % n, ROWS]
                    run_listed_rows(values, code, at, count, role, out_at, size, x_at, y_at, x_rows, y_rows, semiring)
            if scalar:
                run_listed(values, code, at, count, role, out_at, size, x_at, y_at, semiring)

        if semiring is not None and len(program.powers) and node >= n_leaves and program.powers[node] != 1:
            _raise(values, nodes[node, AT], out_at, size, program.powers[node])
        if role != OUT and node < n_leaves:
            leaf, leaf_at = unsigned(node), nodes[node, AT]
            safe = semiring is not None or fits(bounds, result, leaf, 32)
            if not safe and not _make_room(program, registers, result, out_at, leaf, leaf_at, 32, rows):
                return FAILED
            _read_posterior(program, registers, node, first_probe, out_at, answer, batch, semiring)
    return DONE


@inlined
def _add_exponents(nodes: Ints, exponents: Floats, result: int, x: int, y: int, batch: Any) -> None:
    if batch is None:
        exponents[unsigned(result)] = exponents[unsigned(x)] + exponents[unsigned(y)]
    else:
        x_step, y_step = nodes[x, ROWS] > 1, nodes[y, ROWS] > 1
        for row in range(nodes[result, ROWS]):
            exponents[result * batch + row] = exponents[x * batch + row * x_step] + exponents[y * batch + row * y_step]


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
def _make_room(
    program: Instructions, registers: Registers, x: Any, x_at: int, y: Any, y_at: int, growth: int, rows: int
) -> bool:
    """Centres the two tables, and says whether their product now fits."""
    for table, at in ((signed(x), x_at), (signed(y), y_at)):
        node = program.nodes[table % len(program.nodes)]
        exponents = registers.exponents[table * rows :]
        centre(registers.values[at : at + node[ENTRIES]], registers.bounds[table], exponents, node[ROWS])
    return fits(registers.bounds, x, y, growth)


@inlined
def _enter_evidence(
    program: Instructions, registers: Registers, findings: NDArray[np.int32], weights: Floats, rows: int, semiring: Any
) -> None:
    """Fills each probe's table with its evidence."""
    values, bounds, exponents, flags = registers
    first_probe = (len(program.nodes) + 1) // 2 - len(program.answer_at)
    place = 0
    for probe in range(len(program.answer_at)):
        leaf = first_probe + probe
        at, size = program.nodes[leaf, AT], program.nodes[leaf, ENTRIES]
        if rows > 1:
            size //= rows
        now = rows > 1 or len(weights) > 0 or findings[probe] >= 0
        flags[leaf] = (flags[leaf] & _NOW) * _BEFORE | now * _NOW
        if flags[leaf]:
            found = findings[probe * rows : (probe + 1) * rows]
            least, most = 1.0, 1.0
            for entry in range(size):
                state, weight = program.states[place + entry], one(semiring)
                if len(weights):
                    weight = weights[program.answer_at[probe] + program.places[place + entry]]
                    least, most = min(least, weight if weight else 1.0), max(most, weight)
                    weight = weight if semiring is None else math.log(weight)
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


@inlined
def _read_posterior(
    program: Instructions,
    registers: Registers,
    leaf: int,
    first_probe: int,
    adjoint: int,
    answer: Floats,
    batch: Any,
    semiring: Any,
) -> None:
    """A probe's table times its adjoint, normalised."""
    values, rows = registers.values, 1 if batch is None else batch
    at, size = program.nodes[leaf, AT], program.nodes[leaf, ENTRIES]
    place, first = at - program.nodes[first_probe, AT], program.answer_at[leaf - first_probe]
    if rows > 1:
        place, size = place // rows, size // rows
    if semiring is None and batch is not None:
        for lane in range(0, rows, LANES):
            totals = splat(0.0)
            for i in range(lane, size * rows, rows):
                totals = multiply_add(totals, load(values, at + i), load(values, adjoint + i), None)
            for entry in range(size):
                i, out = entry * rows + lane, (first + program.places[unsigned(place + entry)]) * rows + lane
                store(answer, out, LANES, load(values, at + i) * load(values, adjoint + i) / totals)
        return
    for row in range(rows):
        total, most = 0.0, -math.inf
        if semiring is not None:
            for entry in range(size):
                most = max(most, values[at + entry * rows + row] + values[adjoint + entry * rows + row])
        for entry in range(size):
            x, y = values[unsigned(at + entry * rows + row)], values[unsigned(adjoint + entry * rows + row)]
            total += x * y if semiring is None else math.exp(x + y - most)
        for entry in range(size):
            x, y = values[unsigned(at + entry * rows + row)], values[unsigned(adjoint + entry * rows + row)]
            if program.gradients:  # By the true weight, whatever its table has been scaled by.
                x = math.pow(2.0, -registers.exponents[leaf]) if semiring is None else 0.0
            i = unsigned((first + program.places[unsigned(place + entry)]) * rows + row)
            answer[i] = (x * y if semiring is None else math.exp(x + y - most)) / total
