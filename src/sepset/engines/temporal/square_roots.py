"""The Kalman filter and smoother, on square roots of covariances (Morf and Kailath, 1975).

Each variable is its mean plus a row of loadings on independent standard noises. Reflections of the noises leave that
true, and bring a row into one column: for an observed variable, whose number then fixes that noise; and for each one
that is carried, so that the next step needs no more columns than it has rows.

The smoother follows the noises back through the same reflections. So no matrix is inverted or subtracted from another,
a variance may be 0 or vast, and units never matter.

The loadings do not depend on the numbers observed. Once they repeat from step to step, only the means are worked out.

A step's array lies by columns. Its rows are any noises that came in, the step's variables, and any that came in. Its
first column holds each observed variable's pivot. A state is a rank, the means of what is carried, and their loadings.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.gaussian.regressions import LOG_TWO_PI, Regressions
from sepset.engines.gaussian.statistics import add_mean
from sepset.engines.products import Matrix, vector_times_matrix
from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import helper, inlined, lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS, accumulate
from sepset.runtime.simd import fused_multiply_add, load, splat, store, where_greater

# As shares of their terms: the square of a loading that is only rounding, and what an exact equation may miss by.
_CANCELLED, _AGREEING = 1e-24, 1e-9
_LEAST_VARIANCE = 1e-290
_SETTLED = 1e-28  # A step that changes loadings by less than this, squared, changes only their rounding.
_ARRAY, _RANK_IN, _OBSERVED, _RANK_OUT, SHAPE_WIDTH = range(5)
NO_NODE = -1


class System(NamedTuple):
    """Some Gaussian variables that are linked to no others."""

    nodes: Regressions  # of the whole template
    meanings: Ints  # (positions, 2): each one's variable and lag
    rows: Ints  # of each position in a step's array, or -1
    slots: Ints  # of each position among what comes in, or -1
    members: Ints  # the variables
    phases: Ints
    order: Ints  # (phases, members): each after its parents
    in_force: Ints  # (phases, members): their nodes. A static variable has NO_NODE after the first step.
    previous: Ints  # for each member, the slot of its last value
    old_rows: Ints  # of each slot, or -1
    carried: Ints  # the rows that the next step takes over
    first: int  # the row of the first member
    height: int
    switched: bool
    exact: bool  # Whether an observed variable can be without noise of its own.


class Observed(NamedTuple):
    codes: NDArray[np.int32]
    numbers: Floats
    steps: Ints


class Results(NamedTuple):
    logs: Floats  # for each row, to which its log density is added
    moments: Floats  # (entries, rows): the mean and then the sd of each target
    targets: Ints  # (targets, 2): each one's row in a step's array, and its first entry
    blocks: Floats  # empty, or the sufficient statistics
    block_at: Ints


class Scratch(NamedTuple):
    transition: Floats  # a step's array as a function of the state: its intercepts, slopes and noises
    chosen: Ints  # each member's row of numbers in that, and then the phase
    weights: Floats
    column: Floats
    arrays: Floats  # of one step, or of every step that differs from the one before
    means: Floats  # of one step, or of every step
    shapes: Ints
    smoothed: Floats
    noises: Floats  # the first rows of that


@inlined
def _switches(system: System, node: int, given: Observed, row: int) -> int:
    """The joint state of a node's switches. They may be missing only where that bears on nothing."""
    graph, state = system.nodes.graph, 0
    for i in range(graph.start[node], system.nodes.split[node]):
        v, lag = system.meanings[graph.variables[i], 0], system.meanings[graph.variables[i], 1]
        state = state * graph.cards[v] + max(0, int(given.codes[v, row - lag]))
    return state


@inlined
def _phase(system: System, step: int) -> int:
    phase = len(system.phases) - 1
    while system.phases[phase] > step:
        phase -= 1
    return phase


