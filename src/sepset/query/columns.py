"""Matching a table's columns to a model's variables, and its cells to their states."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Flags
from sepset.model.base import Model
from sepset.model.labels import MISSING, UNKNOWN, Labels, one_or_many
from sepset.query.frames import Coded, Frame


class Columns(NamedTuple):
    """The positions of a table's columns, by what they are for."""

    evidence: dict[int, int]  # column -> variable
    other: list[int]  # not variables, or ignored


class Cells(NamedTuple):
    """A table as states. A cell that is no state counts as missing."""

    codes: NDArray[np.int32]  # (columns, rows)
    bad: Flags  # the rows that have such a cell
    fault: str  # what is wrong with the first of them

    def checked(self) -> NDArray[np.int32]:
        if self.fault:
            raise InputError(self.fault)
        return self.codes


def match_columns(model: Model, names: Sequence[Any], targets: Sequence[int], ignore: Any = ()) -> Columns:
    ignored = Labels(tuple(dict.fromkeys(one_or_many(ignore))))
    owners: dict[int, int] = {}
    other, strangers = [], []
    for column, name in enumerate(names):
        skipped = ignored.matches(name)
        if skipped or not model._names.matches(name):
            other.append(column)
            strangers += [] if skipped else [name]
            continue
        variable = model._names.variable(name)
        if owners.setdefault(variable, column) != column:
            raise InputError(
                f"the columns {names[owners[variable]]!r} and {name!r} are both the variable"
                f" {model.variables[variable]!r}"
            )
    if strangers:
        absent = [name for v, name in enumerate(model.variables) if v not in owners and v not in targets]
        _refuse_misspellings(strangers, absent)
    if not owners:
        raise InputError(
            f"no column is a variable of the model: the columns are {_some(names)},"
            f" and the variables are {_some(model.variables)}"
        )
    return Columns({column: v for v, column in owners.items() if v not in targets}, other)


def _some(names: Sequence[Any]) -> str:
    return ", ".join([*map(repr, names[:8]), *["..."] * (len(names) > 8)]) or "none"


def _refuse_misspellings(strangers: list[Any], absent: list[Any]) -> None:
    """Two names are alike if they are equal, or one slip apart, without case and punctuation; or much alike."""
    import difflib

    def letters(name: Any) -> str:
        return re.sub(r"[\W_]+", "", str(name).casefold())

    def slips(word: str) -> set[str]:
        # One letter added, dropped, changed or swapped leaves two words with a shortening in common.
        return {word, *(word[:i] + word[i + 1 :] for i in range(len(word) if 3 <= len(word) <= 64 else 0))}

    spelt = {letters(name): name for name in absent if letters(name)}
    near = {slip: name for word, name in spelt.items() for slip in slips(word) if len(slip) >= 2} | spelt
    for name in strangers:
        word = letters(name)
        found = (
            [spelt[word]]
            if word in spelt
            else [near[slip] for slip in sorted(slips(word) & near.keys()) if len(word) > 2]
        )
        if not found and len(strangers) * len(spelt) <= 100_000:
            found = [spelt[close] for close in difflib.get_close_matches(word, spelt, 1, 0.8) if len(word) > 3]
        if found:
            raise InputError(
                f"the column {name!r} is not a variable, but looks like {found[0]!r}, which has no column."
                f" Rename it, or if it is something else, pass ignore=[{name!r}] (--ignore)"
            )


def encode_cells(
    frame: Frame, columns: dict[int, int], variables: Labels, states_of: Callable[[int, Coded], Labels], threads: int
) -> Cells:
    from sepset.runtime.threads import each

    codes, names = np.empty((len(columns), frame.n_rows), np.int32), frame.names
    faults: list[tuple[int, int, str]] = []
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
            bad[rows], codes[at, rows] = True, MISSING
            try:
                labels.state(coded.values[coded.codes[rows[0]]], name)
            except InputError as error:
                faults.append((int(rows[0]), column, str(error)))

    each(encode, list(enumerate(columns.items())), threads if codes.size > 50_000 else 1)
    if not faults:
        return Cells(codes, bad, "")
    row, column, message = min(faults)
    return Cells(codes, bad, f"row {frame.row_name(row)}, column {names[column]!r}: {message}")


def encode_positions(model: Model, array: Any, variables: list[int]) -> Cells:
    """For an array with a column of state positions for every variable."""
    if array.ndim != 2 or array.shape[1] != len(model.variables) or array.dtype.kind not in "iu":
        raise InputError(
            f"an array of cases must hold integers, with a column for each of the {len(model.variables)} variables"
            f" and -1 for missing; this one is {array.dtype} with shape {array.shape}"
        )
    cells = np.asarray(array).T[variables]
    wrong = (cells < MISSING) | (cells >= model._packed.graph.cards[variables, None])
    bad = np.asarray(wrong.any(axis=0))
    fault = ""
    if bad.any():
        row = int(bad.argmax())
        v = variables[wrong[:, row].argmax()]
        fault = (
            f"row {row}, column {v}: {model.variables[v]!r} has {len(model._states[v])} states, and none at"
            f" position {array[row, v]}"
        )
    codes = np.ascontiguousarray(cells, np.int32)
    codes[wrong] = MISSING
    return Cells(codes, bad, fault)
