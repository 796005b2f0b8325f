"""`sepset info`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import print_csv, print_json, print_table, say
from sepset.cli.wording import for_command
from sepset.errors import InputError, TooExpensive
from sepset.methods.exact import Exact
from sepset.model.base import Model
from sepset.model.diagram import InfluenceDiagram
from sepset.model.directed import DirectedModel
from sepset.model.dynamic import DynamicNet, template_of
from sepset.query.plans import plan
from sepset.runtime.memory import format_bytes
from sepset.runtime.progress import progress

_COSTS = "width", "largest_table", "table_entries", "flops", "peak_bytes"


@args.model_command("info")
@args.findings
@args.evidence_file
@click.option("--variables", is_flag=True, help="List each one's states and parents instead.")
@args.format
@with_method("max_memory", "effort", "order")
def command(
    model_name: str,
    findings: Sequence[str],
    evidence_file: str | None,
    variables: bool,
    format: args.Format,
    method: Exact,
) -> None:
    """Print a model's size, and what all its marginals would cost."""
    model = args.open_model(model_name)
    if variables:
        if findings or evidence_file:
            raise InputError("--variables lists the model's own variables, and takes no findings")
        return _list_variables(model, format)
    observed = args.gather_evidence(model, findings, evidence_file)
    graph, n = model.data.packed.graph, len(model.variables)
    facts: dict[str, Any] = {"kind": type(model).__name__, "variables": n}
    facts |= {"arcs": len(graph.variables) - n} if model.data.directed else {"factors": len(graph.start) - 1}
    facts |= {"gaussians": len(model.data.gaussians)} if model.data.gaussians else {}
    facts |= {"most_states": int(graph.cards.max(initial=0)), "parameters": model.n_parameters}
    try:
        if isinstance(model, InfluenceDiagram) and not observed:
            facts |= {"decisions": len(model.decisions), "utilities": len(model.utilities)}
            facts["recall"] = model.recall
        elif isinstance(model, DynamicNet) and not observed:
            template = template_of(model.data)
            facts["arcs"] = sum(map(len, _parents(model).values()))
            facts |= {
                "static": len(model.static),
                "later_nodes": len(model.later),
                "longest_lag": max([0, *template.memory]),
            }
        else:
            with progress():
                found = plan(model, observed, method)
            facts |= {name: getattr(found, name) for name in _COSTS}
    except TooExpensive as error:
        say(for_command(str(error)))
    if format == args.Format.json:
        print_json(facts)
    elif format == args.Format.csv:
        print_csv([list(facts), list(facts.values())])
    else:
        print_table(_readable(name, value, model.data.directed) for name, value in facts.items())


def _parents(model: DynamicNet) -> dict[Any, tuple[Any, ...]]:
    """Once every later node has taken over."""
    return {name: model.node(name)._all_parents() for name in model.variables}


def _list_variables(model: Model, format: args.Format) -> None:
    columns: dict[str, Mapping[Any, Any]] = {"states": model.states}
    if isinstance(model, DirectedModel | DynamicNet):
        columns["parents"] = _parents(model) if isinstance(model, DynamicNet) else model.parents
    if format == args.Format.json:
        return print_json({name: {key: each[name] for key, each in columns.items()} for name in model.variables})
    rows = [(name, *(", ".join(map(str, each[name])) for each in columns.values())) for name in model.variables]
    number = "(utility)" if isinstance(model, InfluenceDiagram) else "(Gaussian)"
    rows = [row if model.states[row[0]] else (row[0], number, *row[2:]) for row in rows]
    (print_csv if format == args.Format.csv else print_table)([("variable", *columns), *rows])


def _readable(name: str, value: Any, directed: bool) -> tuple[str, str]:
    if name == "peak_bytes":
        return "memory", format_bytes(value)
    value = ("yes" if value else "no") if name == "recall" else value
    label = "free parameters" if name == "parameters" and directed else name.replace("_", " ")
    return label, value if isinstance(value, str) else f"{value:,}" if value < 10**15 else f"{value:.3g}"
