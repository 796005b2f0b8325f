"""Finding the separator and the header of a table that people have saved with titles, notes and row names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from sepset.errors import InputError
from sepset.formats.numbers import is_number
from sepset.formats.records import Record
from sepset.formats.source import excerpt
from sepset.model.labels import Labels, is_missing

SEPARATORS = ",;\t|"
_SAMPLE, _MOST_PREAMBLE = 200, 10  # records


class Layout(NamedTuple):
    separator: str
    header: Record
    names: list[str]  # of the columns, with "" for one that the header leaves out
    skipped: list[int]  # the lines above the header that are not blank
    body: list[Record]  # the first cases


def find_layout(
    path: str,
    read: Callable[[str], Iterator[Record]],
    variables: Labels | None,
    line: int | None,
    separator: str | None,
) -> Layout:
    """`read(separator)` gives the file's records. The user may have named the header's `line`, or the separator."""

    def sample(mark: str) -> list[Record]:
        return list(islice((record for record in read(mark) if record.line >= (line or 0)), _SAMPLE))

    if separator is None:
        separator, rows = _separator(path, {mark: sample(mark) for mark in SEPARATORS}, variables)
        if rows and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', rows[-1].lines[0]):  # As R's write.table saves by default.
            separator, rows = " ", sample(" ")
    else:
        rows = sample(separator)
    if not rows or (line and rows[0].line != line):
        raise InputError(f"{path} is empty" if line is None else f"{path} has no header on line {line}")
    for record in rows:
        refuse_fault(path, record)
    candidates = [0] if line else _by_names(rows, variables) or _by_shape(rows)
    if len(candidates) > 1:
        first, last = (rows[i] for i in (candidates[0], candidates[-1]))
        raise InputError(
            f"the header of {path} could be line {first.line} ({excerpt(first.lines[0])}) or line {last.line}"
            f" ({excerpt(last.lines[0])}): pass header={first.line} or header={last.line}"
        )
    at = candidates[0]
    header, body = rows[at], rows[at + 1 :]
    if not line and not _matches(header, variables) and _recurs(header, body):
        raise InputError(
            f"{path}, line {header.line} could be the header or a case, since its cells recur below it:"
            f" add a header, or if it is one, pass header={header.line}"
        )
    above = islice(read(separator), line or at)
    skipped = [record.line for record in above if record.line < header.line]
    return Layout(separator, header, _names(header, body), skipped, body)


def refuse_fault(path: str, record: Record) -> None:
    if record.fault:
        raise InputError(
            f"{path}, line {record.line}: {record.fault}. To keep a quote as text, double it and quote the whole cell"
        )


def _width(rows: list[Record]) -> int:
    """The commonest number of cells, far enough down to be past any titles."""
    return Counter(len(row.cells) for row in reversed(rows[len(rows) // 2 :])).most_common(1)[0][0] if rows else 0


def _matches(row: Record, variables: Labels | None) -> int:
    return len({v for cell in row.cells for v in variables.matches(cell)}) if variables else 0


def _separator(path: str, samples: dict[str, list[Record]], variables: Labels | None) -> tuple[str, list[Record]]:
    """The one that parts the most lines into the same number of cells, unless another shows the model's names."""

    def merit(rows: list[Record]) -> tuple[int, float, bool]:
        width = _width(rows)
        names = max((_matches(row, variables) for row in rows[:20] if not _numeric(row)), default=0)
        whole = [row for row in rows if len(row.cells) == width > 1]
        # Under the wrong separator, quotes are left over inside cells.
        garbled = sum('"' in "".join(row.cells) for row in whole) / 2
        return names, (len(whole) - garbled) / max(1, len(rows)), bool(rows) and len(rows[0].cells) > 1

    merits = {mark: merit(rows) for mark, rows in samples.items()}
    best, second = sorted(merits, key=merits.__getitem__, reverse=True)[:2]
    if merits[best] == merits[second] and merits[best][1] > 0:
        raise InputError(f"the cells of {path} could be parted by {best!r} or by {second!r}: pass separator=...")
    return best, samples[best]


def _numeric(row: Record) -> bool:
    return all(is_number(cell) for cell in row.cells if cell)


def _first_full(rows: list[Record]) -> int:
    """The first row that reaches the table's last column and no further, as a header does and a title does not."""
    width = _width(rows)
    used = max(row.used for row in rows if len(row.cells) == width)
    return next(i for i, row in enumerate(rows) if row.used == used)


