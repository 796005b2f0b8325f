"""Writing a table of results a block at a time."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sepset.cli.arguments import Format
from sepset.cli.output import print_csv, probability_text
from sepset.cli.sheets import sheet_writer
from sepset.errors import InputError
from sepset.runtime.files import is_stream, replacing
from sepset.viz.records import as_json
from sepset.viz.spreadsheets import write_csv
from sepset.viz.text import aligned

_ENDINGS = {f".{kind}": kind for kind in ("csv", "tsv", "xlsx", "parquet", "json", "jsonl")} | {".ndjson": "jsonl"}


class CsvStyle(NamedTuple):
    separator: str | None  # or "same"
    decimal_comma: bool
    of_input: Callable[[], str | None]  # the input's separator, which is known once its first block has been read

    def check(self, kind: str) -> None:
        if (self.separator and kind != "csv") or (self.decimal_comma and kind not in ("csv", "tsv")):
            raise InputError(f"--output-separator and --decimal-comma are for CSV, and the output is {kind}")
        if not re.fullmatch(r"same|[\t ,;|:]", self.separator or "same"):
            raise InputError(f"--output-separator must be same, or one of , ; | : or a tab, not {self.separator!r}")

    def mark(self) -> str:
        chosen = self.of_input() if self.separator == "same" else self.separator
        return chosen or (";" if self.decimal_comma else ",")


@contextmanager
def table_writer(
    path: str | None, format: Format | None, style: CsvStyle
) -> Iterator[Callable[[list[str], list[Any]], None]]:
    """Gives a function that takes a block's names and columns. A file appears only if every block does."""
    terminal = path is None and sys.stdout.isatty()
    if path is None:
        kind = format.value if format else "table" if terminal and not any(style[:2]) else "csv"
    else:
        ending = Path(path).suffix.lower()
        kind = _ENDINGS.get(ending, format.value if format else "csv" if is_stream(path) else "table")
        if kind == "table" or ending == ".gz":
            raise InputError(f"the output's name must end in one of {', '.join(_ENDINGS)}, unlike {path}")
        if format and not kind.startswith(format.value) and (kind, format.value) != ("tsv", "csv"):
            raise InputError(f"{path} would be {kind} by its ending, but --format is {format.value}")
    style.check(kind)
    with ExitStack() as stack:
        file: BinaryIO = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        parquet, first, widest = None, True, list[str]()
        to_sheet = stack.enter_context(sheet_writer(file)) if kind == "xlsx" else None
        commas = chain([""], repeat(","))

        def write(names: list[str], columns: list[Any]) -> None:
            nonlocal parquet, first
            columns = list(map(_with_decimal_comma, columns)) if style.decimal_comma else columns
            try:
                if to_sheet:
                    to_sheet(chain([names] * first, _rows(columns)))
                elif kind == "parquet":
                    import pyarrow.parquet as pq

                    table = pa.table(columns, names)
                    parquet = parquet or stack.enter_context(pq.ParquetWriter(file, table.schema))
                    parquet.write_table(table)
                elif kind == "jsonl":
                    file.writelines(f"{record}\n".encode() for record in _records(names, columns))
                elif kind == "json":
                    file.write(b"[" * first)
                    file.writelines(f"{next(commas)}\n{record}".encode() for record in _records(names, columns))
                elif terminal or kind == "table":
                    shown = _readable if kind == "table" else lambda cell: "" if cell is None else cell
                    rows = [list(map(shown, row)) for row in _rows(columns)]
                    if kind != "table":
                        print_csv([names] * first + rows, style.mark())
                    else:  # A later block lines up with the earlier ones, which its hidden first row stands for.
                        rows = [names if first else widest, *rows]
                        widest[:] = [max(map(str, cells), key=len) for cells in zip(*rows)]
                        sys.stdout.writelines(f"{line}\n" for line in islice(aligned(rows), not first, None))
                else:
                    write_csv(file, names, columns, first, "\t" if kind == "tsv" else style.mark())
            except pa.ArrowException as error:
                raise InputError(f"a column that is carried along cannot be written as {kind}: {error}") from None
            first = False

        yield write
        if kind == "json":
            file.write(b"\n]\n")
        file.flush()


def _with_decimal_comma(column: Any) -> Any:
    return pc.replace_substring(column.cast(pa.string()), ".", ",") if pa.types.is_floating(column.type) else column


def _rows(columns: list[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in columns))


def _readable(cell: Any) -> Any:
    return "" if cell is None else probability_text(cell) if isinstance(cell, float) and 0 <= cell <= 1 else cell


def _records(names: list[str], columns: list[Any]) -> Iterator[str]:
    return (as_json(dict(zip(names, row))) for row in _rows(columns))
