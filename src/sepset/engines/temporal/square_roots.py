"""The Kalman filter and smoother, on square roots of covariances (Morf and Kailath, 1975).

Each variable is its mean plus a row of loadings on independent standard noises. Reflections of the noises leave that
true, and bring a row into one column: for an observed variable, whose number then fixes that noise; and for each one
that is carried, so that the next step needs no more columns than it has rows.

The smoother follows the noises back through the same reflections. So no matrix is inverted or subtracted from another,
a variance may be 0 or vast, and units never matter.

A step's array lies by columns, the means first. Its rows are the noises that came in, the variables that came in, and
the step's own. A state is a rank, and then such columns over what is carried.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.gaussian.regressions import LOG_TWO_PI, Regressions
from sepset.engines.gaussian.statistics import add_mean
from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import helper, inlined, lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS, accumulate
from sepset.runtime.simd import load, splat, store, where_greater

# As shares of their terms: the square of a loading that is only rounding, and what an exact equation may miss by.
_CANCELLED, _AGREEING = 1e-24, 1e-9
_LEAST_VARIANCE = 1e-290
_RANK_IN, _OBSERVED, _RANK_OUT, SHAPE_WIDTH = range(4)
NO_NODE = -1


class System(NamedTuple):
    """Some Gaussian variables that are linked to no others."""

    nodes: Regressions  # of the whole template
    meanings: Ints  # (positions, 2): each one's variable and lag
    rows: Ints  # of each position in a step's array
    members: Ints  # the variables
    phases: Ints
    order: Ints  # (phases, members): each after its parents
    in_force: Ints  # (phases, members): their nodes. A static variable has NO_NODE after the first step.
    previous: Ints  # for each member, the row of its last value
    carried: Ints  # the rows that the next step takes over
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
    arrays: Floats  # one step's, or every step's
    shapes: Ints
    smoothed: Floats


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
def _choose_regressions(system: System, phase: int, given: Observed, row: int, own: Scratch) -> None:
    """Writes the transition for this row, unless it is that of the last."""
    nodes, n, k, height = system.nodes, len(system.carried), len(system.members), system.height
    same, own.chosen[k] = own.chosen[k] == phase, phase
    for i in range(k):
        node, at = system.in_force[phase, i], -1
        if node != NO_NODE:
            width = nodes.graph.start[node + 1] - nodes.split[node] + 1
            at = nodes.at[node] + width * _switches(system, node, given, row)
        same, own.chosen[i] = same and own.chosen[i] == at, at
    if same:
        return
    transition = own.transition
    for i in range(len(transition)):
        transition[i] = 0.0
    for i in range(n):
        transition[(1 + i) * height + n + i] = 1.0
    for i in system.order[phase]:
        node, at, to = system.in_force[phase, i], own.chosen[i], 2 * n + i
        if node == NO_NODE:
            transition[(1 + system.previous[i] - n) * height + to] = 1.0
            continue
        for j in range(nodes.split[node], nodes.graph.start[node + 1] - 1):
            for column in range(0, len(transition), height):
                transition[column + to] += nodes.values[at] * transition[column + system.rows[nodes.graph.variables[j]]]
            at += 1
        transition[to] += nodes.values[at]
        transition[(1 + n + i) * height + to] = nodes.values[at + 1]


@inlined
def _unless_cancelled(result: Any, squared_terms: Any) -> Any:
    return where_greater(result * result, splat(_CANCELLED) * squared_terms, result, splat(0.0))


@inlined
def _combine(source: Floats, at: int, height: int, weights: Floats, first: int, count: int, exact: bool) -> Any:
    """One vector of the sum of some columns, each times its weight."""
    total = terms = splat(0.0)
    for i in range(count):
        term = load(source, at + i * height) * splat(weights[unsigned(first + i)])
        total = total + term
        if exact:
            terms = terms + term * term
    return _unless_cancelled(total, terms) if exact else total


@inlined
def _reflect(array: Floats, at: int, count: int, height: int, top: int, row: int, u: Floats, exact: bool) -> float:
    """Brings a row of `count` columns into the first, for the rows above `top`. Returns its entry there, or 0."""
    variance, most, pivot = 0.0, 0.0, 0
    for c in range(count):
        u[unsigned(c)] = x = array[unsigned(at + c * height + row)]
        variance += x * x
        pivot, most = c if x * x > most else pivot, max(most, x * x)
    if variance < _LEAST_VARIANCE:
        return 0.0
    # With the largest entry as the pivot, a small variance beside a vast one keeps its digits.
    entry = -math.sqrt(variance) if u[unsigned(pivot)] > 0 else math.sqrt(variance)
    u[unsigned(pivot)] -= entry
    scale = splat(1 / (entry * u[unsigned(pivot)]))
    for j in range(at, at + top, LANES):
        w = _combine(array, j, height, u, 0, count, False) * scale
        for c in range(count):
            old = load(array, j + c * height)
            new = old + w * splat(u[unsigned(c)])
            store(array, j + c * height, LANES, _unless_cancelled(new, old * old) if exact else new)
        first = load(array, j)
        store(array, j, LANES, load(array, j + pivot * height))
        store(array, j + pivot * height, LANES, first)
    return entry


@inlined
def _triangulate(
    array: Floats, at: int, count: int, height: int, top: int, rows: Ints, state: Floats, u: Floats, exact: bool
) -> int:
    """Brings these rows into as few columns as they need, and writes those as a state's. Returns their number."""
    n, rank = len(rows), 0
    for row in rows:
        if _reflect(array, at + rank * height, count - rank, height, top, row, u, exact):
            rank += 1
    for c in range(rank):
        for i in range(n):
            state[unsigned(1 + (1 + c) * n + i)] = array[unsigned(at + c * height + rows[i])]
    state[0] = rank
    return rank


