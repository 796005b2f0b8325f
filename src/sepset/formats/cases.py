"""Files of cases, read a block of rows at a time."""

from __future__ import annotations

import io
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.formats.header import Layout, find_layout, refuse_fault
from sepset.formats.recoding import Recoding
from sepset.formats.records import MOST_CHARACTERS, Record, records, shape_of, swallows_rows
from sepset.formats.source import Upload, decoded, excerpt, load, reading
from sepset.model.arrays import Flags
from sepset.model.data import ModelData
from sepset.model.numerals import readings

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_BYTES = MOST_CHARACTERS
_BLOCK_CELLS = 1 << 21
_ID = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[Dd]|")  # or no name, as pandas and R save an index
_CHOICES = {"header": "header line", "separator": "separator", "sheet": "sheet"}
_CODED, _PLAIN = pa.dictionary(pa.int32(), pa.string()), pa.large_string()


class CaseOptions(NamedTuple):
    """How to read a file of cases. `read_cases` describes each."""

    header: int | None = None
    separator: str | None = None
    multiline: bool = False
    sheet: str | None = None
    columns: Any = None
    values: Any = None
    missing: Any = ()
    decimal: str | None = None


class CaseFile:
    """A CSV, TSV, Parquet, Excel or Netica file. Text comes stripped, and null where a cell is empty."""

    def __init__(self, path: str, model: ModelData | None, options: CaseOptions) -> None:
        header, separator = options.header, options.separator
        if header is not None and (isinstance(header, bool) or not isinstance(header, int) or header < 1):
            raise InputError(f"header must be the number of a line, counted from 1, not {header!r}")
        if separator is not None and (not isinstance(separator, str) or not re.fullmatch(r"[\t !#-~]", separator)):
            raise InputError(f"separator must be one character, such as ';', not {separator!r}")
        if options.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {options.decimal!r}")
        self.decimal = options.decimal
        self.path, self._model, self._options = path, model, options
        self._recoding = Recoding(model.names if model else None, options.columns, options.values, options.missing)
        self.separator, self.sheet = separator, options.sheet  # Once a block has been read, they are those in use.
        self.fraction_read = 0.0
        self.blank_rows = 0
        self.skipped_lines: list[int] = []
        self._declared: dict[str, Any] = {}  # The categorical columns of a Parquet file, with any declared states.
        self._kind = self._find_kind()
        usable = {"text": ("header", "separator", "multiline"), "Excel": ("header", "sheet")}.get(self._kind, ())
        for option in ("header", "separator", "sheet"):
            if getattr(options, option) is not None and option not in usable:
                raise InputError(f"{path} is read as {self._kind}, which has no {_CHOICES[option]} to choose")

    def _find_kind(self) -> str:
        with reading(self.path) as file:
            start = file.read(400)
        if not (isinstance(self.path, Upload) or os.path.isfile(self.path)):
            raise InputError(f"{self.path} must be a file, since it is read more than once")
        return _kind_of(self.path, start, self.separator)

    def to_pandas(self) -> pd.DataFrame:
        table = pa.concat_tables([decoded_text(table, but=self._declared) for table in self._blocks(whole=True)])
        frame = table.to_pandas()
        for name, states in self._declared.items():
            if name not in frame or name in self._recoding.changed:
                continue
            frame[name] = frame[name].astype("category")
            frame[name] = frame[name].cat.set_categories(states, ordered=True) if states else frame[name]
        frame.attrs.update(skipped_lines=self.skipped_lines, blank_rows=self.blank_rows)
        frame.attrs.update({name: getattr(self, name) for name in ("sheet", "decimal") if getattr(self, name)})
        return frame

    def __iter__(self) -> Iterator[pa.Table]:
        """The cases, a block at a time. There is at least one block, even if it has no row."""
        return self._blocks(whole=False)

    def _blocks(self, whole: bool) -> Iterator[pa.Table]:
        """Text is dictionary-encoded, for scoring; unless the `whole` file is wanted, which all cores then read."""
        kept = None
        try:
            readers = {"Parquet": self._parquet_blocks, "Excel": self._sheet_blocks, "Netica": self._netica_blocks}
            for table in readers.get(self._kind, lambda: self._text_blocks(_PLAIN if whole else _CODED))():
                # A separator at the end of each line makes a column with no name and no values.
                unused = [not name and c.null_count == len(c) for name, c in zip(table.column_names, table.columns)]
                kept = kept or [i for i, dropped in enumerate(unused) if not dropped]
                if unused.count(False) > len(kept):
                    raise InputError(f"{self.path} has values in a column with no name")
                yield self._recoding(table.select(kept))
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"cannot read {self.path}: {error}") from None

    def _parquet_blocks(self) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        with ExitStack() as stack:
            file = stack.enter_context(reading(self.path))
            if isinstance(file, io.BufferedReader):
                file = stack.enter_context(_opened(self.path))
            else:  # Parquet is read from its end, which gzip cannot do.
                unzipped = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, unzipped)
                file = unzipped
            schema = pq.read_schema(file)
            self._declared.update(_categorical_columns(schema))
            text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
            source = pq.ParquetFile(file, read_dictionary=text, buffer_size=_BLOCK_BYTES, pre_buffer=False)
            done = 0
            for batch in source.iter_batches(max(1024, _BLOCK_CELLS // max(1, len(schema)))):
                done += len(batch)
                self.fraction_read = done / source.metadata.num_rows
                yield pa.Table.from_batches([batch])
            if not done:
                yield schema.empty_table()

    def _sheet_blocks(self) -> Iterator[pa.Table]:
        from sepset.formats.rows import sheet_table
        from sepset.formats.workbook import read_sheet

        variables = self._recoding.header_names()
        sheet = read_sheet(self.path, self.sheet, variables)
        layout, table = sheet_table(f"{self.path}, sheet {sheet.name!r}", sheet, variables, self._options.header)
        self.sheet, self.fraction_read = sheet.name, 1.0
        return self._cases_among([table], layout, table.schema)

    def _netica_blocks(self) -> Iterator[pa.Table]:
        from sepset.formats.rows import netica_tables

        for table, fraction in netica_tables(load(self.path), self._model):
            self.fraction_read = fraction
            yield table

    def _text_blocks(self, text: pa.DataType) -> Iterator[pa.Table]:
        encoding = _encoding(self.path)

        def read(separator: str) -> Iterator[Record]:
            with reading(self.path) as file, io.TextIOWrapper(file, encoding.replace("utf8", "utf-8-sig")) as lines:
                yield from records(lines, separator)

        layout = find_layout(self.path, read, self._recoding.header_names(), self._options.header, self.separator)
        self.separator, self.decimal = layout.separator, self.decimal or _decimal_mark(layout)
        # Arrow reads ahead on a thread of its own, which must not need Python.
        with _opened(self.path) as raw:
            file = pa.CompressedInputStream(raw, "gzip") if raw.read_at(2, 0) == b"\x1f\x8b" else raw
            raw.seek(0)
            tables = self._parse(file, encoding, layout, read(layout.separator), text)
            for table in self._cases_among(tables, layout, pa.schema([(name, text) for name in layout.names])):
                self.fraction_read = raw.tell() / raw.size()
                yield table

    def _cases_among(self, tables: Iterable[pa.Table], layout: Layout, schema: pa.Schema) -> Iterator[pa.Table]:
        """The rows below the header, without the empty ones that are no cases."""
        header, self.skipped_lines = layout.names, layout.skipped
        keys = [i for i, name in enumerate(header) if _ID.fullmatch(name) and _is_filled(layout, i)]
        waiting, any_block = 0, False
        for table in tables:
            table, filled, any_block = table.rename_columns(header), filled_rows(table), True
            if keys:  # Where every case has an id, a row without one is no case.
                self.blank_rows += int((~filled).sum())
                yield table if filled.all() else table.filter(filled)
                continue
            # An empty row is a case with no findings, unless it proves to be one of several at the end.
            end = len(filled) - int(filled[::-1].argmax()) if filled.any() else 0
            if end and waiting:
                yield _empty_rows(schema, waiting)
            waiting = len(filled) - end + (0 if end else waiting)
            yield table.slice(0, end)
        self.blank_rows += waiting if waiting > 1 else 0
        if waiting == 1 or not any_block:
            yield _empty_rows(schema, waiting)

    def _parse(
        self, file: Any, encoding: str, layout: Layout, unchecked: Iterator[Record], text: pa.DataType
    ) -> Iterator[pa.Table]:
        """Only a cell of several lines can hide rows, so the records are checked only if there is one."""
        width, delimiter, skipped = len(layout.names), layout.separator, layout.header.last_line
        names, whole, counting = [str(i) for i in range(width)], text == _PLAIN, threading.Lock()

        def on_ragged_row(row: Any) -> str:
            if row.text.strip(f' \t"{delimiter}'):
                return "error"
            with counting:
                self.blank_rows += delimiter in row.text
            return "skip"

        options = (
            pa.csv.ReadOptions(
                use_threads=whole, block_size=_BLOCK_BYTES, skip_rows=skipped, column_names=names, encoding=encoding
            ),
            # With one column, an empty line is how a spreadsheet saves an empty cell.
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=on_ragged_row,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, text), null_values=[""], strings_can_be_null=True),
        )
        try:
            for batch in pa.csv.read_csv(file, *options).to_batches() if whole else pa.csv.open_csv(file, *options):
                columns = batch.columns
                for i, column in enumerate(columns):
                    letters = _bytes_of(column if whole else column.dictionary)
                    if (least := letters.min(initial=127)) <= ord("\r") and np.isin(letters, list(b"\r\n\0")).any():
                        self._check(unchecked, layout)
                    if least <= ord(" ") or letters.max(initial=0) > 127:  # Any of those could be a space.
                        columns[i] = _stripped(column)
                yield pa.table(columns, names)
        except pa.ArrowInvalid:
            self._check(unchecked, layout)
            if layout.body:  # Arrow refuses a file that ends with its header.
                raise

    def _check(self, unchecked: Iterator[Record], layout: Layout) -> None:
        """Names the line of the first record that is at fault."""
        width = len(layout.names)
        plain = [row.cells for row in layout.body if len(row.lines) == 1 and len(row.cells) == width]
        known = [{shape_of(cells[i]) for cells in plain} for i in range(width)]
        for record in unchecked:
            if record.line <= layout.header.line:
                continue
            refuse_fault(self.path, record)
            where = f"{self.path}, line {record.line}"
            if "\0" in "".join(record.lines):
                raise InputError(f"{where} has a NULL byte, so the file is damaged or is not text")
            several = len(record.lines) > 1
            doubtful = several and not self._options.multiline and swallows_rows(record, layout.separator, known)
            if doubtful or (several and len(record.cells) != width):
                raise InputError(
                    f"{where}: a quote opens a cell that runs to line {record.last_line}, but those lines could also be"
                    " rows with stray quotes. Remove the quotes, or if it is one cell, pass multiline=True"
                )
            if len(record.cells) != width:
                counts = f"has {len(record.cells)} cells, and the header on line {layout.header.line} has {width}"
                raise InputError(f"{where} {counts}: {excerpt(record.lines[0])}")
            if len(record.lines[0]) > MOST_CHARACTERS:
                raise InputError(f"{where} has over {MOST_CHARACTERS:,} characters, which is the limit")


