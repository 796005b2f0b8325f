"""The options of the commands that read a file of cases, and that write a row for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce, wraps
from typing import Any

import click

from sepset.cli.arguments import Format, OneOf, output, repeated
from sepset.cli.output import say
from sepset.errors import InputError, counted

_OPTIONS = (
    click.option("--sheet", metavar="NAME", help="Of a workbook. By default it is found."),
    click.option("--header", type=click.IntRange(1), metavar="LINE", help="Its line. By default it is found."),
    click.option("--separator", metavar="CHARACTER", help="Between cells. By default it is found."),
    click.option("--decimal", metavar=".|,", help="The mark in numbers such as 1,234. By default it is found."),
    click.option("--multiline", is_flag=True, help="Trust quoted cells whose lines look like rows."),
    repeated("--column", metavar="COLUMN=NAME", help="The variable that a column holds."),
    repeated("--value", metavar="CELL=STATE", help="The state that a cell means."),
    click.option(
        "--value-in", type=(str, str), multiple=True, metavar="COLUMN CELL=STATE", help="The same, in one column."
    ),
    repeated("--missing", metavar="CELL", help="A mark of an empty cell."),
)


_WRITING = (
    output("FILE", "Ending in .csv, .tsv, .xlsx, .parquet, .json or .jsonl."),
    click.option("--format", type=OneOf(Format), help="By default a table on a terminal, or else CSV."),
    click.option("--keep", is_flag=True, help="Carry along the variables' columns too."),
    repeated("--ignore", metavar="COLUMN", help="Carry it along, unread."),
    click.option(
        "--output-separator", metavar="CHARACTER|same", help="Of CSV; by default a comma. same follows CASES."
    ),
    click.option("--decimal-comma", is_flag=True, help="Write the numbers of CSV as 0,25."),
)


def with_writing(command: Callable[..., None]) -> Any:
    return reduce(lambda function, option: option(function), reversed(_WRITING), command)


def with_reading(command: Callable[..., None]) -> Any:
    """Adds the options, which the command gets as `reading`: the keywords of `read_cases`."""

    @wraps(command)
    def run(column: Sequence[str], value: Sequence[str], value_in: Sequence[tuple[str, str]], **arguments: Any) -> None:
        values: dict[str, Any] = _pairs(value, "--value takes CELL=STATE")
        for name in dict(value_in):
            if name in values:
                raise InputError(f"{name!r} is both a cell of --value and a column of --value-in; use --value-in alone")
            values[name] = _pairs([text for owner, text in value_in if owner == name], "--value-in takes CELL=STATE")
        reading = {
            name: arguments.pop(name) for name in ("sheet", "header", "separator", "multiline", "missing", "decimal")
        }
        columns = _pairs(column, "--column takes COLUMN=NAME")
        return command(**arguments, reading=reading | {"columns": columns, "values": values})

    return reduce(lambda function, option: option(function), reversed(_OPTIONS), run)


def _pairs(texts: Sequence[str], rule: str) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        old, equals, new = text.rpartition("=")
        if not (equals and new) or pairs.setdefault(old, new) != new:
            raise InputError(f"{rule}, once for each, not {text!r}")
    return pairs


def describe_columns(names: list[Any], evidence: Iterable[int], others: Sequence[int]) -> None:
    say(f"evidence from {', '.join(names[column] for column in evidence) or 'no column'}")
    if others:
        say(f"carrying along {', '.join(names[column] or 'a column with no name' for column in others)}")


def report_skipped(lines: list[int], blank_rows: int, sheet: str | None) -> None:
    """Says what was passed over in a file of cases."""
    if sheet:
        say(f"read the sheet {sheet!r}")
    if lines:
        listed = f"line {lines[0]}" if len(lines) == 1 else f"{len(lines)} lines, from {lines[0]} to {lines[-1]},"
        say(f"skipped {listed} above the header")
    if blank_rows:
        say(f"passed over {counted(blank_rows, 'empty row')}")
