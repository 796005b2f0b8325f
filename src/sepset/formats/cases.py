"""Files of cases, read a block of rows at a time."""

from __future__ import annotations

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sepset.errors import InputError
from sepset.formats.source import decoded, excerpt, reading

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_BYTES = 1 << 22
_BLOCK_CELLS = 1 << 21
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 20, 40
_TEXT = pa.dictionary(pa.int32(), pa.string())


class CaseFile:
    """A CSV, TSV or Parquet file. Text comes dictionary-encoded, stripped, and null where a cell is empty."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.fraction_read = 0.0
        self.blank_rows = 0
        with reading(path) as file:
            magic = file.read(4)
        if not os.path.isfile(path):
            raise InputError(f"{path} must be a file, since it is read more than once")
        if magic == b"PK\x03\x04":
            raise InputError(f"{path} is a workbook or a zip file; save the sheet as CSV")
        self._parquet = magic == b"PAR1"

    def to_pandas(self) -> pd.DataFrame:
        return pa.concat_tables([decoded_text(table) for table in self]).to_pandas()

    def __iter__(self) -> Iterator[pa.Table]:
        """At least one block, even if it has no row."""
        kept = None
        try:
            for table in self._parquet_blocks() if self._parquet else self._text_blocks():
                # A separator at the end of each line makes a column with no name and no values.
                unused = [not name and c.null_count == len(c) for name, c in zip(table.column_names, table.columns)]
                kept = kept or [i for i, dropped in enumerate(unused) if not dropped]
                if unused.count(False) > len(kept):
                    raise InputError(f"{self.path} has values in a column with no name")
                yield table.select(kept)
        except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
            raise InputError(f"cannot read {self.path}: {error}") from None

    def _parquet_blocks(self) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        with pa.OSFile(self.path) as file:
            schema = pq.read_schema(file)
            text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
            source = pq.ParquetFile(file, read_dictionary=text, buffer_size=_BLOCK_BYTES, pre_buffer=False)
            done = 0
            for batch in source.iter_batches(max(1024, _BLOCK_CELLS // max(1, len(schema)))):
                done += len(batch)
                self.fraction_read = done / source.metadata.num_rows
                yield pa.Table.from_batches([batch])
            if not done:
                yield schema.empty_table()

    def _text_blocks(self) -> Iterator[pa.Table]:
        encoding = _encoding(self.path)
        with reading(self.path) as file, io.TextIOWrapper(file, encoding) as text:
            sample = text.read(_SAMPLE_CHARACTERS)
        delimiter, skipped, header = _layout(sample.removeprefix("\ufeff"), self.path)
        if len(sample) < _SAMPLE_CHARACTERS and not "".join(sample.split("\n")[skipped:]).strip():
            yield _empty_rows(header, 0)
            return
        keyed, waiting, any_block = None, 0, False
        # Arrow reads ahead on a thread of its own, which must not need Python.
        with pa.OSFile(self.path) as raw:
            file = pa.CompressedInputStream(raw, "gzip") if raw.read_at(2, 0) == b"\x1f\x8b" else raw
            raw.seek(0)
            for table in self._parse(file, encoding, delimiter, skipped, len(header)):
                self.fraction_read = raw.tell() / raw.size()
                table = table.rename_columns(header)
                filled = np.logical_or.reduce([np.asarray(column.is_valid()) for column in table.columns])
                keyed = _has_key(table.filter(filled)) if keyed is None else keyed
                any_block = True
                if keyed:
                    self.blank_rows += int((~filled).sum())
                    yield table if filled.all() else table.filter(filled)
                    continue
                # An empty row is a case with no findings, unless it proves to be one of several at the end.
                end = len(filled) - int(filled[::-1].argmax()) if filled.any() else 0
                if end and waiting:
                    yield _empty_rows(header, waiting)
                waiting = len(filled) - end + (0 if end else waiting)
                yield table.slice(0, end)
        self.blank_rows += waiting if waiting > 1 else 0
        if waiting == 1 or not any_block:
            yield _empty_rows(header, waiting)

    def _parse(self, file: Any, encoding: str, delimiter: str, skipped: int, width: int) -> Iterator[pa.Table]:
        names, ragged = [str(i) for i in range(width)], []

        def on_ragged_row(row: Any) -> str:
            if not row.text.strip(f' \t"{delimiter}'):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            for batch in pa.csv.open_csv(
                file,
                pa.csv.ReadOptions(
                    use_threads=False, block_size=_BLOCK_BYTES, skip_rows=skipped, column_names=names, encoding=encoding
                ),
                # With one column, an empty line is how a spreadsheet saves an empty cell.
                pa.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=width > 1,
                    invalid_row_handler=on_ragged_row,
                ),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, _TEXT), null_values=[""], strings_can_be_null=True
                ),
            ):
                yield pa.table([_stripped(column) for column in batch.columns], names)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            message = f"has {row.actual_columns} cells, and the header has {width}: {excerpt(row.text)}"
            raise InputError(f"{self.path}, line {row.number} {message}") from None


def decoded_text(table: pa.Table) -> pa.Table:
    """With plain columns in place of dictionaries."""
    columns = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
    return pa.table(columns, table.column_names)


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


def _layout(sample: str, path: str) -> tuple[str, int, list[str]]:
    """The delimiter, the number of lines before the first case, and the columns' names."""
    from clevercsv import Detector, Error

    lines = sample.split("\n")
    lines = lines[:_SAMPLE_LINES] if len(sample) < _SAMPLE_CHARACTERS else lines[:-1][:_SAMPLE_LINES]
    text = "\n".join(line for line in lines if line.strip())
    if not text:
        raise InputError(f"{path} is empty")
    try:
        dialect = Detector().detect(text, delimiters=list(",;\t|"))
    except Error as error:
        raise InputError(f"cannot read {path}: {error}") from None
    delimiter = (dialect and dialect.delimiter) or next((d for d in ",;\t|" if d in text.split("\n")[0]), ",")
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader if any(map(str.strip, row))]
    if not rows:
        raise InputError(f"{path} has no header in its first {_SAMPLE_LINES} lines")
    width = Counter(len(row) for row, _ in reversed(rows)).most_common(1)[0][0]
    fullest = max(len(row) - row.count("") for row, _ in rows)
    for row, line in rows:
        # A title has too few cells, or if a spreadsheet padded it, mostly empty ones.
        if len(row) >= width and (row[-1] or 2 * (len(row) - row.count("")) > fullest):
            return delimiter, line, row
    return delimiter, rows[0][1], rows[0][0]


def _stripped(column: pa.DictionaryArray) -> pa.DictionaryArray:
    words = pc.utf8_trim_whitespace(column.dictionary)
    if words.equals(column.dictionary):
        return column
    return pc.if_else(pc.equal(words, ""), None, words).take(column.indices).dictionary_encode()


def _has_key(table: pa.Table) -> bool:
    """Whether some column looks like an id. A row without one is then no case."""
    columns = decoded_text(table.slice(0, 1000)).columns
    return any(len(c) >= 3 and pc.count_distinct(c).as_py() == len(c) for c in columns)


def _empty_rows(header: list[str], count: int) -> pa.Table:
    return pa.table([pa.nulls(count, _TEXT)] * len(header), header)
