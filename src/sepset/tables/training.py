"""A table with no model yet: its variables and their states are found in it."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Flags, Floats, Ints, as_weights
from sepset.model.intervals import Bins, Intervals
from sepset.model.labels import (
    MISSING,
    Labels,
    as_label,
    as_labels,
    is_missing,
    is_null,
    label_for,
    numbered,
    one_or_many,
    sorted_by_spelling,
)
from sepset.model.states import REAL, assign_states
from sepset.options import check_count, thread_count
from sepset.tables.columns import encode_cells
from sepset.tables.frames import Coded, Frame, as_frame
from sepset.tables.numbers import is_measurement, plainly_measured
from sepset.tables.remedies import bad_column
from sepset.typing import Label

MOST_STATES = 200  # distinct values in a column whose states are not declared
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})(?!\d)")


class Data(NamedTuple):
    names: Labels
    states: list[Labels]
    codes: NDArray[np.int32]  # (variables, rows), -1 where a cell is missing. A Gaussian has the state 0.
    weights: Floats
    numbers: Floats = np.empty((0, 0))  # (Gaussians, rows), NaN where a cell is missing

    @property
    def cards(self) -> Ints:
        return np.array([len(states) or 1 for states in self.states], np.int64)

    @property
    def gaussians(self) -> list[int]:
        return [v for v, states in enumerate(self.states) if states is REAL]

    def taken(self, rows: Ints | Flags) -> Data:
        """Some of the rows, by their positions or by a mask."""
        places = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64, copy=False)
        numbers = self.numbers.take(places, axis=1) if len(self.numbers) else self.numbers
        return self._replace(codes=self.codes.take(places, axis=1), weights=self.weights[places], numbers=numbers)

    def distinct(self) -> Data:
        """Each distinct row of states once, with the total of its weights. Numbers, and rows that weigh nothing, go."""
        from sepset.engines.counting import distinct_rows

        rows, weights = distinct_rows(self.codes, self.weights)
        return Data(self.names, self.states, self.codes.take(rows, axis=1), weights)


def states_of_column(coded: Coded, name: Label, measuring: bool = True) -> Labels:
    """A categorical column's own states; REAL for a measurement; or else the sorted labels that occur."""
    if isinstance(coded.values, Intervals):
        return Bins(coded.values)
    what = f"each value of the column {name!r}"
    if coded.categorical:
        labels = [as_label(label_for(value), what) for value in coded.values if not is_null(value)]
        groups = [labels] if coded.ordered else [sorted(group, key=str) for group in sorted_by_spelling(labels)]
        found = tuple(dict.fromkeys(label for group in groups for label in group))
    else:
        _refuse_times(coded.values[:MOST_STATES], name)
        if measuring and is_measurement(coded):
            return REAL
        if len(coded.values) > MOST_STATES:
            _refuse_many(coded, name)
        values = (as_label(label_for(value), what) for value in coded.values if not is_missing(value))
        groups = sorted_by_spelling(value.strip() if isinstance(value, str) else value for value in values)
        found = tuple(_one_spelling(group, name) for group in groups)
    if not found:
        raise bad_column(f"the column {name!r} is empty", {"": "fill it or drop it"} | _declare_or_ignore(name))
    return Labels(found)


def _declare_or_ignore(name: Label) -> dict[str, str]:
    return {"ignore": f"pass ignore=[{name!r}]", "states": f"pass states={{{name!r}: [...]}}"}


def _refuse_times(values: Sequence[Any], name: Label) -> None:
    if any(isinstance(value, _TIMES) and not is_null(value) for value in values):
        raise _of_times(name)


def _of_times(name: Label) -> InputError:
    remedy = "drop it, or put in its place a number or a label, such as the year or the weekday"
    fault = f"the column {name!r} holds dates or times, which are neither states nor numbers"
    return bad_column(fault, {"": remedy, "ignore": _declare_or_ignore(name)["ignore"]})


def _refuse_many(coded: Coded, name: Label) -> None:
    values = [value for value in coded.values if not is_missing(value)]
    if len(values) <= MOST_STATES:
        return
    if all(isinstance(value, str) and _DATE.match(value) for value in values):
        raise _of_times(name)
    fault = f"the column {name!r} has {len(values):,} distinct values, and the limit is {MOST_STATES}"
    if is_measurement(coded):
        remedies = {"": "cut it with pandas.cut", "states": f"pass states={{{name!r}: Intervals([...])}}"}
        raise bad_column(f"{fault}: it is a measurement", remedies)
    remedy = "drop it, or if each value is a state, make the column categorical"
    raise bad_column(f"{fault}: it looks like ids", {"": remedy} | _declare_or_ignore(name))


def _one_spelling(group: Iterable[Label], name: Label) -> Label:
    """The label of values that match one another. A number and its own text are one; other spellings may not be."""
    spellings = {str(label): label for label in sorted(group, key=lambda label: not isinstance(label, str))}
    if len(spellings) > 1:
        listed = list(spellings.values())
        raise bad_column(
            f"the column {name!r} holds {', '.join(map(repr, listed))}, which could be one state or {len(listed)}",
            {
                "": "spell them alike, or make the column categorical to keep them apart",
                "states": f"declare all of its states, with states={{{name!r}: [...]}}: list each of these to keep"
                " them apart, or one to merge them",
            },
        )
    return spellings.popitem()[1]


