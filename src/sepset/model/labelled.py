"""Tables that carry their own labels, as pandas objects and mappings do. They are read by those, never by position."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats, as_floats
from sepset.model.labels import Labels, as_labels, label_for, numbered, plain
from sepset.typing import Label


class Axis(NamedTuple):
    """The labels along one axis of a table."""

    name: Any  # None if it has none
    labels: tuple[Label, ...]
    default: bool = False  # Whether they are the 0, 1, ... that pandas gives an axis when it is given nothing.

    @property
    def states(self) -> Labels | None:
        """The states that the axis declares. The numbers from 0, in any order, are the default ones."""
        numbers = all(type(label) is int for label in self.labels) and set(self.labels) == set(range(len(self.labels)))
        return None if numbers else Labels(self.labels)

    def order(self, states: Labels, variable: Label, what: str) -> list[int]:
        """For each of the variable's states, the place along this axis that holds it."""
        in_place = list(range(len(self.labels)))
        if self.default and len(in_place) == len(states) and not all(map(states.matches, self.labels)):
            return in_place
        try:
            found = [states.state(label, variable) for label in self.labels]
        except InputError as error:
            raise InputError(f"in {what}, {error}. To go by position, pass an array") from None
        if sorted(found) != list(range(len(states))):
            raise InputError(f"{what} has the labels {list(self.labels)}, but {variable!r} has {list(states.labels)}")
        if self.default and found != in_place:
            raise InputError(
                f"the numbers 0, 1, ... along {what} could be states of {variable!r}, or positions among"
                f" {list(states.labels)}: for states, name that axis {variable!r}; for positions, pass .to_numpy()"
            )
        order: list[int] = np.argsort(found).tolist()
        return order


class Labelled(NamedTuple):
    """A table with an Axis for each of its axes, or with none if it is a plain array."""

    values: Floats
    axes: tuple[Axis, ...] = ()

    def over(self, variables: Sequence[Label], what: str) -> Labelled:
        """With its axes in the order of these variables. Named axes go by name, and the rest in turn."""
        if not self.axes:
            return self
        names, named = Labels(tuple(variables)), dict[int, int]()
        for i, axis in enumerate(self.axes):
            if axis.name is not None and (len(found := names.matches(axis.name)) != 1 or found[0] in named):
                raise InputError(
                    f"{what} has an axis named {axis.name!r}, but it must have one for each of {list(variables)};"
                    " rename the axis, or pass .to_numpy() to go by position"
                )
            named |= {} if axis.name is None else {found[0]: i}
        if len(self.axes) != len(variables):
            raise InputError(f"{what} has {len(self.axes)} axes or levels; it needs one for each of {list(variables)}")
        unnamed = iter(i for i in range(len(self.axes)) if i not in named.values())
        order = [named[v] if v in named else next(unnamed) for v in range(len(variables))]
        return Labelled(np.ascontiguousarray(self.values.transpose(order)), tuple(self.axes[i] for i in order))

    def aligned(self, states: Sequence[Labels | None], variables: Sequence[Label], what: str) -> Floats:
        """The values, with each axis in the order of these states. An axis whose states are None keeps its own."""
        values = self.values
        for i, (axis, own, variable) in enumerate(zip(self.axes, states, variables)):
            values = values.take(axis.order(own or axis.states or numbered(len(axis.labels)), variable, what), i)
        return values

    def states_along(self, axis: int) -> Labels | None:
        return self.axes[axis].states if self.axes else None


def is_labelled(table: Any) -> bool:
    """Whether it is a mapping, a frame or a series, or a list of those."""
    if isinstance(table, list | tuple):
        nested = bool(table) and not isinstance(table[0], float | int)
        return nested and any(not isinstance(row, list | np.ndarray) and is_labelled(row) for row in table)
    return isinstance(table, Mapping) or any(hasattr(table, mark) for mark in ("iloc", "columns", "to_series"))


