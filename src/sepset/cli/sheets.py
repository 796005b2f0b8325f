"""Writing rows as an Excel workbook."""

from __future__ import annotations

import datetime
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from typing import Any, BinaryIO

from sepset.errors import InputError

# Excel's limits.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15


@contextmanager
def sheet_writer(file: BinaryIO) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Gives a function that adds rows. Text is written as text, so no cell can become a formula or a link."""
    import xlsxwriter

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "remove_timezone": True}
        book, numbers = xlsxwriter.Workbook(file, options), count()
        sheet, bold = book.add_worksheet("results"), book.add_format({"bold": True})
        formats = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
        dates = {kind: book.add_format({"num_format": text}) for kind, text in formats.items()}
        sheet.freeze_panes(1, 0)

        def write(rows: Iterable[Sequence[Any]]) -> None:
            for cells, row in zip(rows, numbers):
                if row >= _MOST_ROWS or len(cells) > _MOST_COLUMNS:
                    raise InputError(
                        f"a sheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} cells; write CSV or Parquet"
                    )
                for column, cell in enumerate(cells):
                    if isinstance(cell, bool):
                        sheet.write_boolean(row, column, cell)
                    elif _is_number(cell):
                        sheet.write_number(row, column, cell)
                    elif type(cell) in dates:
                        sheet.write_datetime(row, column, cell, dates[type(cell)])
                    elif cell is not None and cell == cell:
                        _write_text(sheet, row, column, str(cell), None if row else bold)
                    if not row:
                        sheet.set_column(column, column, min(max(len(cell) + 2, 12), 40))

        try:
            yield write
        finally:
            book.close()


def _is_number(cell: Any) -> bool:
    """A long id would lose its last digits, so it is none."""
    if isinstance(cell, int | Decimal):
        return abs(float(cell)) < 10.0**_MOST_DIGITS
    return isinstance(cell, float) and math.isfinite(cell)


def _write_text(sheet: Any, row: int, column: int, text: str, format: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take that for its own markup.
        text += " "
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"row {row} has a cell of over {_MOST_CHARACTERS:,} characters, which a sheet cannot hold")
    sheet.write_string(row, column, text, format)
