"""A table with no model yet: its variables and their states are found in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_weights
from sepset.model.labels import MISSING, Label, Labels, as_labels, distinct_labels, numbered
from sepset.query.columns import encode_cells
from sepset.query.frames import Coded, Frame, as_frame
from sepset.query.options import thread_count

MOST_STATES = 200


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


def states_of_column(coded: Coded, name: Label) -> Labels:
    """A categorical column's own, or else the sorted labels that occur."""
    if len(coded.values) > MOST_STATES and not coded.ordered:
        raise InputError(
            f"the column {name!r} has {len(coded.values):,} distinct values, and the limit is {MOST_STATES}:"
            " it looks like measurements or ids. Bin it, or drop it (--ignore), or declare its states"
        )
    if not (found := distinct_labels(coded.values, f"the column {name!r}", keep_order=coded.ordered)):
        raise InputError(f"the column {name!r} is empty, so declare its states, or drop it (--ignore)")
    return Labels(found)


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
        raise InputError(f"the variable {name!r} has no column; {advice}if it is never observed, name it in hidden")
    return columns


def row_weights(frame: Frame, weights: Any) -> Floats:
    if weights is None:
        return np.ones(frame.n_rows)
    if isinstance(weights, str):
        coded = frame.coded(Labels(tuple(frame.names)).variable(weights))
        weights = np.array([*coded.values, None], object)[coded.codes]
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
) -> Data:
    """The cells of these variables. A hidden one has no column, and two states unless it has declared ones."""
    frame = as_frame(table)
    columns = columns_for(frame, names, hidden)
    states = list(declared or [None] * len(names))

    def states_of(v: int, coded: Coded) -> Labels:
        found = states[v] = states[v] or states_of_column(coded, names.labels[v])
        return found

    cells = encode_cells(frame, columns, names, states_of, thread_count(threads)).checked()
    if list(columns.values()) != list(range(len(names))):
        cells, observed = np.full((len(names), frame.n_rows), MISSING, np.int32), cells
        cells[list(columns.values())] = observed
    return Data(names, [each or numbered(2) for each in states], cells, row_weights(frame, weights))


def column_names(table: Any, but: Sequence[Any] = ()) -> Labels:
    names = Labels(as_labels(as_frame(table).names, "the columns' names"))
    left_out = {names.variable(name) for name in but}
    return Labels(tuple(name for column, name in enumerate(names.labels) if column not in left_out))
