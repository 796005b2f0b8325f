"""A node's numbers as a grid of cells, and the node once some cells have been typed in."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import InputError, SepsetError
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.intervals import Bins
from sepset.model.numerals import as_numbers, doubt_about
from sepset.model.states import REAL
from sepset.model.template import Lag
from sepset.typing import Label
from sepset.viz.records import Record
from sepset.workbench.drafts import Draft, nodes_of, normalised, own_name, variable_of

ROWS_A_PAGE = 100
_ROUNDING = 1e-6  # A row that is further from summing to 1 is never rescaled unasked.


class BadRows(SepsetError):
    """What is wrong with each of some rows of a grid."""

    def __init__(self, variable: Label, faults: dict[int, str]) -> None:
        row, fault = next(iter(faults.items()))
        super().__init__(f"in row {row + 1} of the numbers of {variable!r}, {fault}")
        self.faults = faults


class _Grid(NamedTuple):
    heads: list[str]
    columns: list[str]
    rows: Floats
    sums_to_one: bool
    keys: list[list[str]] | None = None  # unless they are the parents' joint states
    places: Any = np.s_[:, :]  # of the cells among the draft's rows


def _grid(draft: Draft) -> _Grid:
    labels, rows = [*map(str, draft.states.labels)], draft.numbers.reshape(-1, draft.numbers.shape[-1] or 1)
    heads = [str(parent) for parent, states in draft.parents.items() if states is not REAL]
    if draft.kind == "gaussian":
        return _Grid(heads, [*(f"slope on {parent}" for parent in draft.slopes), "intercept", "sd"], rows, False)
    if draft.kind in ("utility", "decision"):
        return _Grid(heads, ["utility"] * (draft.kind == "utility"), rows, False)
    if draft.kind != "noisy":
        return _Grid(heads, labels, rows, True)
    keys = [[str(cause), str(label)] for cause, states in draft.parents.items() for label in states.labels]
    keys, heads = [*keys, ["leak", ""]], ["cause", "state"]
    if draft.present is None or not draft.is_noisy_or:
        return _Grid(heads, labels, rows, True, keys)
    acting = [*(draft.rows_of(cause).start + draft.present[cause] for cause in draft.parents), len(rows) - 1]
    places = np.ix_(acting, [draft.levels[1]])
    return _Grid(
        heads, [f"chance of {labels[draft.levels[1]]}"], rows[places], False, [keys[i] for i in acting], places
    )


def node_since(drafts: list[Draft], since: int) -> Draft:
    """The one in force at that step."""
    return [drafts[0], *(draft for draft in drafts if draft.since <= since)][-1]


def described(model: Model, variable: Any, since: int, first_row: int) -> Record:
    drafts = nodes_of(model, own_name(model, variable))
    grid = _grid(draft := node_since(drafts, since))
    shown = range(len(grid.rows))[max(first_row, 0) :][:ROWS_A_PAGE]
    family = [states.labels for states in draft.parents.values() if states is not REAL]

    def key(row: int) -> list[str]:
        states = np.unravel_index(row, [*map(len, family)])
        return [str(labels[state]) for labels, state in zip(family, states)]

    parents = dict.fromkeys(parent for each in drafts for parent in each.parents)
    return {
        "kind": draft.kind,
        "parents": [[variable_of(parent), parent.steps if isinstance(parent, Lag) else 0] for parent in parents],
        "steps": [each.since for each in drafts],
        "since": draft.since,
        "edges": [*map(repr, draft.states.labels.edges)] if isinstance(draft.states, Bins) else None,
        "heads": grid.heads,
        "columns": grid.columns,
        "sums_to_one": grid.sums_to_one,
        "n_rows": len(grid.rows),
        "first_row": shown.start,
        "keys": [grid.keys[row] if grid.keys else key(row) for row in shown],
        "rows": grid.rows[shown.start : shown.stop].tolist(),
    }


def _typed(cells: list[Any]) -> Floats:
    """Together, so that one cell's decimal comma settles another's. A percent sign divides by 100."""
    percents = np.array([isinstance(cell, str) and cell.rstrip().endswith("%") for cell in cells], np.bool_)
    numbers = as_numbers([cell.rstrip()[:-1] if own else cell for cell, own in zip(cells, percents)])
    return np.where(percents, numbers / 100, numbers)


def _fault(draft: Draft, grid: _Grid, row: Floats, rescale: bool) -> str:
    if draft.kind == "gaussian" and row[-1] < 0:
        return "an sd cannot be negative"
    if draft.kind in ("gaussian", "utility"):
        return ""
    if (row < 0).any() or (not grid.sums_to_one and (row > 1).any()):
        return "a probability must be from 0 to 1"
    if grid.sums_to_one and (row.sum() == 0 if rescale else abs(row.sum() - 1) > _ROUNDING):
        return f"the sum is {row.sum():.8g}, not 1"
    return ""


def with_cells(draft: Draft, cells: list[Any], rescale: bool) -> Draft:
    """Each cell is its row, its column, and a number or its text."""
    grid = _grid(draft)
    for cell in cells:
        fits = isinstance(cell, list) and len(cell) == 3 and type(cell[0]) is type(cell[1]) is int
        if not (fits and 0 <= cell[0] < len(grid.rows) and 0 <= cell[1] < len(grid.columns)):
            raise InputError(f"{cell!r:.80} is no [row, column, value] of the {grid.rows.shape} grid of {draft.name!r}")
    rows, faults = grid.rows.copy(), dict[int, str]()
    for (row, column, text), number in zip(cells, _typed([cell[2] for cell in cells])):
        rows[row, column] = number
        if not abs(number) <= 1e100:
            doubt = doubt_about(text).partition(":")[0]
            faults[row] = f"{text!r:.40} is in doubt: {doubt}" if doubt else f"{text!r:.40} is not a number"
    touched = sorted({cell[0] for cell in cells})
    faults = {row: fault for row in touched if (fault := faults.get(row) or _fault(draft, grid, rows[row], rescale))}
    if faults:
        raise BadRows(draft.name, faults)
    if grid.sums_to_one and rescale:
        rows[touched] = normalised(rows[touched])
    numbers = draft.numbers.reshape(-1, draft.numbers.shape[-1] or 1).copy()
    numbers[grid.places] = rows
    if draft.kind == "noisy" and not grid.sums_to_one:
        numbers[:, draft.levels[0]] = 1 - numbers[:, draft.levels[1]]
    return replace(draft, numbers=numbers.reshape(draft.numbers.shape))