def _opened(path: str) -> pa.NativeFile:
    return pa.BufferReader(path.data) if isinstance(path, Upload) else pa.OSFile(path)


def _decimal_mark(layout: Layout) -> str | None:
    """Semicolons and decimal commas go together, unless the first cases show decimal points."""
    if layout.separator != ";":
        return None
    cells = {cell.strip() for row in layout.body for cell in row.cells}
    commas = any("," in cell and "," in readings(cell) for cell in cells)
    return "," if commas and not any("." in cell and [*readings(cell)] == ["."] for cell in cells) else None


def _kind_of(path: str, start: bytes, separator: str | None) -> str:
    """By the file's first bytes. Netica's need have no mark, so they are also known by their ending."""
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old Excel workbook, or one with a password; save it as .xlsx with none")
    netica = b"~->[CASE-1]->~" in start or path.lower().removesuffix(".gz").endswith(".cas")
    return {b"PAR1": "Parquet", b"PK\x03\x04": "Excel"}.get(start[:4], "Netica" if netica and not separator else "text")


def decoded_text(table: pa.Table, but: Any = ()) -> pa.Table:
    """The table with plain columns in place of dictionary-encoded ones."""
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) and name not in but else column
        for name, column in zip(table.column_names, table.columns)
    ]
    return pa.table(columns, table.column_names)


