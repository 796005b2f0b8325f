"""What to tell someone whose sheet has become a network, so that no reading of it goes unseen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from sepset.learning.measurements import kind_of
from sepset.model.base import Model
from sepset.model.labels import MISSING, is_missing

if TYPE_CHECKING:
    import pandas as pd

_MOST_DOUBTS, _MOST_NAMES = 5, 20


def some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
    return ", ".join(map(str, names[:_MOST_NAMES])) + more


def numeric_columns(model: Model, given: bool = False) -> Iterator[str]:
    """How the columns of numbers were taken. The states of a `given` network are no news."""
    net, taken = model.data, dict[str, list[Any]]()
    for name, states in zip(net.variables, net.states):
        kind = kind_of(states)
        if kind != "discrete" or not (given or states.moments() is None):
            taken.setdefault(kind, []).append(name if kind == "gaussian" else f"{name} ({len(states)})")
    ways = {"gaussian": "as Gaussian", "intervals": "in intervals", "discrete": "with a state for each number"}
    yield from (f"took {ways[kind]}: {some(names)}" for kind, names in taken.items())


def empty_marks(frame: pd.DataFrame, model: Model, if_a_state: str) -> Iterator[str]:
    """The text that was taken for an empty cell, and what to do if it is a state."""
    net = model.data
    marks = {
        cell: (name, v)
        for name, column in frame.items()
        for v in net.names.matches(name)
        for cell in column.dropna().unique().tolist()
        if is_missing(cell) and net.states[v].cell(cell) == MISSING
    }
    for cell, (name, v) in marks.items():
        advice = f"; if it is a state, {if_a_state}" * (kind_of(net.states[v]) == "discrete")
        yield f"{cell!r}, as in {name!r}, was taken for an empty cell{advice}"


def doubts(frame: pd.DataFrame, model: Model, if_an_id: str) -> Iterator[str]:
    """The first few signs that a column is an id, or a state a slip of the finger."""
    signs = (
        _doubt(name, frame[name], kind_of(states) == "discrete", if_an_id)
        for name, states in zip(model.variables, model.data.states)
    )
    return islice(filter(None, signs), _MOST_DOUBTS)


def _doubt(name: Any, column: pd.Series, discrete: bool, if_an_id: str) -> str | None:
    counts = column.value_counts()
    distinct = len(counts) == len(column)
    if not (discrete or (distinct and all(map(str.isdigit, map(str, counts.index))))):
        return None
    if distinct and len(column) >= 10:
        return f"every row has its own {name!r}; if that is an id, {if_an_id}"
    if (counts == 1).sum() in (1, 2) and (counts[counts > 1] >= 50).all() and counts.max() > 1:
        return f"{name!r} is {counts.idxmin()!r} in just one row; if that is a slip, mend it"
    return None
