"""`sepset validate`."""

from __future__ import annotations

from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.case_files import with_reading
from sepset.cli.learning import Learning, check_format, with_learning
from sepset.cli.methods import with_method
from sepset.cli.output import print_csv, print_json, print_table, say
from sepset.errors import InputError, counted
from sepset.formats import format_of, write
from sepset.methods.exact import Exact


@click.command("validate", epilog="CASES is a CSV, TSV, Parquet, Excel or Netica file.")
@click.argument("cases")
@click.option("-t", "--target", metavar="NAME", required=True, help="The variable to predict.")
@args.output("PAGE", "An .html page of the figures, curves and graph.")
@click.option("--save", metavar="MODEL", help="Save the network that all the rows give.")
@click.option("--folds", default=10, metavar="N", help="The parts that are each held out in turn.")
@click.option("--groups", metavar="COLUMN", help="Rows that share its id stay in one fold.")
@args.format
@with_learning
@with_reading
@with_method("max_memory", "max_seconds", "threads", "scheduler")
def command(
    cases: str,
    target: str,
    output: str | None,
    save: str | None,
    folds: int,
    groups: str | None,
    format: args.Format,
    learning: Learning,
    reading: dict[str, Any],
    method: Exact,
) -> None:
    """Measure how well a learned network predicts rows that it has not seen."""
    from dataclasses import replace

    import sepset

    if output is not None and not output.lower().endswith((".html", ".htm")):
        raise InputError(f"the name of the page must end in .html, unlike {output}; --save keeps the network")
    saved_as = save and format_of(save, None)
    for path in (output, save):
        args.refuse_overwriting(path, cases, learning.structure)
    frame, graph, table = learning.read(cases, reading)
    options = (
        table
        | learning.fitting
        | learning.searching
        | {"threads": method.threads, "method": replace(method, client=None)}
    )
    report = sepset.cross_validate(
        frame, target, graph, folds, learning.seed, groups=groups, client=method.client, **options
    )
    if save and saved_as:
        check_format(report.model, saved_as)
        write(report.model, save)
    if output is not None:
        report.to_html(output)
    figures = {name: getattr(report, name) for name in ("accuracy", "log_loss", "auc")}
    baselines = {"baseline_accuracy": report.baseline_accuracy, "baseline_log_loss": report.baseline_log_loss}
    facts, confusion = figures | baselines | {"rows": report.n_rows, "folds": folds}, report.confusion
    if format == args.Format.json:
        print_json(facts | {"confusion": confusion.to_dict("index")})
    elif format == args.Format.csv:
        print_csv([list(facts), list(facts.values())])
    else:
        rows = zip(("accuracy", "log loss", "AUC"), figures.values(), (*baselines.values(), 0.5))
        print_table([("", "network", "no findings"), *((name, f"{a:.4f}", f"{b:.4f}") for name, a, b in rows)])
        print()
        counts = (
            [label, *(f"{count:,.10g}" for count in row)] for label, row in zip(confusion.index, confusion.to_numpy())
        )
        print_table([("actual \\ predicted", *confusion.columns), *counts])
    say(f"predicted {report.target} in {counted(report.n_rows, 'row')}, by {folds} folds")
    if lacking := len(frame) - report.n_rows:
        say(f"{counted(lacking, 'row')} with no {report.target}, or no weight, counted in no figure")
    for remark in learning.remarks(frame, report.model, table, [groups]):
        say(remark)
    for doubt in learning.doubts(frame, report.model, table):
        say(doubt)
    for path in filter(None, (save, output)):
        say(f"wrote {path}")
