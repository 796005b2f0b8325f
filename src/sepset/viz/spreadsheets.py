"""Users' text stays text in a spreadsheet."""

from __future__ import annotations

import re
from typing import Any, BinaryIO

# What a spreadsheet would run: text that starts like a formula, and is not just a signed number.
_FORMULA = r"^\s*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^\s*[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*$|^\s*[+-]\s*$"


def spreadsheet_safe(value: Any) -> Any:
    """A leading apostrophe tells a spreadsheet that a cell is text."""
    runs = isinstance(value, str) and re.match(_FORMULA, value) and not re.match(_SIGNED_NUMBER, value)
    return f"'{value}" if runs else value


def write_csv(file: BinaryIO, names: list[str], columns: list[Any], header: bool = True, separator: str = ",") -> None:
    """From Arrow columns."""
    import pyarrow as pa
    from pyarrow import csv

    table = pa.table(list(map(_as_text, columns)), list(map(spreadsheet_safe, names)))
    csv.write_csv(table, file, csv.WriteOptions(include_header=header, delimiter=separator))


def _as_text(column: Any) -> Any:
    """Applies `spreadsheet_safe` to a whole column."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    column = column.cast(pa.string())
    runs = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(runs).as_py():
        return column
    runs = pc.and_not(runs, pc.match_substring_regex(column, _SIGNED_NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", column, ""), column)
