"""Running one step's program for row after row, with each row's result as the next one's input.

What a leaf is filled from holds weights and logarithms side by side. Every table is scaled to a peak of 1 at most, so a
negative entry is a logarithm, and any other a weight. Steps on either can thus follow one another.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.interpreter import AT, DONE, ENTRIES, STALE, Instructions, Registers, run
from sepset.engines.exact.cpu.scaling import HIGH, LOW
from sepset.engines.exact.cpu.traceback import BackPointers, descend
from sepset.engines.exact.program.program import EVERY_OUTPUT, NO_OUTPUT
from sepset.engines.temporal.interface import Source
from sepset.model.arrays import Floats, Ints
from sepset.planning.tree import Tree
from sepset.runtime.jit import inlined, lean_kernel, unsigned
from sepset.runtime.semiring import WEIGHTS, Semiring, one, zero

# Columns of `Leaves.table`, and of `Leaves.axes`.
SOURCE, FROM, SINK, TO, FIRST_AXIS, END_AXIS, VARIES, ROOT, LEAF_WIDTH = range(9)
COLUMN, LAG, STRIDE = range(3)
# A message on weights keeps to this range, which leaves room for the products and quotients of a step.
LEAST_WEIGHT = 1e-150
_LEAST_LOG = math.log(LEAST_WEIGHT)


class Sink(IntEnum):
    """Where a leaf's posterior goes."""

    NONE = 0
    ROW = 1
    COUNTS = 2
    PAST = 3  # in place of the message that came in, as the derivative by it


class Mode(IntEnum):
    FORWARD = 0  # passes the message on
    CLOSE = 1  # as if the sequence ended here
    BACKWARD = 2


class Leaves(NamedTuple):
    """How a program's leaves are filled and read. A leaf's entry lies at FROM + its slice + its place."""

    table: Ints
    places: Ints  # of each entry of each leaf
    axes: Ints  # the observed ones, whose states choose the slice


class Machine(NamedTuple):
    code: Instructions
    registers: Registers
    queue: Ints
    leaves: Leaves
    posteriors: Floats  # of the last leaves, laid out as they are
    reading: bool


class Traceback(NamedTuple):
    tree: Tree
    pointers: BackPointers
    ranks: Floats
    entries: NDArray[np.int32]


class Inputs(NamedTuple):
    codes: NDArray[np.int32]
    tables: Floats
    likelihoods: Floats  # flat, with `width` for each row
    width: int


class Messages(NamedTuple):
    """The message into a row begins at `values[at[row - first]]`. The one out of it is the next."""

    values: Floats
    at: Ints
    first: int


class Outputs(NamedTuple):
    logs: Floats  # for each row: the scale that was taken out of its message, or on closing, its log Z
    values: Floats  # flat, with `width` for each row
    width: int
    counts: Floats


@inlined
def _slice(leaves: Leaves, leaf: int, codes: NDArray[np.int32], row: int) -> int:
    offset = 0
    for i in range(leaves.table[leaf, FIRST_AXIS], leaves.table[leaf, END_AXIS]):
        axis = unsigned(i)
        state = codes[unsigned(leaves.axes[axis, COLUMN]), unsigned(row - leaves.axes[axis, LAG])]
        offset += leaves.axes[axis, STRIDE] * int(state)
    return offset


@inlined
def _copy(source: Floats, base: int, places: Ints, values: Floats, at: int, size: int, semiring: Semiring) -> float:
    """Fills a leaf. On weights it returns the least that is not zero, or 0 if weights will not do."""
    least = 1.0
    for i in range(unsigned(at), unsigned(at + size)):
        x = source[unsigned(base + places[i])]
        if semiring is not WEIGHTS:
            x = x if x < 0 else math.log(x)
        elif x < 0:
            least = 0.0 if -math.inf < x < _LEAST_LOG else least
            x = math.exp(x)
        values[i] = x
        least = min(least, x if x > 0 else 1.0)
    return least


@inlined
def _enter(
    machine: Machine, inputs: Inputs, messages: Messages, row: int, mode: int, afresh: bool, semiring: Semiring
) -> bool:
    """Fills the leaves that differ from the last row's. False if weights will not do."""
    leaves, nodes = machine.leaves, machine.code.nodes
    values, bounds, exponents, flags, _, _ = machine.registers
    for leaf in range(unsigned(len(leaves.table))):
        source = leaves.table[leaf, SOURCE]
        if source == Source.FUTURE.value and mode != Mode.BACKWARD.value:
            source = Source.UNIT.value
        if not afresh and (source == Source.UNIT.value or not leaves.table[leaf, VARIES]):
            flags[leaf] = 0
            continue
        at, size, least = nodes[leaf, AT], nodes[leaf, ENTRIES], 1.0
        origin, offset = leaves.table[leaf, FROM], _slice(leaves, leaf, inputs.codes, row)
        if source == Source.UNIT.value or source == Source.FINDING.value:
            state = int(inputs.codes[unsigned(origin), unsigned(row)]) if source == Source.FINDING.value else -1
            for i in range(unsigned(at), unsigned(at + size)):
                values[i] = one(semiring) if (state < 0) | (state == offset + leaves.places[i]) else zero(semiring)
        elif source == Source.TABLE.value:
            least = _copy(inputs.tables, origin + offset, leaves.places, values, at, size, semiring)
        elif source == Source.ROW.value:
            origin += row * inputs.width
            least = _copy(inputs.likelihoods, origin + offset, leaves.places, values, at, size, semiring)
        else:
            origin += messages.at[unsigned(row - messages.first + (source == Source.FUTURE.value))]
            least = _copy(messages.values, origin, leaves.places, values, at, size, semiring)
        if semiring is WEIGHTS:
            if not least:
                return False
            # A rough bound will mostly do, and costs nothing.
            bounds[leaf, LOW] = -10 if least > 1e-3 else math.frexp(least)[1] - 1
            bounds[leaf, HIGH], exponents[leaf] = 1, 0.0
        flags[leaf] = STALE
    return True


