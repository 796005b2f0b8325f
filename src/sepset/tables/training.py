"""A table with no model yet: its variables and their states are found in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_weights
from sepset.model.labels import (
    MISSING,
    Labels,
    as_label,
    as_labels,
    assign_states,
    is_missing,
    is_null,
    label_for,
    numbered,
    one_or_many,
    sorted_by_spelling,
)
from sepset.options import check_count, thread_count
from sepset.tables.columns import encode_cells
from sepset.tables.frames import Coded, Frame, as_frame
from sepset.typing import Label

MOST_STATES, MOST_NUMBERS = 200, 20  # distinct values in a column whose states are not declared
_NUMBER = re.compile(r"[+-]?(\d[\d.,' ]*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_LEADING_ZERO = re.compile(r"0\d")


class Data(NamedTuple):
    names: Labels
    states: list[Labels]
    codes: NDArray[np.int32]  # (variables, rows), -1 where a cell is missing
    weights: Floats

    @property
    def cards(self) -> Ints:
        return np.array([len(states) for states in self.states], np.int64)

    def distinct(self) -> Data:
        """Each distinct row once, with the total of its weights. Rows that weigh nothing go."""
        from sepset.engines.counting import distinct_rows

        rows, weights = distinct_rows(self.codes, self.weights)
        return self._replace(codes=self.codes.take(rows, axis=1), weights=weights)


def states_of_column(coded: Coded, name: Label, most_numbers: int = MOST_NUMBERS) -> Labels:
    """A categorical column's own states, or else the sorted labels that occur."""
    what = f"each value of the column {name!r}"
    if coded.categorical:
        labels = [as_label(label_for(value), what) for value in coded.values if not is_null(value)]
        groups = [labels] if coded.ordered else [sorted(group, key=str) for group in sorted_by_spelling(labels)]
        found = tuple(dict.fromkeys(label for group in groups for label in group))
    else:
        if len(coded.values) > most_numbers:
            _refuse_measurements(coded.values, name)
        values = (as_label(label_for(value), what) for value in coded.values if not is_missing(value))
        groups = sorted_by_spelling(value.strip() if isinstance(value, str) else value for value in values)
        found = tuple(_one_spelling(group, name) for group in groups)
    if not found:
        raise InputError(f"the column {name!r} is empty: declare its states, or leave it out with ignore=[{name!r}]")
    return Labels(found)


def _refuse_measurements(values: Sequence[Any], name: Label) -> None:
    advice = (
        " Bin it or drop it, or if each value is a state, make the column categorical. To fit or learn a structure, you"
        f" may instead pass ignore=[{name!r}] or states={{{name!r}: [...]}}"
    )
    count = sum(not is_missing(value) for value in values)
    if count > MOST_STATES:
        raise InputError(
            f"the column {name!r} has {count:,} distinct values, and the limit is {MOST_STATES}:"
            f" it looks like measurements or ids.{advice}"
        )
    numbers = {text for value in values if _NUMBER.fullmatch(text := str(label_for(value)).strip())}
    if len(numbers) > MOST_NUMBERS and not any(map(_LEADING_ZERO.match, numbers)):  # Codes have those.
        raise InputError(
            f"the column {name!r} has {len(numbers):,} distinct numbers, and with more than {MOST_NUMBERS} it is taken"
            f" for a measurement or an id.{advice}"
        )


def _one_spelling(group: Iterable[Label], name: Label) -> Label:
    """The label of values that match one another. A number and its own text are one; other spellings may not be."""
    spellings = {str(label): label for label in sorted(group, key=lambda label: not isinstance(label, str))}
    if len(spellings) > 1:
        listed = list(spellings.values())
        raise InputError(
            f"the column {name!r} holds {', '.join(map(repr, listed))}, which could be one state or {len(listed)}."
            f" Declare all of its states, with states={{{name!r}: [...]}}: list each of these to keep them apart,"
            " or one to merge them. A categorical column keeps them apart too"
        )
    return spellings.popitem()[1]


def declared_states(names: Labels, states: Any) -> list[Labels | None]:
    """As `assign_states`, where a number in a mapping stands for that many states."""
    if isinstance(states, Mapping):
        states = {
            name: range(check_count(own, "a number of states")) if isinstance(own, int | np.integer) else own
            for name, own in states.items()
        }
    return assign_states(names, states)


def columns_for(frame: Frame, names: Labels, hidden: Sequence[int] = ()) -> dict[int, int]:
    """The variable of each column that has one."""
    columns: dict[int, int] = {}
    for column, name in enumerate(frame.names):
        if names.matches(name) and (v := names.variable(name)) not in hidden:
            if v in columns.values():
                raise InputError(f"two columns are both the variable {names.labels[v]!r}")
            columns[column] = v
    if absent := set(range(len(names))) - {*columns.values(), *hidden}:
        name, spelt = names.labels[min(absent)], Labels(tuple(map(str, frame.names)))
        advice = f"did you mean {near[0]!r}? " if (near := spelt.nearest(name)) else ""
        if any(map(names.matches, frame.index_names)):
            advice = "to use the frame's index, call reset_index(); "
        raise InputError(
            f"the variable {name!r} has no column; {advice}if it is never observed, pass hidden=[{name!r}]"
        )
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
    most_numbers: int = MOST_NUMBERS,
) -> Data:
    """The cells of these variables. A hidden one has no column, and two states unless it has declared ones."""
    frame = as_frame(table)
    columns = columns_for(frame, names, hidden)
    states = list(declared or [None] * len(names))

    def states_of(v: int, coded: Coded) -> Labels:
        found = states[v] = states[v] or states_of_column(coded, names.labels[v], most_numbers)
        return found

    cells = encode_cells(frame, columns, names, states_of, thread_count(threads)).checked()
    if list(columns.values()) != list(range(len(names))):
        cells, observed = np.full((len(names), frame.n_rows), MISSING, np.int32), cells
        cells[list(columns.values())] = observed
    return Data(names, [each or numbered(2) for each in states], cells, row_weights(frame, weights))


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
