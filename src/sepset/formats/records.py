"""The records of delimited text, each with its line and with any fault in its quotes.

Arrow reads the cases. This is for what it does not tell: where the table begins, and whether a quote that runs
over several lines was meant to.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MOST_CHARACTERS = 1 << 22  # in a record
_FEW_SHAPES = 10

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
        """The number of its cells, up to the last that is not empty."""
        return next((len(self.cells) - i for i, cell in enumerate(reversed(self.cells)) if cell), 0)


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Those that are not blank. A quote opens a cell only at the cell's start, as in Arrow and the csv module."""
    mark = re.escape(separator)
    cell = re.compile(rf'(?:{_QUOTED}|(?!"))([^{mark}\n]*+)')
    closed = re.compile(rf"{cell.pattern}(?:{mark}{cell.pattern})*+\n?")
    pending, first, size = list[str](), 0, 0
    for number, line in enumerate(lines, 1):
        if not pending and '"' not in line:
            if any(cells := [*map(str.strip, line.split(separator))]):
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


def shape_of(cell: str) -> str:
    """A cell without the values of its numbers, so that ids and measurements look alike."""
    return re.sub(r"-?\d[\d.]*", "0", cell)


def swallows_rows(record: Record, separator: str, known: list[set[str]]) -> bool:
    """Whether the lines of a record look like whole rows, as between two stray quotes that happen to pair.

    `known` has the shapes of the cells that other rows hold in each column.
    """
    lines = [[shape_of(cell.strip(' "\n')) for cell in line.split(separator)] for line in record.lines if line.strip()]
    width, quoted = len(known), next((i for i, cell in enumerate(record.cells) if "\n" in cell), len(known) - 1)
    rows = [cells for cells in lines[1:] if len(cells) == width]
    if 2 * len(rows) < len(lines) - 1 or not rows:
        return False
    if width == 1:
        return 2 * sum(cells[0] in known[0] for cells in rows) > len(rows)
    # In a real cell of several lines, what stands in these places is its own text, and unlike the columns' values.
    telling = [(i, cells[i]) for cells in rows for i in range(quoted)]
    telling += [(i, cells[i]) for cells in lines[:-1] if len(cells) == width for i in range(quoted + 1, width)]
    familiar = [cell in known[i] for i, cell in telling if cell and 0 < len(known[i]) <= _FEW_SHAPES]
    return len(rows) > 3 or (bool(familiar) and all(familiar))
