"""Printing results and messages. Users' text stays text, in a terminal and in a spreadsheet."""

from __future__ import annotations

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from sepset.runtime.threads import watching

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What a spreadsheet would run: text that starts like a formula, and is not just a signed number.
FORMULA = r"^\s*[=+\-@\t\r]"
SIGNED_NUMBER = r"^\s*[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$|^\s*[+-]\s*$"
_BAR_WIDTH = 24


def printable(value: Any) -> str:
    """With control characters spelt out, so that they cannot drive the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def spreadsheet_safe(value: Any) -> Any:
    """A leading apostrophe tells a spreadsheet that a cell is text."""
    runs = isinstance(value, str) and re.match(FORMULA, value) and not re.match(SIGNED_NUMBER, value)
    return f"'{value}" if runs else value


def say(message: str) -> None:
    print(f"sepset: {printable(message)}", file=sys.stderr)


def bar(probability: float) -> str:
    if "utf" not in (sys.stdout.encoding or "").lower():
        return "#" * round(probability * _BAR_WIDTH)
    full, eighths = divmod(round(probability * _BAR_WIDTH * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths]


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    from rich.cells import cell_len

    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    for row in cells:
        print("  ".join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths)).rstrip())


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    shown = printable if sys.stdout.isatty() else lambda value: value
    csv.writer(sys.stdout, lineterminator="\n").writerows([shown(spreadsheet_safe(v)) for v in row] for row in rows)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


@contextmanager
def progress() -> Iterator[None]:
    """On a terminal, shows a bar once some work reports that it is taking a while."""
    if not sys.stderr.isatty():
        yield
        return
    with ExitStack() as stack:
        shown: list[Any] = []

        def update(stage: str, fraction: float) -> None:
            if not shown:
                from rich.console import Console
                from rich.progress import Progress

                bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                shown.extend((stack.enter_context(bars), bars.add_task(stage, total=1.0)))
            bars, task = shown
            if bars.tasks[0].description != stage:
                bars.reset(task, description=stage)
            bars.update(task, completed=min(fraction, 1.0))

        with watching(update):
            yield