def _by_names(rows: list[Record], variables: Labels | None) -> list[int]:
    """The rows that name the most variables. A case may hold a name too, so a later row must look like a header."""
    full = _first_full(rows)
    counts = [_matches(row, variables) for row in rows[: full + _MOST_PREAMBLE]]
    for i in range(full + 1, len(counts)):
        all_names = counts[i] == rows[i].used > 1 and not _numeric(rows[i])
        counts[i] *= bool(counts[i]) and (all_names or _leaning(rows, i) > 0)
    best = [i for i, count in enumerate(counts) if count == max(counts) > 0]
    return best if len(best) == 1 or (best and best[-1] > full) else []


def _votes(row: Record, below: list[Record], least: int = 2) -> tuple[int, int]:
    """How many of its cells look like those below them, and how many stand out as names do.

    A name stands out from a column of numbers, or of values that each come at least `least` times.
    """
    seen = Counter(chain.from_iterable(each.cells for each in below))
    columns = map(Counter, zip_longest(*(each.cells for each in below), fillvalue=""))
    alike = apart = 0
    for cell in row.cells:
        column = {each: count for each, count in next(columns, Counter()).items() if not is_missing(each)}
        numbers = bool(column) and all(is_number(each.replace(",", ".")) for each in column)
        if cell and (cell in seen or row.cells.count(cell) > 1 or (numbers and is_number(cell.replace(",", ".")))):
            alike += 1
        elif not is_missing(cell) and column:
            common, total = sum(count for each, count in column.items() if seen[each] >= least), sum(column.values())
            apart += numbers or (common == total if least > 2 else 2 * common > total)
    return alike, apart


def _leaning(rows: list[Record], at: int) -> int:
    """Above zero if that row looks like a header, and below if it looks like a case."""
    alike, apart = _votes(rows[at], rows[at + 1 :])
    return apart - 2 * alike  # Names seldom recur as values, but a value may well be rare.


def _by_shape(rows: list[Record]) -> list[int]:
    """The header; or the two rows that could each be it."""

    def spaced(i: int) -> bool:
        return i + 1 < len(rows) and rows[i + 1].line > rows[i].last_line + 1

    def in_table(i: int) -> bool:
        return len(rows[i].cells) == width and 2 * sum(map(bool, rows[i].cells)) >= width

    at, width = _first_full(rows), _width(rows)
    leaning = _leaning(rows, at)
    if wider := [i for i in range(at) if rows[i].used > width]:
        if leaning <= 0 or not (width > 1 or spaced(at - 1)):
            return [wider[0], at] if leaning >= 0 else wider[:1]
    elif at and leaning <= 0 and (leaning < 0 or (at > 1 and in_table(at - 1) and in_table(at - 2))):
        # It is a case, so the header lacks a name or two. But a title with one cell to its line is no header.
        above = at
        while above and len(rows[above].cells) == width and (above == at or _leaning(rows, above) <= 0):
            above -= 1
        if 2 * sum(map(bool, rows[above].cells)) >= width:
            return [above]
        return [at] if above == at - 1 and len(rows[above].cells) == width else [above, at]
    elif at and not leaning and not spaced(at - 1) and rows[at - 1].used == width - 1:
        return [at - 1, at]
    # A title, or a note of where the table came from, may be as wide as the table.
    for i in range(at + 1, min(at + _MOST_PREAMBLE, len(rows) - 1) if width > 1 else 0):
        gap = spaced(i - 1) and not spaced(i)
        varied = len(rows) > i + 10 and any(row.cells != rows[i + 1].cells for row in rows[i + 2 :])
        novel = len(set(rows[i].cells) - set(rows[i + 1].cells)) >= width - 1  # This only saves counting votes.
        if novel and (gap or varied) and _votes(rows[i], rows[i + 1 :], 2 if gap else 3)[1] >= max(2, width - 1):
            return [at, i]
    return [at]


def _recurs(header: Record, body: list[Record]) -> bool:
    """Whether each of its cells comes again in its own column. Numbers may, since they often name columns."""
    columns = ({row.cells[i] for row in body if i < len(row.cells)} for i in range(len(header.cells)))
    return all(cell in column for cell, column in zip(header.cells, columns)) and not _numeric(header)


def _names(header: Record, body: list[Record]) -> list[str]:
    """One for each cell of a case. Any other difference in width is left for the first case to show."""
    names, width = header.cells, _width(body) or len(header.cells)
    if header.used <= width and (len(names) >= width or all(row.used <= len(names) for row in body)):
        return (names + [""] * width)[:width]
    firsts = [row.cells[0] for row in body]
    decimal = width == 2 and all(re.fullmatch(r"\s*-?\d+,\d+\s*", row.lines[0]) for row in body)
    if len(names) == width - 1 and not decimal and all(firsts) and len(set(firsts)) == len(firsts):  # R names its rows.
        return ["", *names]
    return names
