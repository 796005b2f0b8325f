"""The discrete part of a dynamic network: which step each row runs, and the passes over the rows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.limits import Limits, check_time
from sepset.engines.temporal.checkpoints import backwards, forwards
from sepset.engines.temporal.interface import Interface, Pattern, Step
from sepset.engines.temporal.kernels import Inputs, Messages, Mode, Outputs
from sepset.engines.temporal.programs import StepProgram, Wanted, too_wide
from sepset.engines.temporal.series import Series
from sepset.errors import TooExpensive
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Packed
from sepset.model.template import Template
from sepset.runtime.jit import Kernel
from sepset.runtime.memory import format_bytes
from sepset.runtime.recent import Recent

_MOST_PLANS = 256
# In entries of a message: one that is narrow enough for any findings, and the price of planning one more step.
_NARROW, _PLAN_ENTRIES = 4096, 100_000
_PYTHON_SECONDS = 3e-7  # for each multiply-add of a step's cost, in a kernel that is not compiled
_NOTHING = np.empty(0)


class Plans:
    """The steps and programs of one network. They hold none of its numbers."""

    def __init__(self, template: Template, packed: Packed) -> None:
        self.template, self.packed = template, packed
        self.with_children = frozenset().union(*template.sources.values())
        # Each step differs until the longest lag is reached. A cache too small for them all would never be hit.
        most = _MOST_PLANS + 2 * template.phases[-1]
        self._steps, self._programs = Recent[Step](most), Recent[StepProgram](2 * most)
        self._narrow = Recent[bool](_MOST_PLANS)

    def step(self, pattern: Pattern, before: Interface) -> Step:
        return self._steps.get((pattern, before), Step, self.template, self.packed, pattern, before)

    def program(self, step: Step, wanted: Wanted, closing: bool) -> StepProgram:
        return self._programs.get(
            (step, wanted, closing), StepProgram, step, wanted, closing, step.after == step.before
        )

    def course(self, pattern: Pattern, before: Interface, first: int, count: int) -> list[Step]:
        """The steps from `first` on, until one would repeat for ever."""
        steps, template = list[Step](), self.template
        for t in range(first, first + count):
            steps.append(step := self.step(pattern._replace(phase=template.phase(t)), before))
            if t >= template.phases[-1] and step.after == before:
                break
            before = step.after
        return steps

    def is_narrow(self, pattern: Pattern) -> bool:
        """Whether the messages stay small, however long the sequence."""
        return self._narrow.get(pattern, self._is_narrow, pattern)

    def _is_narrow(self, pattern: Pattern) -> bool:
        steps = self.course(pattern, (), 0, 2 * self.template.phases[-1] + self.template.n + 2)
        return max(step.size_after for step in steps) <= _NARROW


class Carried(NamedTuple):
    """The message out of the last row so far."""

    interface: Interface = ()
    message: Floats = _NOTHING
    log_rest: float = 0.0  # minus the log of its total


class Course(NamedTuple):
    """Row r runs `steps[kinds[r]]`. Taken by their levels, the rows of all sequences that share a step run together."""

    steps: list[Step]
    kinds: Ints
    levels: Ints | None = None

    def entries(self) -> float:
        sizes = np.array([min(step.size_after, 1e300) for step in self.steps], np.float64)
        return float(sizes @ np.bincount(self.kinds, minlength=len(sizes))) + _PLAN_ENTRIES * len(sizes)


def chart(plans: Plans, series: Series, pattern: Pattern, asked: frozenset[int], before: Interface | None) -> Course:
    """One step for all rows, if that is cheap; or else one for each pattern of gaps in the variables that are parents.

    `pattern.known` are observed in every row. A sequence that goes on from `before` may have gaps in any, later on.
    """
    steps = series.steps[series.first :]
    if before is not None and plans.is_narrow(general := pattern._replace(known=frozenset())):
        pattern = general
    elif before is not None:
        pattern = pattern._replace(known=pattern.known & plans.with_children)
    found = plans.course(pattern, before or (), steps.item(0), int(steps.max()) - steps.item(0) + 1)
    kinds = np.minimum(steps - steps.item(0), len(found) - 1)
    course = Course(found, kinds, kinds)
    if max(step.size_after for step in found) > _NARROW:
        return _by_gaps(plans, series, pattern, asked, before or (), course.entries()) or course
    return course


def _by_gaps(
    plans: Plans, series: Series, pattern: Pattern, asked: frozenset[int], before: Interface, most_entries: float
) -> Course | None:
    parents = np.array(sorted(plans.with_children - pattern.known), np.int64)
    seen = np.ascontiguousarray(series.codes[parents, series.first :].T >= 0)
    if not seen.any() and series.ahead is None:
        return None
    ahead = [False] * len(seen) if series.ahead is None else series.ahead[series.first :].tolist()
    kinds, steps, entries = list[int](), list[Step](), 0
    known = dict[tuple[object, ...], int]()
    numbers = dict[Interface, int]()
    after, at = list[int](), -1  # Hashing an interface for each row would take longer than running the row.
    for t, own, future in zip(series.steps[series.first :].tolist(), seen, ahead):
        before, at = (before, at) if t else ((), -2)
        if (key := (phase := plans.template.phase(t), own.tobytes(), future, at)) not in known:
            active = plans.template.ancestors(asked) if future else pattern.active
            step = plans.step(
                Pattern(phase, pattern.known.union(parents[own].tolist()), active, pattern.locals), before
            )
            known[key], entries = len(steps), entries + _PLAN_ENTRIES
            steps.append(step)
            after.append(numbers.setdefault(step.after, len(numbers)))
        kinds.append(kind := known[key])
        before, at = steps[kind].after, after[kind]
        if (entries := entries + steps[kind].size_after) > most_entries:
            return None
    return Course(steps, np.array(kinds))


class DiscretePasses:
    """One question about some sequences. Its answers are in `values`, `counts`, `scales` and `totals`."""

    def __init__(
        self, plans: Plans, course: Course, inputs: Inputs, series: Series, wanted: Wanted, width: int, limits: Limits
    ) -> None:
        self._plans, self._course, self._inputs, self._wanted, self._limits = plans, course, inputs, wanted, limits
        self._span, self._going_on = range(series.first, series.n_rows), False
        widest = max(step.size_after for step in course.steps)
        self._check_memory(widest, 32 * widest)
        self.message_bytes = self.row_bytes = 8 * widest + 40
        self._passing = Wanted(wanted.findings) if not wanted.backward else wanted
        self._programs = dict[tuple[int, bool], StepProgram]()
        self._sizes = np.array([step.size for step in course.steps])
        self._last = np.append(series.steps[series.first + 1 :] == 0, True)
        self.values = np.zeros((series.n_rows, width))
        self.counts = np.zeros(len(inputs.tables) * wanted.counting)
        # The log Z of a sequence up to some row is the sum of the earlier rows' scales, and that row's total.
        self.scales, self.totals = np.zeros(series.n_rows), np.zeros(series.n_rows)
        self._closing_all = False
        self._check_cost()

    def _check_memory(self, entries: int, needed: float) -> None:
        if needed > max(self._limits.memory, 2**20):
            raise too_wide(entries, f", and max_memory is {format_bytes(self._limits.memory)}")

    def _check_cost(self) -> None:
        course, cost, peak = self._course, 0.0, 0
        counts = np.bincount(course.kinds[~self._last], minlength=len(course.steps)).tolist()
        for kind, count in enumerate(counts):
            program = self._program(kind, closing=not count)
            cost, peak = cost + (1 + count) * program.cost, max(peak, program.peak_bytes)
        self._check_memory(self.message_bytes // 8 - 5, peak)
        try:
            check_time(f"tracking {len(self._span):,} steps exactly", cost, self._limits)
        except TooExpensive as error:
            raise TooExpensive(f"{error} LoopyBP gives an approximate answer.") from None
        self._limits = self._limits._replace(memory=max(self._limits.memory - peak, self._limits.memory // 2))
        Kernel.foresee(_PYTHON_SECONDS * cost)

    def _program(self, kind: int, closing: bool) -> StepProgram:
        if (kind, closing) not in self._programs:
            wanted = self._wanted if closing else self._passing
            self._programs[kind, closing] = self._plans.program(self._course.steps[kind], wanted, closing)
        return self._programs[kind, closing]

    def filter(self, carried: Carried | None, every_row: bool) -> Carried | None:
        """Closes each sequence at its last row, or at every one. A sequence that was `carried` in is carried out."""
        self._closing_all, self._going_on = every_row, carried is not None
        message = forwards(self, self._span, carried.message if carried else _NOTHING, self._limits)
        after = self._course.steps[self._course.kinds.item(-1)].after
        return carried and Carried(after, message, self.scales.item(-1) - self.totals.item(-1))

    def smooth(self) -> None:
        backwards(self, self._span, _NOTHING, _NOTHING, self._limits)

    def log_likelihood(self) -> float:
        return float(self.scales.sum() + self.totals[self._span.start :][self._last].sum())

    def log_likelihoods(self, carried: Carried | None) -> Floats:
        """Of each row given the earlier ones, once every row has been closed. After an impossible one they are NaN."""
        scales, totals = self.scales[self._span.start :], self.totals[self._span.start :]
        with np.errstate(invalid="ignore"):
            rest = np.where(self._last, 0, scales - totals)[:-1]
            logs: Floats = totals + np.append(carried.log_rest if carried else 0.0, rest)
        return logs

    def forward(self, span: range, message: Floats) -> Floats:
        messages, rows, last = self._passed(span, message)
        if not self._wanted.backward:
            self._close(messages, rows if self._closing_all else rows[last])
        return messages.values[messages.at[-2] :].copy()

    def backward(self, span: range, message: Floats, later: Floats) -> Floats:
        messages, rows, last = self._passed(span, message)
        messages.values[messages.at[-2] :] = later
        self._close(messages, rows[last])
        for kind, own in reversed(list(self._runs(rows[~last]))):
            self._run(kind, messages, own[::-1].copy(), Mode.BACKWARD)
        return messages.values[: messages.at[1]].copy()

    def _passed(self, span: range, message: Floats) -> tuple[Messages, Ints, Ints]:
        """The messages into these rows and out of the last; the rows; and which of them end a sequence."""
        own = slice(span.start - self._span.start, span.stop - self._span.start)
        kinds, last, rows = self._course.kinds[own], self._last[own], np.arange(span.start, span.stop)
        passing = np.ones_like(last) if self._going_on else ~last
        at = starts(np.append(self._sizes[kinds], self._course.steps[kinds.item(-1)].size_after * passing.item(-1)))
        messages = Messages(np.empty(at.item(-1)), at, span.start)
        messages.values[: len(message)] = message
        for kind, some in self._runs(rows[passing]):
            self._run(kind, messages, some, Mode.FORWARD)
        return messages, rows, last

    def _runs(self, rows: Ints, keys: Ints | None = None) -> Iterator[tuple[int, Ints]]:
        """The rows in stretches that share a step, each row after the one before it in its sequence."""
        keys, first = self._course.levels if keys is None else keys, self._span.start
        if len(rows) > 1 and keys is not None:
            rows = rows[np.argsort(keys[rows - first], kind="stable")]
        kinds = self._course.kinds[rows - first]
        cuts = [0, *(np.flatnonzero(kinds[1:] != kinds[:-1]) + 1).tolist(), len(rows)] if len(rows) else []
        return ((kinds.item(begin), rows[begin:end]) for begin, end in pairwise(cuts))

    def _close(self, messages: Messages, rows: Ints) -> None:
        for kind, own in self._runs(rows, self._course.kinds):
            self._run(kind, messages, own, Mode.CLOSE)

    def _run(self, kind: int, messages: Messages, rows: Ints, mode: Mode) -> None:
        logs = self.totals if mode == Mode.CLOSE else self.scales
        outputs = Outputs(logs, self.values.reshape(-1), self.values.shape[1], self.counts)
        self._program(kind, mode == Mode.CLOSE).run(self._inputs, messages, outputs, rows, mode)