def read_table(table: Any, what: str) -> Labelled:
    """A private copy of the numbers, with an axis for each level of the labels."""
    if not is_labelled(table):
        return Labelled(as_floats(table, what))
    if hasattr(table, "to_pandas"):  # A Distribution, a Polars or Arrow table, or an xarray.
        table = table.to_series() if hasattr(table, "dims") else table.to_pandas()
    if hasattr(table, "iloc"):
        indexes = table.axes
        names = [name for index in indexes for name in index.names]
        defaults = [_is_default(index) for index in indexes for _ in index.names]
        keys = [[key if index.nlevels > 1 else (key,) for key in _keys_of(index)] for index in indexes]
        return _dense(keys, as_floats(table, what), names, defaults, what)
    listed = not isinstance(table, Mapping)
    if (
        listed
        and None not in (named := {getattr(row, "name", None): row for row in table})
        and len(named) == len(table)
    ):
        table, listed = named, False  # Rows taken from a frame are named by their labels.
    keys = [[key if isinstance(key, tuple) else (key,) for key in (range(len(table)) if listed else table)]]
    rows = [read_table(row, what) for row in (table if listed else table.values())]
    if not rows or len(set(map(len, keys[0]))) > 1:
        raise InputError(f"{what} must have keys of one length, and at least one")
    depth = len(keys[0][0])
    inner = next((row.axes for row in rows if row.axes), None)
    inner = inner or tuple(Axis(None, tuple(range(size)), True) for size in rows[0].values.shape)
    if any(len(row.axes) != len(rows[0].axes) for row in rows):
        raise InputError(f"{what} has some rows with labels and some without")
    states, names = [Labels(axis.labels) for axis in inner], [axis.name or "the other rows" for axis in inner]
    values = as_floats([row.aligned(states, names, what) for row in rows], what)
    outer = _dense(keys, values, [None] * depth, [listed] * depth, what, values.shape[1:])
    return Labelled(outer.values, outer.axes + inner)


def _is_default(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and index.name is None and index.start == 0 and index.step == 1


def _keys_of(index: Any) -> list[Any]:
    return list(index.to_numpy()) if index.dtype.kind == "f" else list(index)


def _dense(
    keys: list[list[tuple[Any, ...]]],
    values: Floats,
    names: list[Any],
    defaults: list[bool],
    what: str,
    inner: tuple[int, ...] = (),
) -> Labelled:
    """Spreads values over an axis for each level. `keys` has, for each axis of the values, each entry's labels."""
    axes: list[Axis] = []
    for i, listed in enumerate(keys):
        spelt = [tuple(map(label_for, key)) for key in listed]
        levels = [as_labels(dict.fromkeys(level), f"the labels of {what}") for level in zip(*spelt)]
        places = {key: place for place, key in enumerate(spelt)}
        if len(places) < len(spelt):
            twice = next(key for place, key in enumerate(spelt) if places[key] != place)
            raise InputError(f"{what} has two entries for {twice}")
        if len(places) < math.prod(map(len, levels)):
            raise InputError(f"{what} has no entry for {next(key for key in product(*levels) if key not in places)}")
        values = values.take([places[key] for key in product(*levels)], i)
        axes += [Axis(plain(names[at]), labels, defaults[at]) for at, labels in enumerate(levels, len(axes))]
    return Labelled(values.reshape([*(len(axis.labels) for axis in axes), *inner]), tuple(axes))


def read_by_state(table: Any, what: str, states: Labels | None, axes: int) -> tuple[Floats, Labels | None]:
    """For a table whose last `axes` axes are all over one set of states: its values in their order, and the states.

    If none are given, those along its last axis serve. Any other axes stay as they are.
    """
    if axes == 1 and hasattr(table, "columns") and hasattr(table, "reset_index"):
        # Its rows are variables. They go by their numbers if they have those, and otherwise may have any labels.
        table = (table.sort_index() if set(table.index) == set(range(len(table))) else table).reset_index(drop=True)
    found = read_table(table, what)
    values, states = found.values, states or found.states_along(-1)
    for i, axis in list(enumerate(found.axes))[-axes:]:
        values = values.take(axis.order(states or numbered(len(axis.labels)), "state", what), i)
    return values, states


def is_reordered(labels: Any, others: Any) -> bool:
    return len(labels) == len(others) and list(labels) != list(others) and set(labels) == set(others)


def check_same_rows(X: Any, other: Any, what: str) -> None:
    """scikit-learn pairs rows by position and pandas by label, so where the two disagree neither is assumed."""
    both = hasattr(X, "iloc") and hasattr(other, "iloc")
    if both and not other.index.equals(X.index) and is_reordered(other.index, X.index):
        raise InputError(
            f"{what} has the labels of X's rows in another order: to pair them by label, use its .loc[X.index];"
            " by position, its .to_numpy()"
        )
