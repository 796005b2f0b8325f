"""A table whose rows are steps, as the sequences of a dynamic network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import MixedHidden
from sepset.errors import ImpossibleEvidence, InputError
from sepset.model.arrays import Floats, Ints, ranges
from sepset.model.data import NetworkData
from sepset.model.dynamic import template_of
from sepset.model.evidence import decode
from sepset.model.labels import Labels, is_null, one_or_many, plain
from sepset.options import check_choice, thread_count
from sepset.runtime.cluster import is_lazy
from sepset.tables.columns import encode_cells, match_columns
from sepset.tables.frames import Coded, Frame, PandasFrame, as_frame

type Naming = Callable[[int], tuple[Any, str]]  # a row's name, and where it is in words


@contextmanager
def naming_hidden(named: Naming) -> Iterator[None]:
    try:
        yield
    except MixedHidden as error:
        raise InputError(error.described(named(error.row)[1])) from None


class ImpossibleStep(ImpossibleEvidence):
    """The findings of a step cannot follow those before it. `step` counts from 0 in its sequence."""

    def __init__(self, findings: Any, row: Any, step: int, where: str) -> None:
        super().__init__(findings, row)
        self.step, self._where, self.args = step, where, (self.findings, row, step, where)

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={value}" for name, value in self.findings.items()) or "it"
        after = " after the steps before" if self.step else ""
        return f"impossible evidence {self._where}: the model rules out {listed}{after}"


class SequenceTable:
    """Its `series` has each sequence's rows together, in the table's order. `bad_rows` had a cell taken for empty."""

    def __init__(
        self, model: NetworkData, table: Any, sequences: Any, ignore: Any = (), errors: str = "raise", hidden: Any = ()
    ) -> None:
        check_choice(errors, "errors", ("raise", "missing"))
        if is_lazy(table):
            raise InputError("a sequence is followed in order, on this machine: compute() the Dask frame first")
        self.model, self.frame = model, (frame := as_frame(table))
        self.id_column = None if sequences is None else _column_named(frame, sequences)
        ignored = list(one_or_many(ignore))
        if self.id_column is not None and not model.names.matches(frame.names[self.id_column]):
            ignored.append(frame.names[self.id_column])
        self.columns: dict[int, int] = {}  # the variable of each column that is evidence
        if any(column != self.id_column or model.names.matches(name) for column, name in enumerate(frame.names)):
            self.columns = match_columns(model, frame, hidden, ignored).evidence
        cells = encode_cells(frame, self.columns, model.names, model.states, thread_count(None))
        codes = cells.checked() if errors == "raise" else cells.codes
        self.bad_rows, self.fault = int(np.count_nonzero(cells.bad)), cells.fault

        self.ids: list[Any] = []
        self.order: Ints | None = None  # the table's row for each of the series', unless they are the same
        steps = np.arange(frame.n_rows) if self.id_column is None else self._grouped(self.id_column)
        self.series = Series.unobserved(len(model.names), bool(model.gaussians), steps)
        for own, rows, gaussian in ((self.series.codes, codes, False), (self.series.numbers, cells.numbers, True)):
            if variables := [v for v in self.columns.values() if (v in model.gaussians) == gaussian]:
                own[variables] = rows if self.order is None else rows.take(self.order, axis=1)

    def _grouped(self, column: int) -> Ints:
        """Numbers the sequences as they first appear. Gives each row's step."""
        frame, coded = self.frame, self.frame.coded(column)
        distinct = {value: i for i, value in enumerate(coded.values)}
        codes = np.array([*(-1 if is_null(value) else distinct[value] for value in coded.values), -1])[coded.codes]
        if codes.min(initial=0) < 0:
            raise InputError(
                f"row {frame.row_name(int(codes.argmin()))} has no id in the column {frame.names[column]!r}, so it"
                " belongs to no sequence"
            )
        heads = np.flatnonzero(np.diff(codes, prepend=-1))
        found, first = np.unique(codes[heads], return_index=True)
        ranked = found[np.argsort(first)]
        self.ids = [plain(coded.values[code]) for code in ranked.tolist()]
        if len(found) < len(heads):
            ranks = np.zeros(len(coded.values), np.int64)
            ranks[ranked] = np.arange(len(ranked))
            self.order = np.argsort(ranks[codes], kind="stable")
        lengths = np.bincount(codes)[ranked]
        return ranges(0 * lengths, lengths)

    def held(self) -> Series:
        """The series, with each static variable's finding in all the later rows of its sequence."""
        static = template_of(self.model).static
        if static and (row := self.series.hold(static)) is not None:
            raise changed_static(self.model, self.series, row, *self.named(row))
        return self.series

    def named(self, row: int, step: int | None = None) -> tuple[Any, str]:
        """The table's name for a row of the series, and where that is in words."""
        name = self.frame.row_name(row if self.order is None else self.order.item(row))
        step = self.series.steps.item(row) if step is None else step
        owner = (
            f" of sequence {self.ids[np.count_nonzero(self.series.steps[: row + 1] == 0) - 1]!r}" if self.ids else ""
        )
        return name, f"at step {step}{owner}" + f" (row {name})" * (name != step or bool(owner))

    def in_table_order(self, values: Floats) -> Floats:
        """From the series' order of the rows, which are the last axis."""
        return values if self.order is None else values.take(np.argsort(self.order), axis=-1)

    def built(self, columns: dict[Any, Floats | Coded], index: Any) -> Any:
        """A table of the same kind with other rows. Only pandas has an index."""
        if not isinstance(self.frame, PandasFrame):
            return self.frame.build(columns)
        return PandasFrame(type(self.frame.table)(index=index)).build(columns)

    def with_ids(self, built: Any, rows: Ints) -> Any:
        """That table, led by the ids of these rows of this one."""
        if self.id_column is None:
            return built
        table, name = self.frame.table, self.frame.names[self.id_column]
        if isinstance(self.frame, PandasFrame):
            built.insert(0, name, table.iloc[:, self.id_column].array.take(rows), allow_duplicates=True)
            return built
        if hasattr(table, "to_series"):
            return built.insert_column(0, table.to_series(self.id_column).gather(rows))
        return built.add_column(0, name, table.column(self.id_column).take(rows))


def changed_static(model: NetworkData, series: Series, row: int, name: Any, where: str) -> ImpossibleStep:
    """The error for a row in which a static variable has another finding than before."""
    before, now = (decode(model, series.evidence(at).only(template_of(model).static)) for at in (row - 1, row))
    findings = {key: value for key, value in now.items() if before.get(key, value) != value}
    where += f", where the static {next(iter(findings))!r} changes"
    return ImpossibleStep(findings, name, series.steps.item(row), where)


def _column_named(frame: Frame, name: Any) -> int:
    if not isinstance(name, str | int):
        raise InputError(f"sequences must be the name of a column of ids, not {name!r:.80}")
    if name in frame.index_names and name not in frame.names:
        raise InputError(f"{name!r} is the frame's index; call reset_index() to make it a column")
    names: Sequence[Any] = frame.names
    if not (found := Labels(tuple(map(str, names))).matches(str(name))):
        raise InputError(f"there is no column {name!r} of sequences' ids; the columns are {list(names)!r:.200}")
    return found[0]
