"""Giving a file's columns and cells the names that a model has for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from sepset.errors import InputError
from sepset.model.labels import Labels, as_label, label_for, one_or_many
from sepset.typing import Label

_Changes = dict[Label, str | None]  # from what a cell holds to what it means; None if it is missing


class Recoding:
    """`columns` renames. `values` maps cells to labels, or columns to such mappings. `missing` lists marks of gaps."""

    def __init__(self, variables: Labels | None, columns: Any, values: Any, missing: Any) -> None:
        for name, given in (("columns", columns), ("values", values)):
            if given is not None and not isinstance(given, Mapping):
                raise InputError(f"{name} must be a mapping, not {given!r:.80}")
        self._variables = variables
        self._columns = {str(old): str(new) for old, new in (columns or {}).items()}
        for new in (columns or {}).values() if variables else ():
            variables.variable(new)  # type: ignore[union-attr]
        self._of_one = {name: _changes(own) for name, own in (values or {}).items() if isinstance(own, Mapping)}
        self._of_all = _changes(dict.fromkeys(() if missing is None else one_or_many(missing)))
        self._of_all |= _changes({cell: to for cell, to in (values or {}).items() if not isinstance(to, Mapping)})
        self.changed: set[str] = set()  # the columns, by their new names, whose cells may have changed

    def header_names(self) -> Labels | None:
        """What a header may hold."""
        if self._variables is None or not self._columns:
            return self._variables
        more = [name for name in self._columns if not self._variables.matches(name)]
        return Labels((*self._variables.labels, *more), self._variables.titles)

    def __call__(self, table: pa.Table) -> pa.Table:
        if not (self._columns or self._of_one or self._of_all):
            return table
        old = table.column_names
        new = {i: to for name, to in self._columns.items() for i in self._find(name, old, old)}
        names, columns = [new.get(i, name) for i, name in enumerate(old)], table.columns
        changes = {
            i: self._of_all for i, name in enumerate(names) if not self._variables or self._variables.matches(name)
        }
        for name, own in self._of_one.items():
            changes |= {i: changes.get(i, {}) | own for i in self._find(name, names, old)}
        for i, own in changes.items():
            if own:
                columns[i] = _recoded(columns[i], own)
                self.changed.add(names[i])
        return pa.table(columns, names)

    def _find(self, name: Any, names: list[str], others: list[str]) -> list[int]:
        """The column of this name, in either list; or that of the variable which it means."""
        found = Labels(tuple(names)).matches(name) or Labels(tuple(others)).matches(name)
        if not found and self._variables and (variable := self._variables.matches(name)):
            found = [i for i, each in enumerate(names) if self._variables.matches(each) == variable]
        if len(found) != 1:
            near = "".join(f"; did you mean {each!r}?" for each in Labels(tuple(names)).nearest(name)[:1])
            raise InputError(f"the file has {'several columns like' if found else 'no column'} {name!r}{near}")
        return found


def _changes(given: Mapping[Any, Any]) -> _Changes:
    return {
        as_label(label_for(cell), "a cell's value"): None
        if to is None
        else str(as_label(to, f"the label for {cell!r}"))
        for cell, to in given.items()
    }


def _recoded(column: pa.ChunkedArray, changes: _Changes) -> pa.Array:
    """Its type depends on the changes alone, so that it is the same in every block."""
    cells = (column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column).combine_chunks()
    if pa.types.is_nested(cells.type):
        return cells
    coded, keys, meanings = cells.dictionary_encode(), Labels(tuple(changes)), list(changes.values())
    as_text, values = any(meaning is not None for meaning in meanings), []
    for value in coded.dictionary.to_pylist():
        if len(found := keys.matches(str(value) if isinstance(value, bool) else value)) > 1:
            raise InputError(f"the cell {value!r} could be {' or '.join(repr(keys.labels[i]) for i in found)}")
        values.append(meanings[found[0]] if found else str(label_for(value)) if as_text else value)
    return pa.array(values, pa.large_string() if as_text else cells.type).take(coded.indices)
