"""`sepset fit`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from sepset.cli import arguments as args
from sepset.cli.case_files import report_skipped, with_reading
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError, counted
from sepset.formats import format_of, read_cases, write
from sepset.methods.exact import Exact
from sepset.model.base import Model
from sepset.model.labels import MISSING, Labels
from sepset.runtime.progress import progress

if TYPE_CHECKING:
    import pandas as pd

_MOST_DOUBTS = 5


@click.command("fit", epilog="CASES is a CSV, TSV, Parquet, Excel or Netica file.")
@click.argument("cases")
@args.output("MODEL", "Its ending gives the format.", required=True)
@click.option("--structure", metavar="MODEL", help="Keep its arcs and states.")
@click.option("--prior", default=1.0, metavar="X", help="A count added to every table entry.")
@args.repeated("--hidden", metavar="NAME", help="A variable with no column.")
@args.repeated("--ignore", metavar="COLUMN", help="Leave it out.")
@click.option("--weights", metavar="COLUMN", help="It holds each row's count.")
@args.repeated("--states", metavar="NAME=A,B,...", help="A variable's states.")
@click.option("--score", metavar="bic|bdeu", help="Of a structure; by default bic.")
@click.option("--search", metavar="NAME", help="hill-climbing, the default, or chow-liu.")
@click.option("--max-parents", type=int, metavar="N", help="Of any variable.")
@args.repeated("--require", metavar="PARENT,CHILD", help="An arc that must be there.")
@args.repeated("--forbid", metavar="PARENT,CHILD", help="An arc that must not.")
@click.option("--max-iter", default=100, metavar="N", help="The most rounds of EM.")
@click.option("--seed", default=0, metavar="N", help="For random choices.")
@with_reading
@with_method("max_memory", "max_seconds", "threads", "scheduler")
def command(
    cases: str,
    output: str,
    structure: str | None,
    prior: float,
    hidden: Sequence[str],
    ignore: Sequence[str],
    weights: str | None,
    states: Sequence[str],
    score: str | None,
    search: str | None,
    max_parents: int | None,
    require: Sequence[str],
    forbid: Sequence[str],
    max_iter: int,
    seed: int,
    reading: dict[str, Any],
    method: Exact,
) -> None:
    """Learn a network from a table of cases."""
    import sepset
    from sepset.tables.training import netica_columns

    format_of(output, None)
    args.refuse_overwriting(output, cases, structure)
    if structure is None and hidden:
        raise InputError("--hidden needs --structure, to say where the hidden variables stand")
    if structure is not None and (require or forbid or score or search or max_parents is not None):
        raise InputError(
            "--score, --search, --require, --forbid and --max-parents guide a search, and --structure needs none"
        )
    graph = None if structure is None else args.open_model(structure)
    frame = read_cases(cases, graph, **reading)
    report_skipped(frame.attrs["skipped_lines"], frame.attrs["blank_rows"], frame.attrs.get("sheet"))
    unused = [*ignore, *[""] * ("" in frame)]  # pandas and R save their rows' numbers with no name.
    weights, unused = netica_columns(frame, weights, unused, graph.data.names if graph else None)
    shared: dict[str, Any] = {"states": _states(states), "weights": weights, "ignore": unused, "seed": seed}
    with progress():
        if graph is None:
            rules = _edges(require), _edges(forbid), max_parents
            graph = sepset.learn_structure(
                frame, score or "bic", *rules, search=search or "hill-climbing", threads=method.threads, **shared
            )
        found = sepset.fit(frame, graph, prior, hidden=hidden, max_iter=max_iter, method=method, **shared)
    write(net := found.model, output)
    n_arcs = sum(map(len, net.parents.values()))
    size = f"{counted(len(net.variables), 'variable')} and {counted(n_arcs, 'arc')}"
    say(f"wrote {output}: {size}, from {counted(len(frame), 'row')}")
    if weights == "NumCases":
        say("each row counts as many times as its NumCases says")
    for remark in _passed_over(frame, net, [*ignore, *filter(None, [weights])]):
        say(remark)
    rounds = f", after {found.iterations} rounds of EM" if found.iterations > 1 else ""
    say(f"log-likelihood {found.log_likelihood:.6g}{rounds}")
    if unseen := found.unseen:
        say(f"{counted(sum(map(len, unseen.values())), 'table row')} had no data")
    if structure is None:
        for doubt in islice(_doubts(frame[list(net.variables)]), 0 if weights else _MOST_DOUBTS):
            say(doubt)
        say("learned arcs need not point from cause to effect; `info --variables` shows them, and --require sets them")


def _states(texts: Sequence[str]) -> dict[str, list[str]]:
    declared = {}
    for text in texts:
        name, equals, listed = text.partition("=")
        if not equals or name in declared:
            raise InputError(f"--states takes NAME=A,B,... once for each variable, not {text!r}")
        declared[name] = [label.strip() for label in listed.split(",")]
    return declared


def _passed_over(frame: pd.DataFrame, net: Model, named: list[str]) -> Iterator[str]:
    """The columns that were not used though no option said so, and text that was taken for an empty cell."""
    known = Labels(tuple(named))
    if spare := [name for name in frame if not net.data.names.matches(name) and not known.matches(name)]:
        yield f"passed over {', '.join(name or 'a column with no name' for name in spare)}"
    marks = {
        cell: name
        for name, column in frame.items()
        for v in net.data.names.matches(name)
        for cell in column.dropna().unique()
        if net.data.states[v].cell(cell) == MISSING
    }
    for cell, name in marks.items():
        yield f"{cell!r}, as in {name!r}, was taken for an empty cell; if it is a state, declare it with --states"


def _edges(texts: Sequence[str]) -> list[list[str]]:
    for text in texts:
        if text.count(",") != 1:
            raise InputError(f"expected PARENT,CHILD, not {text!r}")
    return [text.split(",") for text in texts]


def _doubts(frame: pd.DataFrame) -> Iterator[str]:
    """Signs that a column is an id, or a state a slip of the finger."""
    for name, column in frame.items():
        counts = column.value_counts()
        if len(counts) == len(frame) >= 10:
            yield f"every row has its own {name!r}; if that is an id, leave it out with --ignore"
        elif (counts == 1).sum() in (1, 2) and (counts[counts > 1] >= 50).all() and counts.max() > 1:
            yield f"{name!r} is {counts.idxmin()!r} in just one row; if that is a slip, mend it"