@helper
def _agrees(system: System, node: int, at: int, means: Floats, row: int, number: float) -> bool:
    """Whether a variable that was certain has that number."""
    nodes, size = system.nodes, abs(number)
    if node != NO_NODE:
        for j in range(nodes.split[node], nodes.graph.start[node + 1] - 1):
            size += abs(nodes.values[at] * means[system.rows[nodes.graph.variables[j]]])
            at += 1
        size += abs(nodes.values[at])
    return bool(abs(number - means[row]) <= _AGREEING * size)


@inlined
def _report(array: Floats, means: int, at: int, count: int, height: int, row: int, results: Results) -> None:
    for target in range(len(results.targets)):
        own, entry, variance = results.targets[target, 0], results.targets[target, 1], 0.0
        for c in range(count):
            variance += array[unsigned(at + c * height + own)] * array[unsigned(at + c * height + own)]
        results.moments[unsigned(entry), unsigned(row)] = array[unsigned(means + own)]
        results.moments[unsigned(entry + 1), unsigned(row)] = math.sqrt(variance)


@lean_kernel
def filter_rows(
    system: System, given: Observed, span: tuple[int, int], state: Floats, own: Scratch, results: Results, keep: bool
) -> None:
    """Moves the state on through these rows. Either it reports the targets, or it keeps each step's array."""
    n, k, height, array, exact = len(system.carried), len(system.members), system.height, own.arrays, system.exact
    own.chosen[k] = -1
    for row in range(span[0], span[1]):
        index = (row - span[0]) * keep
        base, phase = index * len(own.transition), _phase(system, given.steps[row])
        for i in range(0 if given.steps[row] else len(state)):
            state[i] = 0.0
        if system.switched or phase != own.chosen[k]:
            _choose_regressions(system, phase, given, row, own)
        rank_in = int(state[0])
        for j in range(0, height, LANES):
            shift = _combine(own.transition, height + j, height, state, 1, n, False)
            store(array, base + j, LANES, load(own.transition, j) + shift)
            for c in range(1, rank_in + 1):
                column = _combine(own.transition, height + j, height, state, 1 + c * n, n, exact)
                store(array, base + c * height + j, LANES, column)
            for c in range(1, k + 1):
                store(array, base + (rank_in + c) * height + j, LANES, load(own.transition, (n + c) * height + j))
        for c in range(rank_in * keep):
            array[unsigned(base + (1 + c) * height + c)] = 1.0

        at, left, squares, log_scale, scale = base + height, rank_in + k, 0.0, 0.0, 1.0
        for i in system.order[phase]:
            number, place = given.numbers[unsigned(system.members[i]), unsigned(row)], 2 * n + i
            if math.isnan(number):
                continue
            if entry := _reflect(array, at, left, height, height, place, own.weights, exact):
                noise = (number - array[unsigned(base + place)]) / entry
                for j in range(0, height, LANES):
                    store(array, base + j, LANES, load(array, base + j) + load(array, at + j) * splat(noise))
                squares, at, left = squares + noise * noise + LOG_TWO_PI, at + height, left - 1
                log_scale, scale = accumulate(log_scale, scale, abs(entry), WEIGHTS)
            elif not _agrees(system, system.in_force[phase, i], own.chosen[i], array[base:], place, number):
                squares = math.inf
            array[unsigned(base + place)] = number
            for c in range(left):
                array[unsigned(at + c * height + place)] = 0.0
        results.logs[row] = -squares / 2 - log_scale - math.log(scale)
        if not keep:
            _report(array, base, at, left, height, row, results)
        for i in range(n):
            state[unsigned(1 + i)] = array[unsigned(base + system.carried[i])]
        rank = _triangulate(array, at, left, height, height, system.carried, state, own.weights, exact)
        own.shapes[index, _RANK_IN], own.shapes[index, _OBSERVED] = rank_in, rank_in + k - left
        own.shapes[index, _RANK_OUT] = rank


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
    for row in range(span[1] - 1, span[0] - 1, -1):
        index = row - span[0]
        base, observed = index * len(own.transition), own.shapes[index, _OBSERVED]
        # After the end of a sequence, nothing more is learned of any noise.
        going_on = row + 1 < len(given.steps) and given.steps[row + 1] > 0
        passed, rank = own.shapes[index, _RANK_OUT] * going_on, int(later[0]) * going_on
        at, rest = base + (1 + observed) * height, own.shapes[index, _RANK_IN] + k - observed - passed
        for j in range(0, height, LANES):
            store(smoothed, j, LANES, load(array, base + j) + _combine(array, at + j, height, later, 1, passed, False))
            for c in range(1, rank + 1):
                store(smoothed, c * height + j, LANES, _combine(array, at + j, height, later, 1 + c * n, passed, False))
            for c in range(rest):
                store(smoothed, (1 + rank + c) * height + j, LANES, load(array, at + (passed + c) * height + j))
        _report(smoothed, 0, height, rank + rest, height, row, results)
        if len(results.blocks):
            _add_statistics(system, given, row, rank + rest, own, results)
        for i in range(n):
            later[unsigned(1 + i)] = smoothed[unsigned(i)]
        _triangulate(smoothed, height, rank + rest, height, n, noises, later, own.weights, False)
