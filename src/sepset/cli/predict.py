"""`sepset predict`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError, warn_unconverged
from sepset.query.columns import Columns, match_columns
from sepset.query.frames import Frame
from sepset.query.methods import EXACT, Method, positions
from sepset.query.tables import Scored, describe_failures, describe_unconverged_rows
from sepset.runtime.progress import progress


class Errors(StrEnum):
    stop = "raise"
    null = "null"


@with_method()
def predict(
    model_name: args.ModelName,
    cases: Annotated[str, typer.Argument(metavar="CASES", help="A CSV, TSV or Parquet file.")],
    target: Annotated[list[str], typer.Option("-t", "--target", metavar="NAME", help="Repeat for more.")],
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="Ending in .csv, .tsv, .parquet or .jsonl.")
    ] = None,
    format: Annotated[
        args.Format | None, typer.Option(case_sensitive=False, help="By default a table on a terminal, or else CSV.")
    ] = None,
    labels: Annotated[bool, typer.Option("--labels", help="Add each target's most probable label.")] = False,
    errors: Annotated[Errors, typer.Option(help="With null, bad and impossible rows get empty results.")] = Errors.stop,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Carry it along, unread.")] = None,
    method: Method = EXACT,
) -> None:
    """Give the targets' probabilities for each row of a table."""
    from sepset.cli.writers import table_writer
    from sepset.formats.cases import CaseFile, decoded_text
    from sepset.runtime.threads import ahead, report, watching

    model = args.open_model(model_name)
    targets, source = positions(model, target, "the targets"), CaseFile(cases)
    columns, done, failed, exact, unconverged = None, 0, 0, True, 0
    with table_writer(output, format) as write, progress():
        for table in ahead(source):
            frame = Frame(table, first_row=done + 1)
            if columns is None:
                columns = match_columns(model, frame.names, targets, ignore or ())
                _describe(frame.names, columns)
            with watching(lambda stage, fraction: None):  # The bar follows the file, not the block.
                scored = Scored(model, frame, targets, method, errors.value, ignore or ())
            result = frame.build((scored.labels() if labels else {}) | scored.probabilities())
            carried = decoded_text(table.select(columns.other))
            if repeated := set(carried.column_names) & set(result.column_names):
                raise InputError(f"{cases} already has a column called {min(repeated)!r}")
            write([*carried.column_names, *result.column_names], [*carried.columns, *result.columns])
            done, failed = done + frame.n_rows, failed + int(scored.failed.sum())
            exact, unconverged = exact and scored.exact, unconverged + scored.unconverged
            if output is not None or not sys.stdout.isatty():
                report("scoring", source.fraction_read)
    if source.blank_rows:
        say(f"passed over {source.blank_rows:,} empty rows")
    if not exact:
        say("the probabilities are approximate")
    if unconverged:
        warn_unconverged(describe_unconverged_rows(unconverged))
    if failed:
        say(describe_failures(failed, done))
    if output is not None:
        say(f"wrote {done:,} rows to {output}")


def _describe(names: list[Any], columns: Columns) -> None:
    say(f"evidence from {', '.join(names[column] for column in columns.evidence) or 'no column'}")
    if columns.other:
        say(f"carrying along {', '.join(names[column] for column in columns.other)}")
