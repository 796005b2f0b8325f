"""`sepset trace` and `sepset draw`."""

from __future__ import annotations

from itertools import product
from typing import Annotated, Any

import typer

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import as_json, print_csv, print_json, say
from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.methods.exact import EXACT, parse_order
from sepset.query.posterior import infer
from sepset.runtime.progress import progress

Output = Annotated[str | None, typer.Option("-o", "--output", metavar="FILE", help="By default, standard output.")]


def trace(
    model_name: args.ModelName,
    variable: Annotated[str | None, typer.Argument(metavar="[VARIABLE]", help="By default, P(e).")] = None,
    findings: args.Findings = None,
    algorithm: Annotated[
        str,
        typer.Option(metavar="A", help="enumeration, elimination, sum-product, max-product, hugin or shafer-shenoy."),
    ] = "elimination",
    order: Annotated[str | None, typer.Option(metavar="A,B,...", help="Variables to eliminate first.")] = None,
    damping: Annotated[float, typer.Option(metavar="X", help="On loops: the weight of the old message.")] = 0.0,
    max_iter: Annotated[int, typer.Option(metavar="N", help="On loops: the most rounds.")] = 50,
    output: Annotated[str | None, typer.Option("-o", "--output", metavar="FILE.html", help="Save a page.")] = None,
    format: args.FormatOption = args.Format.table,
) -> None:
    """Show a textbook algorithm step by step."""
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
            last = ["Result" if found.exact else "Approximate result", as_json(result), None, None, None, None]
            return print_csv([[*fields, "inputs", "outputs"], *rows, last])
        counts = {"multiplications": found.multiplications, "additions": found.additions}
        print_json({"steps": steps, **counts, "result": result, "exact": found.exact})


def _table(name: str, factor: Any) -> dict[str, Any]:
    return {
        "name": name,
        "variables": factor.variables,
        "rows": list(product(*factor.states.values())),
        "log_weights": factor._logs().ravel().tolist(),
    }


@with_method()
def draw(
    model_name: args.ModelName,
    findings: args.Findings = None,
    output: Output = None,
    view: Annotated[str | None, typer.Option(metavar="NAME", help="directed, moral, factor or junction.")] = None,
    bare: Annotated[bool, typer.Option("--bare", help="Draw the structure alone, with no probabilities.")] = False,
    method: Method = EXACT,
) -> None:
    """Draw a model, with each variable's probabilities, as SVG."""
    from sepset import viz

    args.refuse_overwriting(output, model_name)
    if bare and findings:
        raise InputError("--bare draws the structure alone, and takes no findings")
    model = args.open_model(model_name)
    posterior = infer(model, args.gather_evidence(model, findings), method)
    with progress():
        picture = viz.draw(model if bare else posterior, output, view)
    if output is None:
        print(picture.encode("ascii", "xmlcharrefreplace").decode())
    else:
        say(f"wrote {output}")