@helper
def _choose_regressions(system: System, phase: int, given: Observed, row: int, own: Scratch) -> bool:
    """Writes the transition for this row. False if it is that of the last."""
    nodes, n, k, height = system.nodes, len(system.carried), len(system.members), system.height
    same, own.chosen[k] = own.chosen[k] == phase, phase
    for i in range(k):
        node, at = system.in_force[phase, i], -1
        if node != NO_NODE:
            width = nodes.graph.start[node + 1] - nodes.split[node] + 1
            at = nodes.at[node] + width * _switches(system, node, given, row)
        same, own.chosen[i] = same and own.chosen[i] == at, at
    if same:
        return False
    transition = own.transition
    for i in range(len(transition)):
        transition[i] = 0.0
    for slot in range(n):
        if system.old_rows[slot] >= 0:
            transition[(1 + slot) * height + system.old_rows[slot]] = 1.0
    for i in system.order[phase]:
        node, at, to = system.in_force[phase, i], own.chosen[i], system.first + i
        if node == NO_NODE:
            transition[(1 + system.previous[i]) * height + to] = 1.0
            continue
        for parent in nodes.graph.variables[nodes.split[node] : nodes.graph.start[node + 1] - 1]:
            if system.slots[parent] >= 0:
                transition[(1 + system.slots[parent]) * height + to] += nodes.values[at]
            else:
                for column in range(0, len(transition), height):
                    transition[column + to] += nodes.values[at] * transition[column + system.rows[parent]]
            at += 1
        transition[to] += nodes.values[at]
        transition[(1 + n + i) * height + to] = nodes.values[at + 1]
    return True


@inlined
def _mix(weights: Floats, source: Floats, at: int, count: int, height: int, out: Floats, to: int) -> None:
    """The sum of `count` columns, each times its weight."""
    if count > 0:
        vector_times_matrix(weights, Matrix(source, at, count, height), out, to, WEIGHTS)
    else:
        for j in range(0, height, LANES):
            store(out, to + j, LANES, splat(0.0))


@inlined
def _copy(source: Floats, at: int, out: Floats, to: int, size: int) -> None:
    for j in range(0, size, LANES):
        store(out, to + j, LANES, load(source, at + j))


@helper
def _drop_rounding(weights: Floats, source: Floats, count: int, height: int, mixed: Floats) -> None:
    for row in range(height):
        terms = 0.0
        for i in range(count):
            term = source[i * height + row] * weights[i]
            terms += term * term
        if mixed[row] * mixed[row] <= _CANCELLED * terms:
            mixed[row] = 0.0


@inlined
def _reflect(array: Floats, at: int, count: int, height: int, row: int, own: Scratch, exact: bool) -> float:
    """Brings a row of `count` columns into the first. Returns its entry there, which is never negative."""
    u, variance, most, pivot = own.weights, 0.0, 0.0, 0
    for c in range(count):
        u[unsigned(c)] = x = array[unsigned(at + c * height + row)]
        variance += x * x
        pivot, most = c if x * x > most else pivot, max(most, x * x)
    if variance < _LEAST_VARIANCE:
        return 0.0
    # With the largest entry as the pivot, a small variance beside a vast one keeps its digits.
    length, sign = math.sqrt(variance), 1.0 if u[unsigned(pivot)] > 0 else -1.0
    u[unsigned(pivot)] += sign * length
    scale = splat(-sign / (length * u[unsigned(pivot)]))
    vector_times_matrix(u, Matrix(array, at, count, height), own.column, 0, WEIGHTS)
    for j in range(0, height, LANES):
        w = load(own.column, j) * scale
        for c in range(count):
            old = load(array, at + j + c * height)
            new = fused_multiply_add(old, w, splat(u[unsigned(c)]), WEIGHTS)
            if exact:
                new = where_greater(new * new, splat(_CANCELLED) * old * old, new, splat(0.0))
            store(array, at + j + c * height, LANES, new)
        reflected = load(array, at + j + pivot * height) * splat(-sign)
        store(array, at + j + pivot * height, LANES, load(array, at + j))
        store(array, at + j, LANES, reflected)
    return length


@inlined
def _triangulate(
    array: Floats, at: int, count: int, height: int, rows: Ints, state: Floats, own: Scratch, exact: bool
) -> bool:
    """Brings these rows into as few columns as they need, and makes those the state's. True if they were so before."""
    n, rank = len(rows), 0
    for row in rows:
        if _reflect(array, at + rank * height, count - rank, height, row, own, exact) > 0:
            rank += 1
    settled, state[0] = state[0] == rank, rank
    for i in range(n):
        variance = change = 0.0
        for c in range(min(rank, i + 1)):
            new, to = array[unsigned(at + c * height + rows[i])], unsigned(1 + (1 + c) * n + i)
            variance, change = variance + new * new, change + (new - state[to]) * (new - state[to])
            state[to] = new
        settled &= change <= _SETTLED * variance
    return bool(settled)


