"""`sepset track`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from sepset.cli import arguments as args
from sepset.cli.case_files import describe_columns, report_skipped, with_reading, with_writing
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError, counted
from sepset.methods.base import Method
from sepset.methods.tracking import tracking_for
from sepset.model.data import NetworkData
from sepset.model.dynamic import DynamicNet
from sepset.query.scored import Troubles, probability_columns
from sepset.runtime.progress import progress, report, watching
from sepset.tables.clock import Clocks
from sepset.tables.frames import Frame
from sepset.tables.sequences import SequenceTable
from sepset.temporal.answers import check_size, chosen
from sepset.temporal.stream import Stream
from sepset.temporal.tracking import Track

if TYPE_CHECKING:
    import pyarrow as pa


class Errors(StrEnum):
    stop = "raise"
    missing = "missing"


class _Streams:
    """Filters each block as it comes, and goes on from where each of its sequences stood."""

    def __init__(self, model: NetworkData, method: Method, targets: list[int]) -> None:
        self._model, self._tracking, self._targets = model, tracking_for(model, method), targets
        self._streams, self._heads, self.log_likelihood = dict[Any, Stream](), list[Any](), 0.0

    def _new(self, table: SequenceTable) -> Stream:
        return Stream.new(self._model, self._tracking, [*table.columns.values(), *self._targets])

    def filtered(self, table: SequenceTable) -> Any:
        parts = [np.empty((self._model.first_state[-1], 0))[: sum(len(self._model.entries(v)) for v in self._targets)]]
        for key, (first, end) in zip(table.ids or [None], pairwise(table.series.offsets.tolist())):
            if key not in self._streams and table.id_column is not None:
                row = first if table.order is None else table.order[first]
                self._heads.append(table.frame.table.select([table.id_column]).take([row]))
            stream = self._streams.get(key) or self._new(table)
            found, self._streams[key] = stream.advance(
                table.series.rows(slice(first, end)),
                self._targets,
                lambda row, step, first=first: table.named(first + row, step),  # type: ignore[misc]
            )
            parts.append(found.values)
            self.log_likelihood += found.log_likelihood
        return table.frame.build(
            probability_columns(self._model, self._targets, table.in_table_order(np.hstack(parts)))
        )

    def forecast(self, steps: int, table: SequenceTable) -> Any:
        import pyarrow as pa

        streams = list(self._streams.values()) or [self._new(table)] * (table.id_column is None)
        check_size("the forecast", steps * len(streams) * self._model.first_state.item(-1))
        if not streams:
            return None
        ahead = streams[0].blank(steps)._replace(ahead=np.ones(steps, np.bool_))
        values = np.hstack([stream.advance(ahead, self._targets)[0].values for stream in streams])
        result = table.frame.build(probability_columns(self._model, self._targets, values))
        if self._heads:
            ids = pa.concat_tables(self._heads).take(np.arange(len(streams)).repeat(steps))
            result = result.add_column(0, ids.column_names[0], ids.column(0))
        return result


def _path(run: Track, names: list[Any]) -> pa.Table:
    import pyarrow as pa

    path: Any = run.most_probable()
    return pa.table({f"predicted {name}": path[str(name)] for name in names})


@args.model_command("track")
@click.argument("cases")
@args.repeated("-t", "--target", metavar="NAME", help="A variable to follow; by default, all.")
@click.option("--smooth", is_flag=True, help="Use the later rows too.")
@click.option("--most-probable", is_flag=True, help="Give the likeliest path instead.")
@click.option("--forecast", type=click.IntRange(1), metavar="N", help="Add that many steps after each sequence.")
@click.option("--sequences", metavar="COLUMN", help="It holds the id of each row's sequence.")
@click.option("--errors", type=args.OneOf(Errors), default="raise", help="With missing, a bad cell counts as empty.")
@with_writing
@with_reading
@with_method("method", "max_memory", "max_seconds", "damping", "schedule", "tol", "max_iter")
def command(
    model_name: str,
    cases: str,
    target: Sequence[str],
    smooth: bool,
    most_probable: bool,
    forecast: int | None,
    sequences: str | None,
    errors: Errors,
    output: str | None,
    format: args.Format | None,
    keep: bool,
    output_separator: str | None,
    decimal_comma: bool,
    ignore: Sequence[str],
    reading: dict[str, Any],
    method: Method,
) -> None:
    """Follow a dynamic network through a table with a row for each step.

    CASES is a CSV, TSV, Parquet or Excel file, or - for CSV on standard input. Each row's result is given the rows up
    to it, and is written as soon as that row has come.
    """
    import pyarrow as pa

    from sepset.cli.writers import CsvStyle, table_writer
    from sepset.formats.cases import CaseFile, CaseOptions, decoded_text, filled_rows
    from sepset.formats.lines import CaseStream

    args.refuse_overwriting(output, cases, model_name)
    if most_probable and (smooth or forecast):
        raise InputError("--most-probable gives one path through the rows, and takes no --smooth or --forecast")
    if not isinstance(model := args.open_model(model_name), DynamicNet):
        raise InputError(f"{model_name} is no dynamic network; for a table of separate cases, use `sepset predict`")
    data, piped = (
        model.data,
        cases == "-" or (os.path.exists(cases) and not os.path.isfile(cases) and not os.path.isdir(cases)),
    )
    targets = chosen(data, args.names_in(model, target) or None)
    names = [data.variables[v] for v in targets]
    source = (CaseStream if piped else CaseFile)(cases, data, CaseOptions(**reading))
    # A file of many sequences is quicker to take at once than a sequence at a time.
    at_once = smooth or most_probable or (sequences is not None and not piped)
    streams, troubles, rows, empty = _Streams(data, method, targets), Troubles(), 0, 0
    clocks, doubt = Clocks(ignore), None

    def blocks() -> Iterator[pa.Table]:
        tables: Iterable[pa.Table] = source
        yield from [pa.concat_tables(tables)] if at_once else tables

    style = CsvStyle(output_separator, decimal_comma, lambda: source.separator)
    with table_writer(output, format, style) as write, progress():

        def emit(carried: pa.Table, result: pa.Table, ahead: Any) -> None:
            result = result.add_column(0, "ahead", pa.array(ahead)) if forecast else result
            if repeated := set(carried.column_names) & set(result.column_names):
                raise InputError(f"{source.path} already has a column called {min(repeated)!r}")
            write([*carried.column_names, *result.column_names], [*carried.columns, *result.columns])
            sys.stdout.flush()

        for number, block in enumerate(blocks()):
            table = SequenceTable(data, Frame(block, rows + 1, source.decimal), sequences, ignore, errors.value)
            others = [i for i in range(block.num_columns) if i not in table.columns or i == table.id_column]
            if not number:
                describe_columns(block.column_names, table.columns, others)
            clocks.read(table)
            if not doubt and (doubt := clocks.doubt()):  # A stream may never end, so this cannot wait.
                say(doubt.replace("as sequences", "with --sequences"))
            if at_once:
                run = Track(table, method)
                result: Any = (
                    (run.smoothed if smooth else run.filtered)(names) if not most_probable else _path(run, names)
                )
            else:
                with watching(lambda stage, fraction: None):  # The bar follows the file, not the block.
                    result = streams.filtered(table)
            emit(carried := decoded_text(block if keep else block.select(others)), result, np.zeros(len(block), int))
            empty += int((~filled_rows(block)).sum()) * bool(others)
            rows, troubles = rows + len(block), troubles.plus(Troubles(0, "", table.bad_rows, table.fault))
            if not piped and (output is not None or not sys.stdout.isatty()):
                report("tracking", source.fraction_read)
        result = forecast and (run.forecast(forecast, names) if at_once else streams.forecast(forecast, table))
        if forecast and result:
            blank = {field.name: pa.nulls(len(result), field.type) for field in carried.schema}
            if table.id_column is not None:
                blank[result.column_names[0]], result = decoded_text(result).column(0), result.remove_column(0)
            emit(pa.table(blank), result, np.arange(len(result)) % forecast + 1)
        log_likelihood = run.log_likelihood if at_once else streams.log_likelihood
    report_skipped(source.skipped_lines, source.blank_rows, source.sheet)
    if empty:
        say(f"took {counted(empty, 'empty row')} for steps with no findings")
    for remark in troubles.described(rows):
        say(remark)
    say(f"log-likelihood {log_likelihood:.10g}, over {counted(rows, 'step')}")
    if not method.always_exact:
        say("the results are approximate, and no error is given for them")
    if output is not None:
        say(f"wrote {output}")
