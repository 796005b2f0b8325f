"""`sepset decide`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import bar, print_csv, print_json, print_table, probability_text, say
from sepset.decisions.solving import decide, value_of_information
from sepset.decisions.strategy import Strategy
from sepset.errors import InputError
from sepset.formats import format_of, write
from sepset.formats.diagrams import as_read
from sepset.methods.base import Method
from sepset.model.diagram import InfluenceDiagram
from sepset.model.dynamic import DynamicNet
from sepset.runtime.progress import progress
from sepset.typing import Label
from sepset.viz.strategies import policy_records
from sepset.viz.text import printable

_MOST_ROWS = 50  # of a policy, as a table for reading

type _Policies = dict[Label, list[dict[str, Any]]]


@args.model_command("decide")
@args.findings
@args.evidence_file
@click.option(
    "--recall/--no-recall", default=None, help="Whether decisions know the past. By default, as the file has it."
)
@click.option("--risk", is_flag=True, help="Also give each total utility's probability.")
@args.repeated("--worth", metavar="NAME", help="Also give the value of learning this variable.")
@click.option("--before", metavar="DECISION", help="For --worth. By default, the first.")
@args.output("FILE", "Save the network in which the decisions follow the strategy.")
@args.format
@with_method("seconds", "max_memory", "max_seconds", "threads")
def command(
    model_name: str,
    findings: Sequence[str],
    evidence_file: str | None,
    recall: bool | None,
    risk: bool,
    worth: Sequence[str],
    before: str | None,
    output: str | None,
    format: args.Format,
    method: Method,
) -> None:
    """Find the best strategy for an influence diagram."""
    args.refuse_overwriting(output, model_name)
    if output is not None:
        format_of(output, None)  # A wrong ending is refused before the work.
    if before is not None and not worth:
        raise InputError("--before says when the variables of --worth would be learned, and there are none")
    if not isinstance(diagram := args.open_model(model_name, recall), InfluenceDiagram):
        other = "track" if isinstance(diagram, DynamicNet) else "query"
        raise InputError(f"{model_name} has no decision or utility; for its probabilities, use `sepset {other}`")
    if recall not in (None, diagram.recall):  # It is one of the examples.
        diagram = cast(InfluenceDiagram, as_read(diagram, model_name, "json", recall))
    evidence = args.gather_evidence(diagram, findings, evidence_file)
    with progress():
        strategy = decide(diagram, evidence, method)
        policies = dict(policy_records(strategy))
        profile = strategy.risk_profile().to_dict("records") if risk else []
        values: dict[Label, float] = {
            name: value_of_information(diagram, name, before, evidence, method)
            for name in args.names_in(diagram, worth)
        }
    if output is not None:
        write(strategy.to_bayesnet(), output)
        say(f"wrote {output}")
    if not strategy.optimal:
        say(f"this strategy is not proven the best; none is worth over {strategy.upper_bound:.10g}")
    totals = {name: getattr(strategy, name) for name in ("expected_utility", "optimal", "upper_bound")}
    if format == args.Format.json:
        extras = ({"risk_profile": profile} if risk else {}) | ({"value_of_information": values} if worth else {})
        print_json(totals | {"policies": policies} | extras)
    elif format == args.Format.csv:
        print_csv(_long_rows(totals, policies, profile, values))
    else:
        _print_text(strategy, policies, profile, values)


def _long_rows(
    totals: dict[str, Any], policies: _Policies, profile: list[dict[str, float]], values: dict[Label, float]
) -> Iterator[Sequence[Any]]:
    yield "section", "name", "situation", "option", "chosen", "utility", "probability"
    yield "strategy", "optimal" if totals["optimal"] else "best found", "", "", "", totals["expected_utility"], ""
    yield "strategy", "upper bound", "", "", "", totals["upper_bound"], ""
    for name, rows in policies.items():
        for row in rows:
            situation = ", ".join(f"{v}={label}" for v, label in row["situation"].items())
            for option, utility in row["utilities"].items():
                yield "policy", name, situation, option, option == row["choice"], utility, ""
    yield from (("risk_profile", "", "", "", "", *row.values()) for row in profile)
    yield from (("value_of_information", name, "", "", "", value, "") for name, value in values.items())


def _print_text(
    strategy: Strategy, policies: _Policies, profile: list[dict[str, float]], values: dict[Label, float]
) -> None:
    print(f"expected utility {strategy.expected_utility:.10g}")
    for name, rows in policies.items():
        print(f"\n{printable(name)}:")
        heading = *rows[0]["situation"], "choose", *(f"if {option}" for option in rows[0]["utilities"])
        lines = [
            (*row["situation"].values(), row["choice"], *(f"{value:.6g}" for value in row["utilities"].values()))
            for row in rows[:_MOST_ROWS]
        ]
        print_table([heading, *lines])
        if len(rows) > _MOST_ROWS:
            print(f"... and {len(rows) - _MOST_ROWS:,} more situations, which --format csv lists")
    if profile:
        print()
        lines = [
            (f"{row['utility']:.10g}", probability_text(row["probability"]), bar(row["probability"])) for row in profile
        ]
        print_table([("utility", "probability", ""), *lines])
    if values:
        print()
        print_table([("learning", "is worth"), *((name, f"{value:.6g}") for name, value in values.items())])
