"""Whether a table's timestamps agree that each row is one step after the last."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from sepset.errors import warn
from sepset.model.arrays import Floats
from sepset.model.labels import one_or_many
from sepset.tables.frames import PandasFrame, PolarsFrame
from sepset.tables.sequences import SequenceTable

_UNEVEN = 1.5  # the longest step over the shortest, which leaves room for months and for a sensor's jitter
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Clocks:
    """Reads a table's times, a block at a time. It keeps only each sequence's latest."""

    def __init__(self, ignore: Any = ()) -> None:
        self._ignored, self._clocks = list(one_or_many(ignore)), dict[int | None, _Clock]()

    def read(self, table: SequenceTable) -> None:
        for column, name, cells in _candidates(table):
            if name not in self._ignored and (seconds := _seconds(cells)) is not None:
                what = "the index" if column is None else f"the column {name!r}"
                self._clocks.setdefault(column, _Clock(what)).read(table, seconds)

    def doubt(self) -> str | None:
        """What is amiss, unless some column runs evenly: any others may be the dates of other things."""
        faults = [clock.fault() for clock in self._clocks.values() if clock.moved]
        return faults[0] if faults and all(faults) else None


def check_clocks(table: SequenceTable, ignore: Any) -> None:
    (clocks := Clocks(ignore)).read(table)
    if doubt := clocks.doubt():
        warn(doubt)


class _Clock:
    def __init__(self, what: str) -> None:
        self._what, self._latest, self.moved = what, dict[Any, float](), False
        # The shortest and the longest step, each with the row that ends it.
        self._shortest: tuple[float, Any] = (np.inf, None)
        self._longest: tuple[float, Any] = (-np.inf, None)
        self._has_ids = False

    def read(self, table: SequenceTable, seconds: Floats) -> None:
        if not len(seconds):
            return
        times, offsets = seconds if table.order is None else seconds[table.order], table.series.offsets
        steps, keys = np.diff(times, prepend=np.nan), table.ids or [None]
        steps[offsets[:-1]] = times[offsets[:-1]] - np.array([self._latest.get(key, np.nan) for key in keys])
        self._latest.update(zip(keys, times[offsets[1:] - 1].tolist()))
        self._has_ids = bool(table.ids)
        if np.isnan(steps).all():
            return
        least, most = int(np.nanargmin(steps)), int(np.nanargmax(steps))
        self.moved |= bool(steps[least] or steps[most])
        if steps[least] < self._shortest[0]:
            self._shortest = steps.item(least), table.named(least)[0]
        if steps[most] > self._longest[0]:
            self._longest = steps.item(most), table.named(most)[0]

    def fault(self) -> str | None:
        (least, at_least), (most, at_most) = self._shortest, self._longest
        several = "" if self._has_ids else "; if they are several sequences, name the column of ids as sequences"
        if least < 0:
            found = f"goes back in time at row {at_least}. Sort the rows{several}"
        elif not least:
            found = f"repeats a time at row {at_least}. Merge such rows{several}"
        elif most > _UNEVEN * least:
            spans = (timedelta(seconds=least), timedelta(seconds=most))
            found = (
                f"moves on by {spans[0]} at row {at_least} and by {spans[1]} at row {at_most}. Add an empty row for"
                " each step that is missing"
            )
        else:
            return None
        return f"each row was taken for one step, but {self._what} {found}"


def _candidates(steps: SequenceTable) -> Iterator[tuple[int | None, Any, Any]]:
    """The position, name and cells of each column that could hold times. An index has no position."""
    frame, table = steps.frame, steps.frame.table
    unread = (column for column in range(len(frame.names)) if column not in steps.columns and column != steps.id_column)
    others = [column for column in unread if column not in frame.numeric]
    if not isinstance(frame, PandasFrame):
        for column in others:
            cells = table.to_series(column) if isinstance(frame, PolarsFrame) else table.column(column)
            yield column, frame.names[column], cells
        return
    if table.index.dtype.kind == "M":
        yield None, table.index.name, table.index
    for column in others:
        yield column, frame.names[column], table.iloc[:, column]


def _seconds(cells: Any) -> Floats | None:
    """Since 1970, with NaN for gaps; or None unless they are times, or text in ISO 8601, which has one reading."""
    import pyarrow as pa

    try:
        if not isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = cells.to_arrow() if hasattr(cells, "to_arrow") else pa.array(cells, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            times = cells.cast(kind).cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
        elif len(shown := cells.drop_null()) and _ISO_DATE.match(first := str(shown[0].as_py())):
            zone = "UTC" if re.search(r"[Z+-]", first[10:]) else None
            times = cells.cast(pa.string()).cast(pa.timestamp("us", zone))
        else:
            return None
    except pa.ArrowException, OverflowError, TypeError, ValueError:  # A column that is passed over may hold anything.
        return None
    return np.asarray(times.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6)
