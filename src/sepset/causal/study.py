"""The columns and rows that an average effect is estimated from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

import numpy as np

from sepset.causal.diagram import Nodes
from sepset.causal.formula import Formula, mentioned
from sepset.causal.question import Question
from sepset.causal.strata import stratum_name
from sepset.errors import InputError, NotIdentifiable, UnknownName, counted, warn
from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.evidence import measured
from sepset.model.intervals import Bins
from sepset.model.labels import Labels
from sepset.model.states import REAL
from sepset.tables.frames import Frame, as_frame
from sepset.tables.numbers import MOST_NUMBERS
from sepset.tables.remedies import offering
from sepset.tables.training import Data, declared_states, read_data


class Study(NamedTuple):
    """Column 0 of the data is the outcome, and the treatments come next."""

    data: Data
    axes: list[int]  # each column's variable in the formula
    formula: Formula | None  # None if the graph itself shows that there is no effect
    adjusted: list[int] | None  # columns, or None if there is no adjustment set
    outcome: Floats  # a number for each row, NaN at a gap
    binary: bool
    arms: tuple[dict[int, int], dict[int, int]]  # the treated's states, and the controls'
    subgroup: dict[int, Ints]  # Its states, if the formula needs the other rows too. If not, those are gone.
    title: str
    assumptions: tuple[str, ...]

    def arm(self, which: int) -> Flags:
        """The rows that have an outcome, and the treated's states (0) or the controls' (1)."""
        matching = [self.data.codes[i] == state for i, state in self.arms[which].items()]
        return np.asarray(np.all([self.data.codes[0] >= 0, *matching], axis=0))

    def arm_name(self, which: int) -> str:
        return stratum_name(self.data, self.arms[which].items()) + " and an outcome" * bool(self.gappy([0]))

    def gappy(self, columns: Iterable[int]) -> list[int]:
        return [i for i in columns if self.data.codes[i].min() < 0]

    def listed(self, columns: Iterable[int]) -> str:
        return ", ".join(repr(self.data.names.labels[i]) for i in columns)

    def at_random(self, gappy: list[int], causes: Iterable[int]) -> str:
        """The assumption under which the rows without these gaps can stand in for those with them."""
        count = self.data.weights[(self.data.codes[gappy] < 0).any(axis=0)].sum()
        how = f"at random given {shown}" if (shown := self.listed(causes)) else "completely at random"
        return f"the gaps in {self.listed(gappy)} ({counted(math.ceil(count), 'row')}) are missing {how}"


def numbers_of(data: Data, column: int) -> Floats | None:
    """Each row's number, with NaN at a gap; or None if the column's labels are not numbers."""
    if (states := data.states[column]) is REAL:
        return np.asarray(data.numbers[data.gaussians.index(column)])
    moments = None if isinstance(states, Bins) else states.moments()
    return None if moments is None else np.append(moments[0], np.nan)[data.codes[column]]


def read_study(question: Question, table: Any, weights: Any, states: Any) -> Study:
    names, diagram, frame = question.names, question.diagram, as_frame(table)
    y, x, given = frozenset([question.outcome]), question.treatments, frozenset(question.given)
    if not frame.n_rows:
        raise InputError("the table has no rows")
    sets = diagram.adjustments(y, x, given)
    chosen = _with_columns(sets, names, frame) | given if sets else None
    formula = diagram.effect(y, x, [chosen]) if chosen is not None else _unadjusted(question)

    # In the order of their names, so that the order of neither columns nor edges changes the result.
    rest = given | (mentioned(formula) if formula else set[int]())
    axes = [v for part in (y, x, rest - x - y) for v in sorted(part, key=lambda v: str(names.labels[v]))]
    declared = declared_states(names, states)
    with offering("states"):
        data = read_data(
            frame, Labels(tuple(names.labels[v] for v in axes)), [declared[v] for v in axes], weights=weights
        )
    treated, control = (
        {axes.index(v): _treatment_state(data, axes.index(v), arm[v]) for v in axes if v in x}
        for arm in (question.treated, question.control)
    )
    if treated == control:
        raise InputError(f"treated and control are both {stratum_name(data, treated.items())}")

    conditions = {axes.index(v): value for v, value in question.given.items()}
    members = {i: _members(data, i, value) for i, value in conditions.items()}
    where = ", ".join(_condition_name(data, i, value) for i, value in conditions.items())
    inside = np.all([data.weights > 0, *members.values()], axis=0)
    if not inside.any():
        hint = "; for a range, give a pandas.Interval" * any(data.states[i] is REAL for i in members)
        raise InputError(f"no row has {where or 'a weight above 0'}{hint}")
    if chosen is None:
        subgroup = {i: np.unique(data.codes[i, rows]).astype(np.int64) for i, rows in members.items()}
        data, assumptions = data.taken(data.weights > 0), tuple[str, ...]()
    else:
        data, subgroup, assumptions = data.taken(inside), {}, _unplaced(data, members, where)

    outcome, binary, quantity = _outcome(data)
    title = f"{quantity}, {stratum_name(data, treated.items())} against {stratum_name(data, control.items())}"
    adjusted = None if chosen is None else list(range(1 + len(x), len(axes)))
    title += f", given {where}" * bool(where)
    study = Study(data, axes, formula, adjusted, outcome, binary, (treated, control), subgroup, title, assumptions)
    for which in range(2):
        if not study.arm(which).any():
            among = f" among those with {where}" * bool(where and chosen is not None)
            raise InputError(f"no overlap: no row{among} has {study.arm_name(which)}")
    return study


def _with_columns(sets: list[Nodes], names: Labels, frame: Frame) -> Nodes:
    """The first of the sets that the table has all of. If there is none, reading the first says what is lacking."""
    present = {v for name in frame.names for v in names.matches(name)}
    return next((each for each in sets if each <= present), sets[0])


def _unadjusted(question: Question) -> Formula | None:
    """P(outcome, given | do). The treatment leaves P(given) alone, so the subgroup's effect needs just this."""
    diagram, x = question.diagram, question.treatments
    if question.outcome not in diagram.descendants(x):
        return None
    try:
        return diagram.effect(frozenset([question.outcome, *question.given]), x, [])
    except NotIdentifiable as error:
        raise NotIdentifiable(f"given {diagram.listed(question.given)}, {error}") from None


