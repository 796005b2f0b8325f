"""`sepset diagnose`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from sepset.cli import arguments as args
from sepset.cli.explain import costs_in, print_sections, print_tests
from sepset.cli.methods import with_method
from sepset.cli.output import bar, print_json, print_table, probability_text, say
from sepset.errors import TooExpensive
from sepset.methods.base import Method
from sepset.model.base import Model
from sepset.query.posterior import infer
from sepset.runtime.progress import progress
from sepset.viz.diagnoses import best_tests
from sepset.viz.records import describe_approximation


@args.model_command("diagnose")
@args.findings
@args.evidence_file
@args.repeated("--fault", metavar="NAME[=STATE]", help="By default, those that the file marks.")
@args.cost
@args.candidates
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", help="How many faults and tests to list.")
@args.format
@with_method()
def command(
    model_name: str,
    findings: Sequence[str],
    evidence_file: str | None,
    fault: Sequence[str],
    cost: Sequence[str],
    candidates: Sequence[str],
    top: int,
    format: args.Format,
    method: Method,
) -> None:
    """Rank the faults, and the tests that would best tell the likeliest of them apart."""
    import sepset

    model = args.open_model(model_name)
    posterior = infer(model, args.gather_evidence(model, findings, evidence_file), method)
    with progress():
        faults = sepset.diagnose(posterior, _faults_in(model, fault) or None).head(top)
        frames, targets = {"faults": faults.reset_index()}, list(dict.fromkeys(faults.index))
        try:
            listed = args.names_in(model, candidates)
            frames["next_tests"] = best_tests(posterior, targets, costs_in(model, cost), listed, top)
        except TooExpensive:
            say("comparing every test for all of these faults is too much work; lower --top, or name --candidates")
    if not (info := posterior.info).exact:
        say(describe_approximation(info))
    if format == args.Format.csv:
        print_sections(frames, {"exact": info.exact})
    elif format == args.Format.json:
        print_json({key: frame.to_dict("records") for key, frame in frames.items()} | {"exact": info.exact})
    else:
        rows = [
            (row.title or row.Index, row.state, probability_text(row.probability), bar(row.probability))
            for row in faults.itertuples()
        ]
        print_table([("fault", "state", "probability" if info.exact else "approximately", ""), *rows])
        print_tests(model, frames)


def _faults_in(model: Model, texts: Sequence[str]) -> dict[Any, Any]:
    faults: dict[Any, Any] = {}
    for text in texts:
        if "=" in text and not model.data.names.matches(text):
            name, states = args.split_finding(model, text)
            faults.setdefault(name, []).extend(args.labels_in(model, name, states))
        else:
            faults |= {name: faults.get(name, []) for name in args.names_in(model, [text])}
    return {name: states or None for name, states in faults.items()}
