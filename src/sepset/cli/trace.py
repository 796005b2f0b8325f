"""`sepset trace`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.output import print_csv, print_json, say
from sepset.errors import InputError
from sepset.methods.exact import parse_order
from sepset.viz.records import as_json
from sepset.viz.text import quantity_of


@args.model_command("trace")
@click.argument("variable", required=False)
@args.findings
@click.option(
    "--algorithm",
    default="elimination",
    metavar="A",
    help="enumeration, elimination, sum-product, max-product, hugin or shafer-shenoy.",
)
@click.option("--order", metavar="A,B,...", help="Variables to eliminate first.")
@click.option("--damping", default=0.0, metavar="X", help="On loops: the weight of the old message.")
@click.option("--max-iter", default=50, metavar="N", help="On loops: the most rounds.")
@args.output("FILE.html", "Save a page.")
@args.format
def command(
    model_name: str,
    variable: str | None,
    findings: Sequence[str],
    algorithm: str,
    order: str | None,
    damping: float,
    max_iter: int,
    output: str | None,
    format: args.Format,
) -> None:
    """Show a textbook algorithm step by step.

    With no VARIABLE, it works out P(e).
    """
    from sepset import textbook

    args.refuse_overwriting(output, model_name)
    if output is not None and format != args.Format.table:
        raise InputError("-o saves a page, and --format is for what is printed; give one or the other")
    model = args.open_model(model_name)
    evidence = args.gather_evidence(model, findings)
    listed = parse_order(order)
    found = textbook.trace(model, evidence, algorithm.lower(), variable, listed, damping=damping, max_iter=max_iter)
    if output is not None:
        found.to_html(output)
        say(f"wrote {len(found.steps)} steps to {output}")
    elif format == args.Format.table:
        print(found)
    else:
        fields = "title", "formula", "multiplications", "additions"
        steps: list[dict[str, Any]] = [{name: getattr(step, name) for name in fields} for step in found.steps]
        for shown, step in zip(steps, found.steps):
            shown |= {side: [_table(*table) for table in getattr(step, side)] for side in ("inputs", "outputs")}
        result = found.result if isinstance(found.result, float) else dict(found.result)
        if format == args.Format.csv:
            rows = [[as_json(cell) if isinstance(cell, list) else cell for cell in step.values()] for step in steps]
            title = "Result" if found.exact else "Approximate result" if found.converged else "Unsettled result"
            last = [title, as_json(result), None, None, None, None]
            return print_csv([[*fields, "inputs", "outputs"], *rows, last])
        counts = {"multiplications": found.multiplications, "additions": found.additions}
        answer = {"quantity": quantity_of(found), "result": result, "exact": found.exact, "converged": found.converged}
        print_json({"steps": steps, **counts, **answer})


def _table(name: str, factor: Any) -> dict[str, Any]:
    return {
        "name": name,
        "variables": factor.variables,
        "rows": list(product(*factor.states.values())),
        "log_weights": factor._logs().ravel().tolist(),
    }