def _treatment_state(data: Data, column: int, value: Any) -> int:
    name, states = data.names.labels[column], data.states[column]
    if states is REAL:
        raise InputError(
            f"the treatment {name!r} is a measurement, with more than {MOST_NUMBERS} distinct numbers, and an effect"
            " compares two states. If each number is a dose that many rows have, make the column categorical"
        )
    try:
        return states.state(value, name)
    except UnknownName as error:
        advice = (
            ". Say which two to compare, with treated= and control=" if len(states) > 1 else ", so there is no overlap"
        )
        raise UnknownName(f"{error}{advice}") from None


def _is_range(value: Any) -> bool:
    return type(value).__name__ == "Interval"


def _members(data: Data, column: int, value: Any) -> Flags:
    """The rows that meet one condition of the subgroup."""
    name, states = data.names.labels[column], data.states[column]
    if isinstance(value, list | tuple):
        raise InputError(
            f"given has {value!r:.80} for {name!r}, which could be some states or a range: give a set of states, or a"
            " pandas.Interval"
        )
    if callable(value) or isinstance(value, slice | range):
        raise InputError(f"given needs a label, a set of labels or a pandas.Interval for {name!r}, not {value!r:.80}")
    if _is_range(value) and (numbers := numbers_of(data, column)) is not None:
        above = numbers >= value.left if value.closed_left else numbers > value.left
        return np.asarray(above & (numbers <= value.right if value.closed_right else numbers < value.right))
    values = value if isinstance(value, Set) else [str(value) if _is_range(value) else value]
    if states is REAL:
        return np.isin(data.numbers[data.gaussians.index(column)], [measured(each, name) for each in values])
    return np.isin(data.codes[column], [states.state(each, name) for each in values])


def _condition_name(data: Data, column: int, value: Any) -> str:
    shown = "|".join(sorted(map(str, value))) if isinstance(value, Set) else value
    return f"{data.names.labels[column]}{' in ' if _is_range(value) else '='}{shown}"


def _unplaced(data: Data, members: dict[int, Flags], where: str) -> tuple[str, ...]:
    """Reports the rows that may be in the subgroup or not."""
    possible = np.all([data.weights > 0, *(rows | (data.codes[i] < 0) for i, rows in members.items())], axis=0)
    if not (count := int(np.count_nonzero(possible & (data.codes[list(members)] < 0).any(axis=0)))):
        return ()
    assumption = f"the {counted(count, 'row')} whose gaps hide whether {where} can be left out, as missing at random"
    warn(f"the effect assumes that {assumption}")
    return (assumption,)


def _outcome(data: Data) -> tuple[Floats, bool, str]:
    """The outcome as numbers; whether those are only 0 and 1; and the name of their mean."""
    name, states = data.names.labels[0], data.states[0]
    if states is not REAL and len(states) <= 2:
        # A table with no event has one label only, and so has one with nothing else.
        events = states.matches(True) or (states.matches(1) if len(states) == 1 else [])
        if events or (len(states) == 1 and states.matches(0)):
            event = states.labels[events[0]] if events else type(states.labels[0])(1)
            return np.where(data.codes[0] < 0, np.nan, np.isin(data.codes[0], events)), True, f"P({name}={event})"
    if (numbers := numbers_of(data, 0)) is None:
        raise InputError(
            f"the outcome {name!r} must be numbers, or have two states of which True matches one, such as yes and no;"
            f" its states are {list(states.labels)!r:.200}. Make it a column of booleans, or use estimate() for the"
            " probability of each state"
        )
    return numbers, False, f"mean of {name}"
