"""Matching a table's columns to a model's variables, and its cells to their states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Flags
from sepset.model.data import ModelData
from sepset.model.labels import MISSING, UNKNOWN, Labels, one_or_many, plain
from sepset.tables.frames import Coded, Frame
from sepset.tables.lookalikes import lookalikes

_WORTH_THREADS = 10_000  # rows. With fewer, the threads mostly wait for the GIL.


class Columns(NamedTuple):
    """The positions of a table's columns, by what they are for."""

    evidence: dict[int, int]  # column -> variable
    other: list[int]  # not variables, or ignored


class Cells(NamedTuple):
    """A table as states. A cell that is no state counts as missing."""

    codes: NDArray[np.int32]  # (columns, rows)
    bad: Flags  # the rows that have such a cell
    fault: str  # what is wrong with the first of them
    reasons: Callable[[], dict[int, list[str]]]  # what is wrong with each

    def checked(self) -> NDArray[np.int32]:
        if self.fault:
            raise InputError(self.fault)
        return self.codes


def match_columns(model: ModelData, frame: Frame, targets: Sequence[int], ignore: Any = ()) -> Columns:
    names, ignored = frame.names, Labels(tuple(dict.fromkeys(one_or_many(ignore))))
    _check_ignored(ignored, [*names, *frame.index_names], model)
    owners: dict[int, int] = {}
    other, strangers = [], []
    for column, name in enumerate(names):
        skipped = ignored.matches(name)
        if skipped or not model.names.matches(name):
            other.append(column)
            strangers += [] if skipped else [column]
            continue
        variable = model.names.variable(name)
        if owners.setdefault(variable, column) != column:
            raise InputError(
                f"the columns {names[owners[variable]]!r} and {name!r} are both the variable"
                f" {model.variables[variable]!r}"
            )
    for name in frame.index_names:
        found = [] if ignored.matches(name) else model.names.matches(name)
        if found and found[0] not in owners and found[0] not in targets:
            raise InputError(
                f"the index {name!r} could be the rows' names, or the variable {model.variables[found[0]]!r}:"
                f" call reset_index() to make it evidence, or pass ignore=[{name!r}]"
            )
    if strangers:
        _refuse_lookalikes(model, frame, strangers, sorted(set(range(len(model.names))) - {*owners, *targets}))
    if not owners:
        raise InputError(
            f"no column is a variable of the model: the columns are {_some(names)},"
            f" and the variables are {_some(model.variables)}"
        )
    return Columns({column: v for v, column in owners.items() if v not in targets}, other)


def _some(names: Sequence[Any]) -> str:
    return ", ".join([*map(repr, names[:8]), *["..."] * (len(names) > 8)]) or "none"


def _check_ignored(ignored: Labels, names: Sequence[Any], model: ModelData) -> None:
    """A slip here would leave the column in as evidence."""
    found = {i for name in names for i in ignored.matches(name)} if len(ignored) else set()
    for i, name in enumerate(ignored.labels):
        if i not in found and not model.names.matches(name):
            near = "".join(f"; did you mean {each!r}?" for each in Labels(tuple(map(str, names))).nearest(name)[:1])
            raise InputError(f"{name!r} is to be ignored, but there is no such column{near}")


def _refuse_lookalikes(model: ModelData, frame: Frame, spare: list[int], absent: list[int]) -> None:
    names, fitting = frame.names, dict[tuple[int, tuple[Any, ...]], bool]()
    titled = [v for v in absent if v in model.names.titles]
    spellings = (*(str(model.variables[v]) for v in absent), *(model.names.titles[v] for v in titled))
    pairs, absent = lookalikes(tuple(str(names[column]) for column in spare), spellings), absent + titled
    for at, which, misspelt in pairs:
        name, states = names[spare[at]], model.states[absent[which]]
        if not misspelt and (at, states.labels) not in fitting:
            fitting[at, states.labels] = _mostly_states(frame, spare[at], states)
        if misspelt or fitting[at, states.labels]:
            raise InputError(
                f"the column {name!r} is not a variable, but looks like {model.variables[absent[which]]!r}, which has"
                f" no column. Rename it, or if it is something else, pass ignore=[{name!r}]"
            )