@inlined
def _scale_into(table: Floats, places: Ints, out: Floats, semiring: Semiring) -> tuple[float, float]:
    """Writes a table with a peak of 1. Returns what its peak was, and its least entry that is not zero."""
    peak, least = zero(semiring), math.inf
    for i in range(unsigned(len(table))):
        peak, least = max(peak, table[i]), min(least, table[i] if table[i] > 0 else math.inf)
    scale = (1 / peak if peak else 0.0) if semiring is WEIGHTS else -peak if peak > -math.inf else 0.0
    for i in range(unsigned(len(table))):
        x = table[i] * scale if semiring is WEIGHTS else table[i] + scale
        out[unsigned(places[i])] = x if semiring is WEIGHTS or x < 0 else 1.0
    return peak, least


@inlined
def _pass_on(machine: Machine, messages: Messages, row: int, semiring: Semiring) -> float:
    """Writes the message out of a row. Returns the log of its scale, or NaN if weights will not do."""
    leaves, nodes, registers, log_scale = machine.leaves, machine.code.nodes, machine.registers, 0.0
    for leaf in range(unsigned(len(leaves.table))):
        if leaves.table[leaf, SOURCE] == Source.FUTURE.value:
            root, to = leaves.table[leaf, ROOT], messages.at[row - messages.first + 1] + leaves.table[leaf, FROM]
            table = registers.values[nodes[root, AT] : nodes[root, AT] + nodes[root, ENTRIES]]
            peak, least = _scale_into(table, leaves.places[nodes[leaf, AT] :], messages.values[to:], semiring)
            if semiring is WEIGHTS and least < LEAST_WEIGHT * peak:
                return math.nan
            log_scale += math.log(peak) + registers.exponents[root] * math.log(2) if semiring is WEIGHTS else peak
    return log_scale


@inlined
def _read(machine: Machine, inputs: Inputs, messages: Messages, outputs: Outputs, row: int, semiring: Semiring) -> None:
    leaves, code, values = machine.leaves, machine.code, machine.registers.values
    first = len(leaves.table) - len(code.result_at)
    for leaf in range(first, len(leaves.table)):
        at, size, sink = code.nodes[leaf, AT], code.nodes[leaf, ENTRIES], leaves.table[leaf, SINK]
        posterior, places = machine.posteriors[at - code.nodes[first, AT] :][:size], leaves.places[at:]
        to = leaves.table[leaf, TO] + _slice(leaves, leaf, inputs.codes, row)
        if sink == Sink.ROW.value:
            for i in range(unsigned(size)):
                outputs.values[unsigned(row * outputs.width + to + places[i])] = posterior[i]
        elif sink == Sink.COUNTS.value:
            for i in range(unsigned(size)):
                outputs.counts[unsigned(to + places[i])] += posterior[i]
        else:
            own = values[at:]
            for i in range(unsigned(size)):
                if semiring is WEIGHTS:
                    posterior[i] = posterior[i] / own[i] if own[i] else 0.0
                else:
                    posterior[i] = math.log(posterior[i]) - own[i] if posterior[i] else -math.inf
            _scale_into(posterior, places, messages.values[messages.at[row - messages.first] + to :], semiring)


@inlined
def _choose(machine: Machine, best: Traceback, inputs: Inputs, messages: Messages, outputs: Outputs, row: int) -> None:
    """Notes each variable's best state. For the row before, the future then allows only the entries that were used."""
    leaves, nodes = machine.leaves, machine.code.nodes
    descend(best.tree, machine.code, machine.registers.values, best.pointers, 0, best.ranks, best.entries)
    first = len(leaves.table) - len(best.entries)
    for leaf in range(first, len(leaves.table)):
        place = leaves.places[nodes[leaf, AT] + int(best.entries[leaf - first])]
        if leaves.table[leaf, SINK] == Sink.ROW.value:
            state = place + _slice(leaves, leaf, inputs.codes, row)
            outputs.values[row * outputs.width + leaves.table[leaf, TO]] = state
        else:
            table = messages.values[messages.at[row - messages.first] + leaves.table[leaf, TO] :]
            for i in range(nodes[leaf, ENTRIES]):
                table[i] = 1.0 if i == place else -math.inf


@lean_kernel
def sweep(
    machine: Machine,
    inputs: Inputs,
    messages: Messages,
    outputs: Outputs,
    rows: Ints,
    mode: int,
    best: Traceback | None,
    semiring: Semiring,
) -> int:
    """Runs these rows in turn. Returns how many were done before one needed logarithms."""
    reading = machine.reading and mode != Mode.FORWARD.value
    output = EVERY_OUTPUT if reading and best is None else NO_OUTPUT
    code, registers, no_weights = machine.code, machine.registers, machine.posteriors[:0]
    for done in range(len(rows)):
        row = rows[done]
        if not _enter(machine, inputs, messages, row, mode, done == 0, semiring):
            return done
        if run(code, registers, no_weights, output, machine.posteriors, machine.queue, semiring, None, 0) != DONE:
            return done
        if mode == Mode.FORWARD.value:
            outputs.logs[row] = _pass_on(machine, messages, row, semiring)
            if math.isnan(outputs.logs[row]):
                return done
        elif mode == Mode.CLOSE.value:
            outputs.logs[row] = registers.log_z[0]
        if reading and registers.log_z[0] > -math.inf:
            if best is None:
                _read(machine, inputs, messages, outputs, row, semiring)
            else:
                _choose(machine, best, inputs, messages, outputs, row)
    return len(rows)
