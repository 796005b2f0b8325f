"""`sepset explain`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import print_csv, print_json, print_table
from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.model.base import Model
from sepset.query.posterior import infer
from sepset.runtime.progress import progress
from sepset.viz.diagnoses import explanation, parameter_text
from sepset.viz.records import as_json
from sepset.viz.text import printable


@args.model_command("explain")
@click.argument("target", metavar="NAME=STATE")
@args.findings
@args.evidence_file
@args.cost
@args.candidates
@click.option("--top", type=click.IntRange(1), default=5, metavar="N", help="How many tests and table entries to list.")
@args.format
@with_method("max_memory", "max_seconds", "threads")
def command(
    model_name: str,
    target: str,
    findings: Sequence[str],
    evidence_file: str | None,
    cost: Sequence[str],
    candidates: Sequence[str],
    top: int,
    format: args.Format,
    method: Method,
) -> None:
    """Say why a state is as likely as it is, what to test next, and what the answer hangs on."""
    model = args.open_model(model_name)
    posterior = infer(model, args.gather_evidence(model, findings, evidence_file), method)
    name, state = args.split_finding(model, target)
    costs = costs_in(model, cost)
    with progress():
        summary, frames = explanation(posterior, name, state, top, costs, args.names_in(model, candidates))
    if format == args.Format.csv:
        print_sections(frames, summary)
    elif format == args.Format.json:
        records = {key: frame.to_dict("records") for key, frame in frames.items()}
        print_json(summary | records)
    else:
        _report(model, f"{name}={state}", summary, frames)


def costs_in(model: Model, texts: Sequence[str]) -> dict[str, float]:
    try:
        return {test: float(price) for test, price in (args.split_finding(model, text) for text in texts)}
    except ValueError as error:
        raise InputError(f"a cost must be NAME=NUMBER ({error})") from None


def print_tests(model: Model, frames: dict[str, Any]) -> None:
    if len(frames.get("next_tests", ())):
        print("\nTest next")
        tests = frames["next_tests"].itertuples()
        titles = {name: notes.title for name, notes in model.notes.items() if notes.title not in (None, name)}
        rows = [(t.variable, f"{t.bits:.4f}", f"{t.cost:g}", titles.get(t.variable, "")) for t in tests]
        print_table([("variable", "bits", "cost", ""), *rows])


def print_sections(frames: dict[str, Any], summary: dict[str, Any]) -> None:
    """Prints the frames as one CSV table. Each row names its section, and fills that section's columns."""
    rows = [{"section": key} | row for key, frame in frames.items() for row in frame.to_dict("records")]
    rows.append({"section": "summary"} | summary)
    columns = list(dict.fromkeys([*next(iter(frames.values())), "section", *(name for row in rows for name in row)]))
    cells = ([row.get(name) for name in columns] for row in rows)
    print_csv([columns, *([as_json(cell) if isinstance(cell, tuple) else cell for cell in row] for row in cells)])


def _report(model: Model, hypothesis: str, summary: dict[str, Any], frames: dict[str, Any]) -> None:
    print(printable(f"P({hypothesis}) is {summary['posterior']:.4g}; with no findings it is {summary['prior']:.4g}."))
    shares = frames["findings"].set_index("finding")
    if len(shares):
        rows = [("finding", "share of log odds", "", "probability without it")]
        for row in shares.itertuples():
            figure = "decisive" if row.certain else f"{row.share:+.3f}" + f" ± {row.error:.3f}" * bool(row.error)
            side = "no effect" if abs(row.share) < 1e-9 else "for" if row.share > 0 else "against"
            rows.append((f"{row.Index}={row.state}", figure, side, f"{row.without:.4g}"))
        print("\nWhy")
        print_table(rows)
    if (name := summary["worst"]) is not None:
        worst = shares.loc[name]
        verdict = "they clash" if summary["conflict"] > 1e-9 else "they fit together"
        print(f"\nThe findings' conflict is {summary['conflict']:.3f}: {verdict}.")
        if worst["surprise"] > 1e-9:
            measure = "probability" if model.states[name] else "density"
            odds = f"its {measure} is {worst['alone']:.3g} alone, and {worst['given_others']:.3g} given the others"
            print(printable(f"{name}={worst['state']} fits worst: {odds}."))
    print_tests(model, frames)
    if len(frames.get("sensitivity", ())):
        rows = [("parameter" if model.data.gaussians else "table entry", "value", "derivative", "")]
        for row in frames["sensitivity"].itertuples():
            rows.append((parameter_text(model, row), f"{row.probability:.4g}", f"{row.derivative:+.4g}", ""))
        print("\nThe answer hangs most on")
        print_table(rows)
