"""`sepset fit`."""

from __future__ import annotations

from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.case_files import with_reading
from sepset.cli.learning import Learning, check_format, with_learning
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import counted
from sepset.formats import format_of, write
from sepset.methods.exact import Exact
from sepset.model.base import Model
from sepset.runtime.progress import progress


def _links(model: Model) -> str:
    if model.data.template:
        return counted(model.to_networkx().number_of_edges(), "arc")
    graph, n_factors = model.data.packed.graph, len(model.data.packed.at)
    return counted(len(graph.variables) - n_factors, "arc") if model.data.directed else counted(n_factors, "factor")


@click.command("fit", epilog="CASES is a CSV, TSV, Parquet, Excel or Netica file.")
@click.argument("cases")
@args.output("MODEL", "Its ending gives the format.", required=True)
@with_learning
@click.option("--sequences", metavar="COLUMN", help="For a dynamic network: the id of each row's sequence.")
@with_reading
@with_method("max_memory", "max_seconds", "threads", "scheduler")
def command(
    cases: str, output: str, learning: Learning, sequences: str | None, reading: dict[str, Any], method: Exact
) -> None:
    """Learn a network from a table of cases."""
    import sepset

    format = format_of(output, None)
    args.refuse_overwriting(output, cases, learning.structure)
    frame, graph, table = learning.read(cases, reading)
    with progress():
        if graph is None:
            graph = sepset.learn_structure(
                frame, seed=learning.seed, threads=method.threads, **table, **learning.searching
            )
        found = sepset.fit(
            frame, graph, seed=learning.seed, sequences=sequences, method=method, **table, **learning.fitting
        )
    check_format(net := found.model, format)
    write(net, output)
    size = f"{counted(len(net.variables), 'variable')} and {_links(net)}"
    say(f"wrote {output}: {size}, from {counted(len(frame), 'row')}")
    for remark in learning.remarks(frame, net, table, [sequences]):
        say(remark)
    rounds = f", after {found.iterations} rounds{' of EM' * net.data.directed}" if found.iterations > 1 else ""
    say(f"log-likelihood {found.log_likelihood:.6g}{rounds}")
    if unseen := found.unseen:
        say(f"{counted(sum(map(len, unseen.values())), 'table row')} had no data")
    for doubt in learning.doubts(frame, net, table):
        say(doubt)
    if learning.structure is None:
        say("learned arcs need not point from cause to effect; `info --variables` shows them, and --require sets them")
