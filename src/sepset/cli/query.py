"""`sepset query`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from sepset.cli import arguments as args
from sepset.cli.explanation import explaining
from sepset.cli.output import bar, print_csv, print_json, print_table, progress
from sepset.query.methods import Exact
from sepset.query.posterior import infer
from sepset.query.results import Assignment


def query(
    model_name: args.ModelName,
    variables: Annotated[list[str] | None, typer.Argument(metavar="[VARIABLE]...", help="By default, all.")] = None,
    findings: args.Findings = None,
    evidence_file: args.EvidenceFile = None,
    most_probable: Annotated[bool, typer.Option("--most-probable", help="Print the best explanation.")] = False,
    method_name: args.MethodOption = None,
    seconds: args.Seconds = None,
    format: args.FormatOption = args.Format.table,
    max_memory: args.MaxMemory = None,
    max_seconds: args.MaxSeconds = Exact.max_seconds,
    effort: args.EffortOption = args.Effort.auto,
    order: args.Order = None,
    threads: args.Threads = None,
) -> None:
    """Print probabilities, or the best explanation, given the findings."""
    method = args.chosen_method(method_name, seconds, args.exact(max_memory, max_seconds, effort, order, threads))
    model = args.open_model(model_name)
    evidence = args.gather_evidence(model, findings, evidence_file)
    posterior = infer(model, evidence, method)
    if most_probable:
        with explaining(posterior, variables or None) as best:
            _print_assignment(best, evidence, format)
        return
    with progress():
        marginals = posterior.marginals(variables or None)
    if format == args.Format.json:
        tables = {name: dict(distribution) for name, distribution in marginals.items()}
        print_json({"marginals": tables, "log_z": posterior.log_z, "exact": posterior.info.exact})
    elif format == args.Format.csv:
        cells = [(name, state, p) for name, each in marginals.items() for state, p in each.items()]
        print_csv([("variable", "state", "probability"), *cells])
    else:
        rows = [("variable", "state", "probability", "")]
        for name, distribution in marginals.items():
            for index, (state, p) in enumerate(distribution.items()):
                picture = "observed" if name in evidence and p else bar(p)
                figure = f"{p:.6f}" if p == 0 or p >= 1e-4 else f"{p:.2e}"
                rows.append(("" if index else str(name), state, figure, picture))
        print_table(rows)
        if evidence or not model._directed:
            print(f"\n{'log P(e)' if model._directed else 'log Z'} = {posterior.log_z:.6f}")


def _print_assignment(best: Assignment, evidence: dict[Any, Any], format: args.Format) -> None:
    if format == args.Format.json:
        facts = {"log_score": best.log_score, "upper_bound": best.upper_bound, "optimal": best.optimal}
        print_json({"assignment": dict(best), **facts, "score_is_exact": best.info.score_is_exact})
    elif format == args.Format.csv:
        print_csv([("variable", "state"), *best.items()])
    else:
        print_table([("variable", "state", ""), *((v, s, "observed" * (v in evidence)) for v, s in best.items())])
        print(f"\nlog score = {best.log_score:.6f}")