def _mostly_states(frame: Frame, column: int, states: Labels) -> bool:
    """Whether most of the column's cells that are not empty are among these states."""
    try:
        coded = frame.coded(column)
    except (TypeError, NotImplementedError):
        return False
    counts = np.bincount(coded.codes[coded.codes >= 0].astype(np.int64), minlength=len(coded.values))
    common = np.argsort(-counts)[: 100 + 4 * len(states)]
    found = np.array([states.cell(coded.values[i]) for i in common.tolist()], np.int64)
    return bool(2 * counts[common[found >= 0]].sum() > counts.sum() - counts[common[found == MISSING]].sum())


def encode_cells(
    frame: Frame, columns: dict[int, int], variables: Labels, states_of: Callable[[int, Coded], Labels], threads: int
) -> Cells:
    from sepset.runtime.threads import each

    codes, names = np.empty((len(columns), frame.n_rows), np.int32), frame.names
    faults: list[tuple[int, int, str]] = []
    unknown: dict[int, tuple[Any, Coded]] = {}  # by column: its bad rows, and its cells
    bad = np.zeros(frame.n_rows, np.bool_)

    def encode(item: tuple[int, tuple[int, int]]) -> None:
        at, (column, variable) = item
        try:
            coded = frame.coded(column)
        except (TypeError, NotImplementedError) as error:
            raise InputError(f"the column {names[column]!r} does not hold labels ({error})") from None
        labels, name = states_of(variable, coded), variables.labels[variable]
        states = np.array([*map(labels.cell, coded.values), MISSING], np.int32)
        states.take(coded.codes, out=codes[at], mode="wrap")
        if states.min() == UNKNOWN and len(rows := np.flatnonzero(codes[at] == UNKNOWN)):
            bad[rows], codes[at, rows], unknown[column] = True, MISSING, (rows, coded)
            try:
                labels.state(coded.values[coded.codes[rows[0]]], name)
            except InputError as error:
                faults.append((int(rows[0]), column, str(error)))

    def reasons() -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for column, (rows, coded) in sorted(unknown.items()):
            for row, code in zip(rows.tolist(), coded.codes[rows].tolist()):
                found.setdefault(row, []).append(f"{plain(coded.values[code])!r} is no state of {names[column]!r}")
        return found

    each(encode, list(enumerate(columns.items())), threads if frame.n_rows > _WORTH_THREADS else 1)
    if not faults:
        return Cells(codes, bad, "", reasons)
    row, column, message = min(faults)
    return Cells(codes, bad, f"row {frame.row_name(row)}, column {names[column]!r}: {message}", reasons)


def positions_in(array: Any) -> Any:
    """A plain array, in which what was masked is missing."""
    return np.ma.filled(array.astype(np.int64), MISSING) if np.ma.isMaskedArray(array) else np.asarray(array)


def encode_positions(model: ModelData, array: Any, variables: list[int]) -> Cells:
    """Checks and encodes an array that has a column of state positions for every variable."""
    if array.ndim != 2 or array.shape[1] != len(model.variables) or array.dtype.kind not in "iu":
        raise InputError(
            f"an array of cases must hold integers, with a column for each of the {len(model.variables)} variables"
            f" and -1 for missing; this one is {array.dtype} with shape {array.shape}"
        )
    cells = positions_in(array).T[variables]
    wrong = (cells < MISSING) | (cells >= model.cards[variables, None])
    bad = np.asarray(wrong.any(axis=0))
    fault = ""
    if bad.any():
        row = int(bad.argmax())
        v = variables[wrong[:, row].argmax()]
        fault = (
            f"row {row}, column {v}: {model.variables[v]!r} has {len(model.states[v])} states, and none at"
            f" position {array[row, v]}"
        )
    codes = np.ascontiguousarray(cells, np.int32)
    codes[wrong] = MISSING
    return Cells(codes, bad, fault, dict)