def _categorical_columns(schema: pa.Schema) -> dict[str, list[str] | None]:
    """Arrow restores the dictionaries of text. pandas notes its other categoricals, and Polars an enum's states."""
    noted = (schema.pandas_metadata or {}).get("columns", ())
    found: dict[str, list[str] | None] = {c["field_name"]: None for c in noted if c["pandas_type"] == "categorical"}
    for field in schema:
        if pa.types.is_dictionary(field.type):
            listed = (field.metadata or {}).get(b"_PL_ENUM_VALUES2", b"")
            states, at = [], 0
            while size := re.compile(rb"(\d+);").match(listed, at):  # Each is its length, a semicolon and its text.
                at = size.end() + int(size[1])
                states.append(listed[size.end() : at].decode())
            found[field.name] = states
    return {name: states for name, states in found.items() if name in schema.names}


def _is_filled(layout: Layout, column: int) -> bool:
    return bool(layout.body) and all(column < len(row.cells) and row.cells[column] for row in layout.body)


def _encoding(path: str) -> str:
    """Judged from the first stretch that is not ASCII, since the encodings agree on the rest."""
    with reading(path) as file:
        while (stretch := file.read(_BLOCK_BYTES)) and stretch.isascii():
            pass
        rest = file.read(_BLOCK_BYTES)
    # To the end of a line, so that no character is cut in two. In UTF-16 a line end is two bytes.
    stretch += rest[: rest.find(b"\n") + 1 or len(rest)]
    stretch += b"\0" * (len(stretch) % 2 if stretch.startswith(b"\xff\xfe") else 0)
    return "utf8" if not stretch or (name := decoded(stretch, path).encoding) == "utf_8" else name


def _bytes_of(text: pa.Array) -> NDArray[np.uint8]:
    """All the UTF-8 of an array that Arrow has just made, end to end."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def _stripped(column: pa.Array) -> pa.Array:
    coded = column.type == _CODED
    words = pc.utf8_trim_whitespace(column.dictionary if coded else column)
    if words.equals(column.dictionary if coded else column):
        return column
    words = pc.if_else(pc.equal(words, ""), None, words)
    return words.take(column.indices).dictionary_encode() if coded else words


def filled_rows(table: pa.Table) -> Flags:
    filled = np.zeros(len(table), np.bool_)
    for column in table.columns:
        filled |= np.asarray(column.is_valid())
        if filled.all():
            break
    return filled


def _empty_rows(schema: pa.Schema, count: int) -> pa.Table:
    return pa.table([pa.nulls(count, field.type) for field in schema], schema.names)
