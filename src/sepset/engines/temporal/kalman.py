"""The passes over Gaussian variables whose discrete parents are all observed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from sepset.engines.exact.limits import Limits, check_time, too_large
from sepset.engines.gaussian.regressions import Regressions
from sepset.engines.temporal.checkpoints import backwards
from sepset.engines.temporal.series import Series
from sepset.engines.temporal.square_roots import (
    NO_NODE,
    SHAPE_WIDTH,
    Observed,
    Results,
    Scratch,
    System,
    filter_rows,
    smooth_rows,
)
from sepset.model.arrays import Floats, Ints, aligned_empty
from sepset.model.template import Lagged, Template
from sepset.planning.search import COST_PER_SECOND
from sepset.runtime.jit import Kernel, specialised
from sepset.runtime.processor import LANES
from sepset.runtime.progress import report

_COST_AT_ONCE = 0.1 * COST_PER_SECOND  # so that Ctrl-C is seen soon
_STEP_COST, _PYTHON_SECONDS = 1000, 3e-7


class Part:
    """Gaussian variables that arcs link, at any lags."""

    def __init__(self, template: Template, nodes: Regressions, members: Sequence[int]) -> None:
        self.members = list(members)
        own = set(members)
        self.nodes = [node for node in template.nodes if template.meanings[node][0] in own]
        self.switches = sorted({u for v in members for u in template.sources[v]} - own)
        # A static variable is carried as if each step copied its last value.
        self.carried: list[Lagged] = [
            (v, lag + 1) for v in members for lag in range(template.memory[v] + (v in template.static))
        ]
        self._template, self._regressions, self._systems = template, nodes, dict[tuple[bool, bool], System]()

        self._filter_rows: Callable[..., None] = filter_rows

    def filter_rows(self, *arguments: object) -> None:
        """Finding the types of its arguments takes many times as long as a step."""
        if self._filter_rows is filter_rows:
            self._filter_rows = specialised(filter_rows, *arguments)
        self._filter_rows(*arguments)

    def system(self, smoothing: bool, counting: bool) -> System:
        if (smoothing, counting) not in self._systems:
            self._systems[smoothing, counting] = self._laid_out(smoothing, counting)
        return self._systems[smoothing, counting]

    def _laid_out(self, smoothing: bool, counting: bool) -> System:
        """The noises have rows only for the smoother; what came in, only if it goes on or its statistics are wanted."""
        template, members, phases = self._template, self.members, self._template.phases
        slots, place = {own: i for i, own in enumerate(self.carried)}, {v: i for i, v in enumerate(members)}
        first, old = len(slots) * smoothing, [(v, lag) for v, lag in slots if counting or (v, lag + 1) in slots]
        rows = {own: first + i for i, own in enumerate([*((v, 0) for v in members), *old])}

        def integers(values: object, *shape: int) -> Ints:
            return np.array(values, np.int64).reshape(shape or -1)

        return System(
            self._regressions,
            integers(template.meanings, -1, 2),
            integers([rows.get(meaning, -1) for meaning in template.meanings]),
            integers([slots.get(meaning, -1) for meaning in template.meanings]),
            integers(members),
            integers(phases),
            integers([[place[v] for v in template.in_order(t) if v in place] for t in phases], len(phases), -1),
            integers([[template.in_force(t).get(v, NO_NODE) for v in members] for t in phases], len(phases), -1),
            integers([slots.get((v, 1), -1) for v in members]),
            integers([rows.get(own, -1) for own in slots]),
            integers([rows[v, lag - 1] for v, lag in slots]),
            first,
            -(-(first + len(rows)) // LANES) * LANES,
            bool(self.switches),
            False,
        )

    def state_of(self, series: Series) -> Floats:
        """The state in which what is carried is as the rows before the first show it, or NaN where they do not."""
        state = np.zeros(1 + len(self.carried) * (1 + len(self.carried)))
        for i, (v, lag) in enumerate(self.carried if series.first else ()):
            state[1 + i] = series.numbers[v, series.first - lag] if lag <= series.first else 0.0
        return state


class KalmanPasses:
    """One question about some sequences. `targets` has each one's first entry in `moments`."""

    def __init__(
        self, system: System, part: Part, series: Series, targets: Mapping[int, int], moments: Floats, limits: Limits
    ) -> None:
        n, k = len(part.carried), len(part.members)
        size = (1 + n + k) * system.height
        self.row_bytes, self.message_bytes = 8 * (size + system.height + SHAPE_WIDTH), 8 * (1 + n + n * n)
        if 4 * self.row_bytes > max(limits.memory, 2**20):
            raise too_large("a step of the Kalman filter", 4 * self.row_bytes, limits)
        cost = _STEP_COST + 3 * size * (n + k)
        self._span, self._at_once = range(series.first, series.n_rows), max(1, int(_COST_AT_ONCE / cost))
        check_time(f"filtering {len(self._span):,} steps", cost * len(self._span), limits)
        Kernel.foresee(_PYTHON_SECONDS * cost * len(self._span))
        self._part = part
        self._system, self._limits, self._given = system, limits, Observed(series.codes, series.numbers, series.steps)
        wanted = np.array(
            [(system.first + i, targets[v]) for i, v in enumerate(part.members) if v in targets], np.int64
        )
        self.results = Results(np.zeros(series.n_rows), moments, wanted.reshape(-1, 2), np.empty(0), system.phases)
        column, wide = system.height, size + n * system.height
        sizes = size, LANES * (1 + 2 * n + k), column, size, column, wide, wide
        room = aligned_empty(sum(sizes))
        transition, weights, spare, arrays, means, smoothed, noises = (
            room[a:b] for a, b in pairwise(accumulate(sizes, initial=0))
        )
        chosen, shapes = np.zeros(k + 1, np.int64), np.empty((0, SHAPE_WIDTH), np.int64)
        self._scratch = Scratch(transition, chosen, weights, spare, arrays, means, shapes, smoothed, noises)

    def filter(self, state: Floats) -> Floats:
        return self._filtered(self._span, state, self.results)

    def smooth(self, state: Floats) -> None:
        backwards(self, self._span, state, state, self._limits)

    def _parts(self, span: range) -> list[tuple[int, int]]:
        return [(first, min(first + self._at_once, span.stop)) for first in span[:: self._at_once]]

    def _filtered(self, span: range, state: Floats, results: Results) -> Floats:
        state = state.copy()
        for part in self._parts(span):
            self._part.filter_rows(self._system, self._given, part, state, self._scratch, results)
            report("tracking", part[1] / self._span.stop)
        return state

    def forward(self, span: range, message: Floats) -> Floats:
        return self._filtered(span, message, self.results._replace(targets=self.results.targets[:0]))

    def backward(self, span: range, message: Floats, later: Floats) -> Floats:
        size, state, later = len(self._scratch.transition), message.copy(), later.copy()
        height = self._system.height
        arrays, means = aligned_empty(len(span) * size), aligned_empty(len(span) * height)
        shapes = np.empty((len(span), SHAPE_WIDTH), np.int64)
        kept = {
            part: self._scratch._replace(arrays=arrays[at * size :], means=means[at * height :], shapes=shapes[at:])
            for part in self._parts(span)
            for at in [part[0] - span.start]
        }
        for part, scratch in kept.items():
            self._part.filter_rows(self._system, self._given, part, state, scratch, self.results)
        noises = np.arange(len(self._system.carried))
        for part, scratch in reversed(kept.items()):
            smooth_rows(self._system, self._given, part, later, scratch, self.results, noises)
            report("smoothing", 1 - part[0] / self._span.stop)
        return later
