"""`sepset fit`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
from sepset.model.labels import MISSING, Labels, is_missing
from sepset.runtime.progress import progress

if TYPE_CHECKING:
    import pandas as pd

    from sepset.learning.parameters import Fit

_MOST_DOUBTS, _MOST_NAMES = 5, 20


@click.command("fit", epilog="CASES is a CSV, TSV, Parquet, Excel or Netica file.")
@click.argument("cases")
@args.output("MODEL", "Its ending gives the format.", required=True)
@click.option("--structure", metavar="MODEL", help="Keep its arcs and states.")
@click.option("--prior", default=1.0, metavar="X", help="A count added to every table entry.")
@args.repeated("--hidden", metavar="NAME", help="A variable with no column.")
@args.repeated("--ignore", metavar="COLUMN", help="Leave it out.")
@click.option("--sequences", metavar="COLUMN", help="For a dynamic network: the id of each row's sequence.")
@click.option("--weights", metavar="COLUMN", help="It holds each row's count.")
@args.repeated("--states", metavar="NAME=A,B,...", help="A variable's states.")
@args.repeated("--gaussian", metavar="NAME", help="A measurement that has few distinct values.")
@click.option("--bins", type=click.IntRange(1), metavar="N", help="Cut each measurement into intervals.")
@click.option("--score", metavar="auto|bic|bdeu", help="Of a structure; by default auto.")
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
    sequences: str | None,
    weights: str | None,
    states: Sequence[str],
    gaussian: Sequence[str],
    bins: int | None,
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

    format = format_of(output, None)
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
    shared: dict[str, Any] = {
        "states": _states(states, gaussian) or None,
        "weights": weights,
        "ignore": unused,
        "seed": seed,
        "bins": bins,
    }
    with progress():
        if graph is None:
            rules = _edges(require), _edges(forbid), max_parents
            graph = sepset.learn_structure(
                frame, score or "auto", *rules, search=search or "hill-climbing", threads=method.threads, **shared
            )
        found: Fit = sepset.fit(
            frame, graph, prior, hidden=hidden, max_iter=max_iter, sequences=sequences, method=method, **shared
        )
    if (net := found.model).data.gaussians and format not in ("json", "net"):
        raise InputError(
            f"{_some([net.variables[v] for v in net.data.gaussians])} would be Gaussian, which {format} cannot hold;"
            " save the model as .json or .net, cut the measurements into intervals with --bins 4,"
            " or leave ids out with --ignore"
        )
    write(net, output)
    n_arcs = net.to_networkx().number_of_edges() if net.data.template else sum(map(len, net.parents.values()))
    size = f"{counted(len(net.variables), 'variable')} and {counted(n_arcs, 'arc')}"
    say(f"wrote {output}: {size}, from {counted(len(frame), 'row')}")
    for remark in _numeric_columns(found, given=structure is not None):
        say(remark)
    if weights == "NumCases":
        say("each row counts as many times as its NumCases says")
    for remark in _passed_over(frame, net, [*ignore, *filter(None, [weights, sequences])]):
        say(remark)
    rounds = f", after {found.iterations} rounds of EM" if found.iterations > 1 else ""
    say(f"log-likelihood {found.log_likelihood:.6g}{rounds}")
    if unseen := found.unseen:
        say(f"{counted(sum(map(len, unseen.values())), 'table row')} had no data")
    if structure is None:
        for doubt in islice(_doubts(frame[list(net.variables)], found.columns), 0 if weights else _MOST_DOUBTS):
            say(doubt)
        say("learned arcs need not point from cause to effect; `info --variables` shows them, and --require sets them")


def _states(texts: Sequence[str], gaussian: Sequence[str]) -> dict[str, list[str]]:
    declared = {name: list[str]() for name in gaussian}
    for text in texts:
        name, equals, listed = text.partition("=")
        if not equals or name in declared:
            raise InputError(f"--states takes NAME=A,B,... once for each variable, not {text!r}")
        declared[name] = [label.strip() for label in listed.split(",")]
    return declared


def _some(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names[:_MOST_NAMES])) + f" and {len(names) - _MOST_NAMES:,} more" * (
        len(names) > _MOST_NAMES
    )


def _numeric_columns(found: Fit, given: bool) -> Iterator[str]:
    """How the columns of numbers were taken. The states of a `given` network are no news."""
    net, taken = found.model.data, dict[str, list[Any]]()
    for name, kind in found.columns.items():
        states = net.states[net.names.exact[name]]
        if kind != "discrete" or not (given or states.moments() is None):
            taken.setdefault(kind, []).append(name if kind == "gaussian" else f"{name} ({len(states)})")
    ways = {"gaussian": "as Gaussian", "intervals": "in intervals", "discrete": "with a state for each number"}
    yield from (f"took {ways[kind]}: {_some(names)}" for kind, names in taken.items())


def _passed_over(frame: pd.DataFrame, net: Model, named: list[str]) -> Iterator[str]:
    """The columns that were not used though no option said so, and text that was taken for an empty cell."""
    from sepset.learning.measurements import kind_of

    known = Labels(tuple(named))
    if spare := [name for name in frame if not net.data.names.matches(name) and not known.matches(name)]:
        yield f"passed over {', '.join(name or 'a column with no name' for name in spare)}"
    marks = {
        cell: name
        for name, column in frame.items()
        for v in net.data.names.matches(name)
        for cell in column.dropna().unique().tolist()
        if is_missing(cell) and net.data.states[v].cell(cell) == MISSING
    }
    for cell, name in marks.items():
        advice = "; if it is a state, declare it with --states" * (
            kind_of(net.data.states[net.data.names.variable(name)]) == "discrete"
        )
        yield f"{cell!r}, as in {name!r}, was taken for an empty cell{advice}"


def _edges(texts: Sequence[str]) -> list[list[str]]:
    for text in texts:
        if text.count(",") != 1:
            raise InputError(f"expected PARENT,CHILD, not {text!r}")
    return [text.split(",") for text in texts]


def _doubts(frame: pd.DataFrame, kinds: Mapping[Any, str]) -> Iterator[str]:
    """Signs that a column is an id, or a state a slip of the finger."""
    for name, column in frame.items():
        counts = column.value_counts()
        whole = kinds[name] == "discrete" or (
            len(counts) == len(frame) and all(map(str.isdigit, map(str, counts.index)))
        )
        if not whole:
            continue
        if len(counts) == len(frame) >= 10:
            yield f"every row has its own {name!r}; if that is an id, leave it out with --ignore"
        elif (counts == 1).sum() in (1, 2) and (counts[counts > 1] >= 50).all() and counts.max() > 1:
            yield f"{name!r} is {counts.idxmin()!r} in just one row; if that is a slip, mend it"
