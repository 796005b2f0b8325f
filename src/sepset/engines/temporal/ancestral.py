"""Sequences drawn from a dynamic network, each variable after its parents."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.gaussian.regressions import Regressions
from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import Tracker
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Packed
from sepset.runtime.jit import lean_kernel
from sepset.runtime.random import uniform

_COPIED = -1  # in place of the node of a static variable
_CELLS_AT_ONCE = 1 << 22


class _Schedule(NamedTuple):
    """In phase p, the variables `draws[start[p]:start[p + 1], 0]` are drawn in turn, from the nodes beside them."""

    phases: Ints
    start: Ints
    draws: Ints
    meanings: Ints  # (positions, 2): each one's variable and lag. A helper is a variable of its own.


def draw_sequences(tracker: Tracker, steps: Ints, rng: np.random.Generator) -> Series:
    template, packed = tracker.template, tracker.summing.packed
    n, own = template.n, len(template.meanings)
    meanings = [*template.meanings, *((n + helper, 0) for helper in range(len(packed.at) - own))]
    draws = [list[tuple[int, int]]() for _ in template.phases]
    for phase, listed in zip(template.phases, draws):
        for v in template.in_order(phase):
            chain = [template.in_force(phase).get(v, _COPIED)]
            while chain[-1] != _COPIED and (helpers := [u for u in packed.graph.scope(chain[-1])[:-1] if u >= own]):
                chain += helpers
            listed += [(v if node == _COPIED else meanings[node][0], node) for node in reversed(chain)]
    arrays = template.phases, starts([*map(len, draws)]), [pair for each in draws for pair in each], meanings
    schedule = _Schedule(*(np.array(each, np.int64) for each in arrays))
    codes = np.full((n + len(packed.at) - own, len(steps)), -1, np.int32)
    numbers, gaussians = np.full((n * bool(tracker.gaussians), len(steps)), np.nan), sorted(tracker.gaussians)
    numbers[gaussians] = rng.standard_normal((len(gaussians), len(steps)))
    empty = np.zeros(len(packed.at) + 1, np.int64)
    nodes = tracker.regressions.nodes if gaussians else Regressions(packed.graph, empty, empty, np.empty(0), empty)
    key, at_once = int(rng.integers(2**62)), max(1, _CELLS_AT_ONCE // len(codes))
    for first in range(0, len(steps), at_once):
        _draw(schedule, packed, nodes, steps, (first, min(first + at_once, len(steps))), key, codes, numbers)
    return Series(codes[:n], numbers, steps)


@lean_kernel
def _draw(
    schedule: _Schedule,
    tables: Packed,
    nodes: Regressions,
    steps: Ints,
    span: tuple[int, int],
    key: int,
    codes: NDArray[np.int32],
    numbers: Floats,
) -> None:
    """A Gaussian's row of `numbers` holds standard noise at first."""
    graph, meanings = tables.graph, schedule.meanings
    for row in range(span[0], span[1]):
        phase = len(schedule.phases) - 1
        while schedule.phases[phase] > steps[row]:
            phase -= 1
        for draw in range(schedule.start[phase], schedule.start[phase + 1]):
            v, node = schedule.draws[draw, 0], schedule.draws[draw, 1]
            if node == _COPIED:
                codes[v, row] = codes[v, row - 1]
                if len(numbers):
                    numbers[v, row] = numbers[v, row - 1]
                continue
            is_gaussian = node < len(nodes.split) and nodes.at[node + 1] > nodes.at[node]
            # Unfolding moves the tables' scopes, but not those of the regressions.
            scope = nodes.graph if is_gaussian else graph
            end, state = scope.start[node + 1] - 1, 0
            split = nodes.split[node] if is_gaussian else end
            for u in scope.variables[scope.start[node] : split]:
                state = state * scope.cards[u] + int(codes[meanings[u, 0], row - meanings[u, 1]])
            if is_gaussian:
                at, mean = nodes.at[node] + state * (end - split + 2), 0.0
                for u in scope.variables[split:end]:
                    mean += nodes.values[at] * numbers[meanings[u, 0], row - meanings[u, 1]]
                    at += 1
                numbers[v, row] = mean + nodes.values[at] + nodes.values[at + 1] * numbers[v, row]
                continue
            at, left = tables.at[node] + state * graph.cards[node], uniform(key + row * len(codes) + v)
            for i in range(graph.cards[node]):
                if left >= 0 and tables.values[at + i] > 0:
                    codes[v, row] = i
                left -= tables.values[at + i]
