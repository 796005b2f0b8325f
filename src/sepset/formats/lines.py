"""Cases that arrive on a pipe. Each block is as many whole lines as have come, so none waits for a later one."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from sepset.errors import InputError
from sepset.formats.cases import CaseFile
from sepset.formats.header import SEPARATORS, Layout, find_layout
from sepset.formats.records import MOST_CHARACTERS, Record, records

_MOST_ABOVE = 20  # lines that may stand above the header


class CaseStream(CaseFile):
    """Delimited text in UTF-8, from a pipe or for "-" from standard input. Its header is the first line to name a
    variable, since there is no reading ahead.
    """

    def _find_kind(self) -> str:
        return "text"

    def _text_blocks(self, text: pa.DataType) -> Iterator[pa.Table]:
        source: Any = nullcontext(sys.stdin.buffer) if self.path == "-" else open(self.path, "rb")  # noqa: SIM115
        self.path = "standard input" if self.path == "-" else self.path
        with source as file:
            layout, line = self._header(file)
            self.separator, pending, any_block = layout.separator, b"", False
            while (arrived := file.read1(MOST_CHARACTERS // 4)) or pending:
                pending += arrived
                if len(pending) > MOST_CHARACTERS:
                    raise InputError(f"{self.path} has a line of over {MOST_CHARACTERS:,} characters")
                end = pending.rfind(b"\n") + 1 if arrived else len(pending)
                block, pending = pending[:end], pending[end:]
                for table in self._parsed(block, line, layout, text) if block else ():
                    any_block = True
                    yield table.rename_columns(layout.names)
                line += block.count(b"\n")
            if not any_block:
                yield pa.schema([(name, text) for name in layout.names]).empty_table()

    def _header(self, file: Any) -> tuple[Layout, int]:
        """As if the header were the first line; and the number of the line that it is on."""
        variables, wanted = self._recoding.header_names(), self._options.header
        for number in range(1, (wanted or _MOST_ABOVE) + 1):
            line = file.readline(MOST_CHARACTERS).decode("utf-8-sig").replace("\r\n", "\n")
            if not line:
                break
            if "\r" in line:
                raise InputError(f"the lines of {self.path} end in bare carriage returns; give it as a file")
            cells = (
                cell for mark in self.separator or SEPARATORS for row in records([line], mark) for cell in row.cells
            )
            if number == wanted or (wanted is None and variables and any(map(variables.matches, cells))):
                layout = find_layout(self.path, lambda mark: records([line], mark), variables, 1, self.separator)  # noqa: B023
                return layout._replace(body=[layout.header]), number
            self.skipped_lines += [number] * bool(line.strip())
        raise InputError(f"{self.path} has no header that names a variable of the model")

    def _parsed(self, block: bytes, after: int, layout: Layout, text: pa.DataType) -> Iterator[pa.Table]:
        def unchecked() -> Iterator[Record]:
            for record in records(io.StringIO(block.decode(), None), layout.separator):
                yield record._replace(line=record.line + after)

        if b'"' in block:  # A quote that is left open could take in rows without Arrow's noticing.
            self._check(unchecked(), layout)
        if len(layout.names) == 1 or block.strip():
            yield from self._parse(pa.BufferReader(b"header\n" + block), "utf8", layout, unchecked(), text)
