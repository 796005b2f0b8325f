"""`sepset query`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import click

from sepset.causal.intervention import do
from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import bar, print_csv, print_json, print_table, probability_text, say
from sepset.cli.verdicts import explaining
from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.query.density import moments_text
from sepset.query.posterior import infer, inference_of
from sepset.query.results import Assignment, Distribution
from sepset.runtime.progress import progress
from sepset.viz.records import assignment_record, describe_approximation, marginals_record, nested


@args.model_command("query")
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@args.findings
@args.evidence_file
@args.repeated("--do", "interventions", metavar="NAME=STATE", help="Set it by force; A:0.2|B:0.8 by chance.")
@click.option("--most-probable", is_flag=True, help="Print the best explanation.")
@args.format
@with_method()
def command(
    model_name: str,
    variables: Sequence[str],
    findings: Sequence[str],
    evidence_file: str | None,
    interventions: Sequence[str],
    most_probable: bool,
    format: args.Format,
    method: Method,
) -> None:
    """Print probabilities, or the best explanation, given the findings.

    By default it is about every variable.
    """
    model = args.open_model(model_name)
    evidence = args.gather_evidence(model, findings, evidence_file)
    if interventions:
        forced = args.gather_settings(model, interventions)
        for name, label in forced.items():
            if (
                isinstance(label, str | int | float)
                and isinstance(evidence.get(name), str | int | float)
                and evidence[name] != label
            ):
                raise InputError(f"{name!r} is set to {label!r} by --do, but observed as {evidence[name]!r}")
        model = do(model, forced)
    for text in variables:
        if "=" in text and not model.data.names.matches(text):
            raise InputError(f"{text!r} is not a variable; each finding needs its own -e")
    variables = args.names_in(model, variables)
    posterior = infer(model, evidence, method)
    if most_probable:
        with explaining(posterior, variables or None) as best:
            _print_assignment(best, evidence, format)
        return
    with progress():
        marginals = posterior.marginals(variables or None)
    info, log_z = posterior.info, inference_of(posterior).known_log_z
    if not info.exact:
        say(describe_approximation(info))
    if format == args.Format.json:
        print_json(marginals_record(posterior, marginals))
    elif format == args.Format.csv:
        cells = [(name, state, p) for name, each in nested(marginals).items() for state, p in each.items()]
        print_csv([("variable", "state", "value" if model.data.gaussians else "probability"), *cells])
    else:
        _print_marginals(marginals, evidence, info.exact)
        if (evidence or not model.data.directed) and log_z is not None and math.isfinite(log_z):
            what = (
                "log density"
                if inference_of(posterior).evidence.numbers
                else "log P(e)"
                if model.data.directed
                else "log Z"
            )
            print(f"\n{what} {'=' if info.exact else '~'} {log_z:.6f}")


def _print_marginals(marginals: Mapping[Any, Any], evidence: Mapping[Any, Any], exact: bool) -> None:
    rows, numbers = (
        [("variable", "state", "probability" if exact else "approximately", "")],
        [("variable", "mean", "sd", "")],
    )
    for name, each in marginals.items():
        if not isinstance(each, Distribution):
            numbers.append((name, *moments_text(each.mean, each.sd).split(" ± "), "observed" * (name in evidence)))  # type: ignore[arg-type]
            continue
        for index, (state, p) in enumerate(each.items()):
            picture = "observed" if isinstance(evidence.get(name), str | int) and p else bar(p)
            rows.append(("" if index else str(name), state, probability_text(p), picture))
    print_table(rows if len(rows) > 1 or len(numbers) == 1 else numbers)
    if len(rows) > 1 and len(numbers) > 1:
        print()
        print_table(numbers)


def _print_assignment(best: Assignment, evidence: dict[Any, Any], format: args.Format) -> None:
    if format == args.Format.json:
        print_json(assignment_record(best))
    elif format == args.Format.csv:
        print_csv([("variable", "state"), *best.items()])
    else:
        print_table([("variable", "state", ""), *((v, s, "observed" * (v in evidence)) for v, s in best.items())])
        print(f"\nlog score = {best.log_score:.6f}")