def declared_states(names: Labels, states: Any) -> list[Labels | None]:
    """As `assign_states`, where a number in a mapping stands for that many states, and no states for a Gaussian."""
    if isinstance(states, Mapping):
        states = {
            name: range(check_count(own, "a number of states")) if isinstance(own, int | np.integer) else own
            for name, own in states.items()
        }
    return assign_states(names, states, range(len(names)) if isinstance(states, Mapping) else ())


def columns_for(frame: Frame, names: Labels, hidden: Sequence[int] = ()) -> dict[int, int]:
    """The variable of each column that has one."""
    columns, taken = dict[int, int](), set[int]()
    for column, name in enumerate(frame.names):
        if ((type(name) is str and name in names.exact) or names.matches(name)) and (
            v := names.variable(name)
        ) not in hidden:
            if v in taken:
                raise InputError(f"two columns are both the variable {names.labels[v]!r}")
            columns[column] = v
            taken.add(v)
    if absent := set(range(len(names))) - {*columns.values(), *hidden}:
        name, spelt = names.labels[min(absent)], Labels(tuple(map(str, frame.names)))
        advice = f"did you mean {near[0]!r}? Rename that" if (near := spelt.nearest(name)) else "add one"
        if any(map(names.matches, frame.index_names)):
            advice = "to use the frame's index, call reset_index()"
        remedies = {"": advice, "hidden": f"if it is never observed, pass hidden=[{name!r}]"}
        raise bad_column(f"the variable {name!r} has no column", remedies)
    return columns


def row_weights(frame: Frame, weights: Any) -> Floats:
    if weights is None:
        return np.ones(frame.n_rows)
    if isinstance(weights, str):
        coded = frame.coded(Labels(tuple(frame.names)).variable(weights))
        weights = np.array([*coded.values, None], object)[coded.codes]
    elif hasattr(weights, "iloc") and hasattr(frame.table, "iloc") and not weights.index.equals(frame.table.index):
        rows = frame.table.index
        if not (weights.index.is_unique and rows.isin(weights.index).all()):
            raise InputError("weights has other labels than the frame's rows; to go by position, pass its .to_numpy()")
        weights = weights.loc[rows]
    found = as_weights(weights, "weights") if frame.n_rows else np.empty(0)
    if found.shape != (frame.n_rows,):
        raise InputError(f"weights must have one number for each of the {frame.n_rows:,} rows, not shape {found.shape}")
    return found


def read_data(
    table: Any,
    names: Labels,
    declared: Sequence[Labels | None] = (),
    hidden: Sequence[int] = (),
    weights: Any = None,
    threads: int | None = None,
    measuring: bool = True,
) -> Data:
    """The cells of these variables. A hidden one has no column, and two states unless it has declared ones.

    Without `measuring`, each distinct number is a state.
    """
    frame = as_frame(table)
    columns = columns_for(frame, names, hidden)
    states = list(declared or [None] * len(names))

    for column in plainly_measured(frame, [column for column, v in columns.items() if measuring and states[v] is None]):
        states[columns[column]] = REAL

    def find_states(v: int, coded: Coded) -> Labels:
        found = states[v] = states_of_column(coded, names.labels[v], measuring)
        return found

    columns = dict(sorted(columns.items(), key=lambda pair: pair[1]))
    cells = encode_cells(frame, columns, names, states, thread_count(threads), find_states)
    codes, numbers, known = cells.checked(), cells.numbers, [each or numbered(2) for each in states]
    if len(codes) < len(names):
        codes, gaussians = (
            np.zeros((len(names), frame.n_rows), np.int32),
            [v for v, own in enumerate(known) if own is REAL],
        )
        codes[list(hidden)], codes[[v for v in columns.values() if known[v] is not REAL]] = MISSING, cells.codes
        if len(numbers) < len(gaussians):
            numbers = np.full((len(gaussians), frame.n_rows), np.nan)
            numbers[[i for i, v in enumerate(gaussians) if v not in hidden]] = (
                cells.numbers if len(cells.numbers) else np.nan
            )
        if len(numbers) and (cells.gaps or len(cells.numbers) < len(numbers)):
            codes[gaussians] = -np.isnan(numbers).astype(np.int32)
    return Data(names, known, codes, row_weights(frame, weights), numbers)


def netica_columns(table: Any, weights: Any, ignore: Any, variables: Labels | None) -> tuple[Any, list[Any]]:
    """The weights and the columns to ignore, given that Netica counts a row in NumCases and numbers it in IDnum."""
    ignored, names = list(one_or_many(ignore)), as_frame(table).names
    spare = [name for name in ("NumCases", "IDnum") if name in names and not (variables and variables.matches(name))]
    spare = [name for name in spare if not Labels(tuple(ignored)).matches(name)]
    weights = "NumCases" if weights is None and "NumCases" in spare else weights
    return weights, ignored + [name for name in spare if not (isinstance(weights, str) and weights == name)]


def column_names(table: Any, but: Sequence[Any] = ()) -> Labels:
    names = Labels(as_labels(as_frame(table).names, "the columns' names"))
    left_out = {names.variable(name) for name in but}
    return Labels(tuple(name for column, name in enumerate(names.labels) if column not in left_out))