@inlined
def _report_sds(array: Floats, at: int, count: int, height: int, row: int, results: Results) -> None:
    for target in range(len(results.targets)):
        place, variance = at + results.targets[target, 0], 0.0
        for c in range(count):
            variance += array[unsigned(place + c * height)] * array[unsigned(place + c * height)]
        results.moments[unsigned(results.targets[target, 1] + 1), unsigned(row)] = math.sqrt(variance)


@inlined
def _report_means(means: Floats, at: int, row: int, twin: int, results: Results) -> None:
    """The sds are those of the row `twin`, which may be this one."""
    for target in range(len(results.targets)):
        entry = unsigned(results.targets[target, 1])
        results.moments[entry, unsigned(row)] = means[unsigned(at + results.targets[target, 0])]
        results.moments[entry + unsigned(1), unsigned(row)] = results.moments[entry + unsigned(1), unsigned(twin)]


@helper
def _condition(
    system: System, phase: int, given: Observed, row: int, state: Floats, own: Scratch, base: int
) -> tuple[int, float]:
    """Writes a step's loadings, given what is observed in it. Returns how many noises that fixes, and a log scale."""
    n, k, height, array, exact = len(system.carried), len(system.members), system.height, own.arrays, system.exact
    rank, at = int(state[0]), base + height
    for c in range(rank):
        weights, slopes = state[1 + (1 + c) * n + c :], (1 + c) * height  # The loadings are triangular.
        _mix(weights, own.transition, slopes, n - c, height, array, at + c * height)
        if exact:
            _drop_rounding(weights, own.transition[slopes:], n - c, height, array[at + c * height :])
        if system.first:
            array[unsigned(at + c * height + c)] = 1.0
    _copy(own.transition, (1 + n) * height, array, at + rank * height, k * height)
    left, log_scale, scale = rank + k, 0.0, 1.0
    for i in system.order[phase]:
        if not math.isnan(given.numbers[unsigned(system.members[i]), unsigned(row)]):
            place = system.first + i
            array[unsigned(base + place)] = pivot = _reflect(array, at, left, height, place, own, exact)
            if pivot != 0:
                at, left = at + height, left - 1
                log_scale, scale = accumulate(log_scale, scale, pivot, WEIGHTS)
            for c in range(left):
                array[unsigned(at + c * height + place)] = 0.0
    fixed = rank + k - left
    return fixed, log_scale + math.log(scale) + fixed * LOG_TWO_PI / 2


@helper
def _agrees(system: System, node: int, at: int, state: Floats, means: Floats, row: int, number: float) -> bool:
    """Whether a variable that was certain has that number."""
    nodes, size = system.nodes, abs(number)
    if node != NO_NODE:
        for parent in nodes.graph.variables[nodes.split[node] : nodes.graph.start[node + 1] - 1]:
            slot = system.slots[parent]
            mean = state[1 + slot] if slot >= 0 else means[system.rows[parent]]
            size, at = size + abs(nodes.values[at] * mean), at + 1
        size += abs(nodes.values[at])
    return bool(abs(number - means[row]) <= _AGREEING * size)


@lean_kernel
def filter_rows(
    system: System, given: Observed, span: tuple[int, int], state: Floats, own: Scratch, results: Results
) -> None:
    """Moves the state on through these rows. It reports the targets, unless it keeps the steps for the smoother."""
    n, k, height, array, means = len(system.carried), len(system.members), system.height, own.arrays, own.means
    keep, settled, own.chosen[k] = int(len(own.shapes) > 0), False, -1
    base, rank, fixed, log_scale = -len(own.transition) * keep, 0, 0, 0.0
    for row in range(span[0], span[1]):
        index, phase = (row - span[0]) * keep, _phase(system, given.steps[row])
        if not given.steps[row]:
            settled = False
            for i in range(n + 1):
                state[i] = 0.0
        if system.switched or phase != own.chosen[k]:
            settled &= not _choose_regressions(system, phase, given, row, own)
        if settled:
            for v in system.members:
                now, before = given.numbers[unsigned(v), unsigned(row)], given.numbers[unsigned(v), unsigned(row - 1)]
                settled &= math.isnan(now) == math.isnan(before)
        twin = row - 1 if settled else row
        if not settled:
            base, rank = base + len(own.transition) * keep, int(state[0])
            fixed, log_scale = _condition(system, phase, given, row, state, own, base)
            at, left = base + (1 + fixed) * height, rank + k - fixed
            if not keep:
                _report_sds(array, at, left, height, row, results)
            settled = _triangulate(array, at, left, height, system.carried, state, own, system.exact)

        to, at, squares = index * height, base + height, 0.0
        _mix(state[1:], own.transition, height, n, height, means, to)
        for j in range(0, height, LANES):
            store(means, to + j, LANES, load(means, to + j) + load(own.transition, j))
        for i in system.order[phase]:
            number, place = given.numbers[unsigned(system.members[i]), unsigned(row)], system.first + i
            if math.isnan(number):
                continue
            if array[unsigned(base + place)] != 0:
                noise = (number - means[unsigned(to + place)]) / array[unsigned(base + place)]
                for j in range(0, height, LANES):
                    store(means, to + j, LANES, load(means, to + j) + load(array, at + j) * splat(noise))
                squares, at = squares + noise * noise, at + height
            elif not _agrees(system, system.in_force[phase, i], own.chosen[i], state, means[to:], place, number):
                squares = math.inf
        for i in range(k):  # Rounding must not move what was observed.
            number = given.numbers[unsigned(system.members[i]), unsigned(row)]
            if not math.isnan(number):
                means[unsigned(to + system.first + i)] = number
        results.logs[row] = -squares / 2 - log_scale
        for i in range(n):
            state[unsigned(1 + i)] = means[unsigned(to + system.carried[i])]
        if keep:
            own.shapes[index, _ARRAY], own.shapes[index, _RANK_IN] = base, rank
            own.shapes[index, _OBSERVED], own.shapes[index, _RANK_OUT] = fixed, int(state[0])
        else:
            _report_means(means, to, row, twin, results)


