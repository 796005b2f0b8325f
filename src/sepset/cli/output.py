"""Printing results and messages. Users' text stays text, in a terminal and in a spreadsheet."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sepset.viz.records import as_json
from sepset.viz.spreadsheets import spreadsheet_safe
from sepset.viz.text import aligned, printable

_BAR_WIDTH = 24


def say(message: str) -> None:
    print(f"sepset: {printable(message)}", file=sys.stderr)


def probability_text(probability: float) -> str:
    return f"{probability:.6f}" if probability == 0 or probability >= 1e-4 else f"{probability:.2e}"


def bar(probability: float) -> str:
    if "utf" not in (sys.stdout.encoding or "").lower():
        return "#" * round(probability * _BAR_WIDTH)
    full, eighths = divmod(round(probability * _BAR_WIDTH * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths]


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    for line in aligned(rows):
        print(line)


def print_csv(rows: Iterable[Sequence[Any]], separator: str = ",") -> None:
    shown = printable if sys.stdout.isatty() else lambda value: value
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # It is a file, whatever the locale.
    writer = csv.writer(sys.stdout, delimiter=separator, lineterminator="\n")
    writer.writerows([shown(spreadsheet_safe(v)) for v in row] for row in rows)


def print_json(value: Any) -> None:
    print(as_json(value))
