"""`sepset predict`."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from typing import Any, NamedTuple

import click

from sepset.cli import arguments as args
from sepset.cli.case_files import describe_columns, report_skipped, with_reading, with_writing
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError, counted, warn_unconverged
from sepset.methods.base import Method
from sepset.model.base import Model, check_model
from sepset.query.lazy import cluster_of, for_worker
from sepset.query.scored import Scored, Troubles, describe_unconverged_rows
from sepset.runtime.progress import progress, watching
from sepset.tables.columns import match_columns
from sepset.tables.frames import Frame


class Errors(StrEnum):
    stop = "raise"
    null = "null"
    missing = "missing"


class _Job(NamedTuple):
    model: Model
    targets: list[int]
    method: Method
    errors: str
    ignore: list[str]
    labels: bool
    reasons: bool


class _Tally(NamedTuple):
    """What the command reports at the end about the rows that it has scored."""

    rows: int = 0
    troubles: Troubles = Troubles()
    exact: bool = True
    unconverged: int = 0

    def plus(self, other: _Tally) -> _Tally:
        troubles, exact = self.troubles.plus(other.troubles), self.exact and other.exact
        return _Tally(self.rows + other.rows, troubles, exact, self.unconverged + other.unconverged)


def _score(job: _Job, frame: Frame) -> tuple[Any, _Tally]:
    with watching(lambda stage, fraction: None):  # The bar follows the file, not the block.
        scored = Scored(job.model.data, frame, job.targets, job.method, job.errors, job.ignore, job.reasons)
    labels = {f"predicted {name}": column for name, column in scored.labels().items()} if job.labels else {}
    tally = _Tally(frame.n_rows, scored.troubles, scored.exact, scored.unconverged)
    return frame.build(scored.explained(labels | scored.probabilities())), tally


@args.model_command("predict")
@click.argument("cases")
@args.repeated("-t", "--target", metavar="NAME", required=True, help="A variable to predict.")
@click.option("--labels", is_flag=True, help="Add each target's most probable label.")
@click.option(
    "--errors",
    type=args.OneOf(Errors),
    default="raise",
    help="With null, bad and impossible rows get empty results. With missing, a bad cell counts as empty.",
)
@click.option("--reasons", is_flag=True, help="Add a column that says what was wrong with a row.")
@with_writing
@with_reading
@with_method()
def command(
    model_name: str,
    cases: str,
    target: Sequence[str],
    output: str | None,
    format: args.Format | None,
    labels: bool,
    keep: bool,
    errors: Errors,
    reasons: bool,
    output_separator: str | None,
    decimal_comma: bool,
    ignore: Sequence[str],
    reading: dict[str, Any],
    method: Method,
) -> None:
    """Give the targets' probabilities, or their means and sds, for each row of a table.

    CASES is a CSV, TSV, Parquet, Excel or Netica file.
    """
    from sepset.cli.writers import CsvStyle, table_writer
    from sepset.formats.cases import CaseFile, CaseOptions, decoded_text
    from sepset.runtime.progress import report
    from sepset.runtime.threads import ahead

    args.refuse_overwriting(output, cases, model_name)
    model = args.open_model(model_name)
    source = CaseFile(cases, check_model(model), CaseOptions(**reading))
    style = CsvStyle(output_separator, decimal_comma, lambda: source.separator)
    cluster = cluster_of(method)
    targets = model.data.positions(args.names_in(model, target), "the targets")
    job = _Job(model, targets, for_worker(method) if cluster else method, errors.value, list(ignore), labels, reasons)
    carried, tally = deque[Any](), _Tally()

    def frames() -> Iterator[Frame]:
        columns, row = None, 1
        for table in ahead(source):
            frame, row = Frame(table, row, source.decimal), row + len(table)
            if columns is None:
                columns = match_columns(model.data, frame, job.targets, job.ignore)
                describe_columns(frame.names, *columns)
            carried.append(decoded_text(table if keep else table.select(columns.other)))
            yield frame

    results = (
        cluster.map(_score, job, frames(), 2 * cluster.threads)
        if cluster
        else (_score(job, frame) for frame in frames())
    )
    with table_writer(output, format, style) as write, progress(), closing(results):
        for result, more in results:
            others = carried.popleft()
            if repeated := set(others.column_names) & set(result.column_names):
                raise InputError(f"{cases} already has a column called {min(repeated)!r}")
            write([*others.column_names, *result.column_names], [*others.columns, *result.columns])
            tally = tally.plus(more)
            if output is not None or not sys.stdout.isatty():
                report("scoring", source.fraction_read)
    report_skipped(source.skipped_lines, source.blank_rows, source.sheet)
    if not tally.exact:
        say("the probabilities are approximate, and no error is given for them")
    if tally.unconverged:
        warn_unconverged(describe_unconverged_rows(tally.unconverged))
    for remark in tally.troubles.described(tally.rows):
        say(remark)
    if output is not None:
        say(f"wrote {counted(tally.rows, 'row')} to {output}")
