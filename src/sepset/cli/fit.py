"""`sepset fit`."""

from __future__ import annotations

from typing import Annotated

import typer

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError
from sepset.formats import format_of, read_cases, write
from sepset.query.methods import EXACT, Exact
from sepset.runtime.progress import progress

Edges = Annotated[list[str] | None, typer.Option(metavar="PARENT,CHILD", help="An edge. Repeat for more.")]


@with_method("max_memory", "max_seconds", "threads", "scheduler")
def fit(
    cases: Annotated[str, typer.Argument(metavar="CASES", help="A CSV, TSV or Parquet file.")],
    output: Annotated[str, typer.Option("-o", "--output", metavar="MODEL", help="Its ending gives the format.")],
    structure: Annotated[str | None, typer.Option(metavar="MODEL", help="Keep its arcs and states.")] = None,
    prior: Annotated[float, typer.Option(metavar="X", help="A count added to every table entry.")] = 1.0,
    hidden: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A variable with no column.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave it out.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="It holds each row's count.")] = None,
    score: Annotated[str, typer.Option(metavar="bic|bdeu", help="Of a structure.")] = "bic",
    search: Annotated[str, typer.Option(metavar="NAME", help="hill-climbing or chow-liu.")] = "hill-climbing",
    max_parents: Annotated[int | None, typer.Option(metavar="N", help="Of any variable.")] = None,
    require: Edges = None,
    forbid: Edges = None,
    max_iter: Annotated[int, typer.Option(metavar="N", help="The most rounds of EM.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="For restarts.")] = 0,
    method: Exact = EXACT,
) -> None:
    """Learn a network from a table of cases."""
    import sepset

    format_of(output, None)
    if structure is None and hidden:
        raise InputError("--hidden needs --structure, to say where the hidden variables stand")
    if structure is not None and (require or forbid or max_parents is not None):
        raise InputError("--require, --forbid and --max-parents guide a search, and with --structure there is none")
    frame = read_cases(cases)
    graph = None if structure is None else args.open_model(structure)
    with progress():
        if graph is None:
            required, forbidden = ([edge.split(",") for edge in edges or ()] for edges in (require, forbid))
            options = {"weights": weights, "ignore": ignore or (), "seed": seed, "threads": method.threads}
            graph = sepset.learn_structure(frame, score, required, forbidden, max_parents, search=search, **options)  # type: ignore[arg-type]
        found = sepset.fit(frame, graph, prior, None, hidden or (), max_iter, weights=weights, seed=seed, method=method)
    write(net := found.model, output)
    n_arcs = sum(map(len, net.parents.values()))
    say(f"wrote {output}: {len(net.variables):,} variables and {n_arcs:,} arcs, from {len(frame):,} rows")
    say(
        f"log-likelihood {found.log_likelihood:.6g}"
        + f", after {found.iterations} rounds of EM" * (found.iterations > 1)
    )
    if unseen := found.unseen:
        say(f"{sum(map(len, unseen.values())):,} table rows had no data, and are uniform")
