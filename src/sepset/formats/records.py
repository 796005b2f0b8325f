"""The records of delimited text, each with its line and with any fault in its quotes.

Arrow reads the cases. This is for what it does not tell: where the table begins, and whether a quote that runs
over several lines was meant to.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MOST_CHARACTERS = 1 << 22  # in a record

_QUOTED = r'"((?:[^"]++|"")*+)"'


class Record(NamedTuple):
    line: int  # on which it begins, from 1
    lines: list[str]
    cells: list[str]
    fault: str = ""

    @property
    def last_line(self) -> int:
        return self.line + len(self.lines) - 1

    @property
    def used(self) -> int:
        """Its cells up to the last that is not empty."""
        return next((len(self.cells) - i for i, cell in enumerate(reversed(self.cells)) if cell), 0)


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Those that are not blank. A quote opens a cell only at the cell's start, as in Arrow and the csv module."""
    mark = re.escape(separator)
    cell = re.compile(rf'(?:{_QUOTED}|(?!"))([^{mark}\n]*+)')
    closed = re.compile(rf"{cell.pattern}(?:{mark}{cell.pattern})*+\n?")
    pending, first, size = list[str](), 0, 0
    for number, line in enumerate(lines, 1):
        if not pending and '"' not in line:
            if any(cells := [each.strip() for each in line.split(separator)]):
                yield Record(number, [line], cells)
            continue
        first, size = (first, size + len(line)) if pending else (number, len(line))
        pending.append(line)
        if closed.fullmatch('"' * (len(pending) > 1) + line):
            if any((record := _split(first, pending, cell)).cells) or record.fault:
                yield record
            pending = []
        elif size > MOST_CHARACTERS:
            break
    if pending:
        within = f" within {MOST_CHARACTERS:,} characters" * (size > MOST_CHARACTERS)
        yield Record(first, pending, pending[0].split(separator), f"a quote opens a cell and is not closed{within}")


def _split(first: int, lines: list[str], cell: re.Pattern[str]) -> Record:
    text, at, cells, fault = "".join(lines).removesuffix("\n"), 0, [], ""
    while at <= len(text) and (found := cell.match(text, at)):
        quoted, rest = found[1] or "", found[2]
        if "\n" in quoted and rest.strip():
            last = first + text.count("\n", 0, found.end())
            fault = fault or f"a quote opens a cell, and the next one, on line {last}, does not end it"
        cells.append((quoted.replace('""', '"') + rest).strip())
        at = found.end() + 1
    return Record(first, lines, cells, fault)


def swallows_rows(record: Record, separator: str, known: list[set[str]]) -> bool:
    """Whether the lines of a record are also whole rows, as between two stray quotes that happen to pair.

    `known` has values that other rows hold in each column.
    """
    rows = [[cell.strip() for cell in line.split(separator)] for line in record.lines if line.strip()]
    if len(rows) < 2 or len(known) < 2 or any(len(row) != len(known) for row in rows):
        return False
    # Cells before the quoted one on a later line would be part of its text, where no other row's value belongs.
    column = next(i for i, cell in enumerate(record.cells) if "\n" in cell or i == len(record.cells) - 1)
    familiar = any(cell in known[i] for row in rows[1:] for i, cell in enumerate(row[:column]) if cell)
    familiar |= any(cell in known[i] for row in rows[:-1] for i, cell in enumerate(row) if cell and i > column)
    return familiar or len(rows) > 4