@helper
def _add_statistics(system: System, given: Observed, row: int, count: int, own: Scratch, results: Results) -> None:
    nodes, array, height = system.nodes, own.smoothed, system.height
    for node in system.in_force[_phase(system, given.steps[row])]:
        if node == NO_NODE:
            continue
        family = nodes.graph.variables[nodes.split[node] : nodes.graph.start[node + 1]]
        size = len(family)
        block = results.blocks[
            results.block_at[node] + _switches(system, node, given, row) * (1 + size + size * size) :
        ]
        for i in range(size):
            own.weights[i] = array[system.rows[family[i]]] - block[1 + i]
        add_mean(block, size, 1.0, own.weights)
        for i in range(size):
            for j in range(size):
                first, second, covariance = system.rows[family[i]], system.rows[family[j]], 0.0
                for at in range(height, (1 + count) * height, height):
                    covariance += array[unsigned(at + first)] * array[unsigned(at + second)]
                block[unsigned(1 + size + i * size + j)] += covariance


@lean_kernel
def smooth_rows(
    system: System, given: Observed, span: tuple[int, int], later: Floats, own: Scratch, results: Results, noises: Ints
) -> None:
    """Goes back through the arrays that were kept. `later` is the posterior of the noises that the last passed on."""
    n, k, height, array, smoothed = len(system.carried), len(system.members), system.height, own.arrays, own.smoothed
    short, settled, last, count = -(-n // LANES) * LANES, False, -1, 0
    for row in range(span[1] - 1, span[0] - 1, -1):
        index = row - span[0]
        base, fixed = own.shapes[index, _ARRAY], own.shapes[index, _OBSERVED]
        # After the end of a sequence, nothing more is learned of any noise.
        going_on = row + 1 < len(given.steps) and given.steps[row + 1] > 0
        passed, at = own.shapes[index, _RANK_OUT] * going_on, base + (1 + fixed) * height
        _mix(later[1:], array, at, passed, height, smoothed, 0)
        for j in range(0, height, LANES):
            store(smoothed, j, LANES, load(smoothed, j) + load(own.means, index * height + j))
        settled &= base == last and going_on
        twin, last = row + 1 if settled else row, base
        if not settled:
            rank, rest = int(later[0]) * going_on, own.shapes[index, _RANK_IN] + k - fixed - passed
            for c in range(rank):
                _mix(
                    later[1 + (1 + c) * n + c :], array, at + c * height, passed - c, height, smoothed, (1 + c) * height
                )
            _copy(array, at + passed * height, smoothed, (1 + rank) * height, rest * height)
            count = rank + rest
            _report_sds(smoothed, height, count, height, row, results)
            for c in range(count):
                _copy(smoothed, (1 + c) * height, own.noises, c * short, short)
            settled = _triangulate(own.noises, 0, count, short, noises, later, own, False) and going_on
        _report_means(smoothed, 0, row, twin, results)
        if len(results.blocks):
            _add_statistics(system, given, row, count, own, results)
        for i in range(n):
            later[unsigned(1 + i)] = smoothed[unsigned(i)]
