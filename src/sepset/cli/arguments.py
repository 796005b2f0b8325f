"""Arguments that several commands take."""

from __future__ import annotations

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

from sepset.errors import InputError
from sepset.formats import read, read_evidence
from sepset.model.base import Model
from sepset.model.evidence import decode, encode
from sepset.model.examples import EXAMPLES, example
from sepset.model.labels import Label
from sepset.query.methods import ORDERS, Anytime, Exact, GraphCut, Method


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Effort(StrEnum):
    auto = "auto"
    quick = "quick"
    thorough = "thorough"


class MethodName(StrEnum):
    exact = "exact"
    anytime = "anytime"
    graph_cut = "graph-cut"


MethodOption = Annotated[
    MethodName | None, typer.Option("--method", case_sensitive=False, help="By default exact; with --seconds, anytime.")
]
Seconds = Annotated[float | None, typer.Option(metavar="S", help="Give the best answer found in this time.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=f"A file, or an example: {', '.join(EXAMPLES)}.")]
Findings = Annotated[
    list[str] | None, typer.Option("-e", "--observe", metavar="NAME=STATE", help="A finding. Repeat for more.")
]
EvidenceFile = Annotated[str | None, typer.Option("--evidence", metavar="FILE", help="A UAI evidence file.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]
MaxMemory = Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GB. By default, half of the memory.")]
MaxSeconds = Annotated[float, typer.Option(metavar="S", help="Refuse work that is estimated to take longer.")]
EffortOption = Annotated[Effort, typer.Option(case_sensitive=False, help="How long to search for a plan.")]
Order = Annotated[str | None, typer.Option(metavar="A,B,...", help=f"Variables, or one of {', '.join(ORDERS)}.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, every core.")]


def open_model(name: str) -> Model:
    if os.path.isfile(name):
        return read(name)
    if name.lower() in EXAMPLES:
        return example(name)
    if not os.path.exists(name):
        raise InputError(f"there is no file {name}, and the examples are {', '.join(EXAMPLES)}")
    return read(name)


def exact(max_memory: str | None, max_seconds: float, effort: Effort, order: str | None, threads: int | None) -> Exact:
    listed = order if order is None or order in ORDERS else order.split(",")
    return Exact(max_memory=max_memory, max_seconds=max_seconds, effort=effort.value, order=listed, threads=threads)


def chosen_method(name: MethodName | None, seconds: float | None, options: Exact) -> Method:
    name = name or (MethodName.exact if seconds is None else MethodName.anytime)
    if name == MethodName.anytime:
        return Anytime(
            Anytime.seconds if seconds is None else seconds, max_memory=options.max_memory, threads=options.threads
        )
    if seconds is not None:
        raise InputError(f"--seconds is for --method anytime, not {name}")
    return options if name == MethodName.exact else GraphCut(threads=options.threads)


def split_finding(model: Model, text: str) -> tuple[str, str]:
    """NAME=STATE, where either may itself hold an equals sign."""
    splits = [(text[:i], text[i + 1 :]) for i, character in enumerate(text) if character == "="]
    if not splits:
        raise InputError(f"expected NAME=STATE, not {text!r}")
    return next((split for split in splits if model._names.matches(split[0])), splits[0])


def gather_evidence(model: Model, findings: list[str] | None, file: str | None = None) -> dict[Label, Any]:
    evidence: dict[Label, Any] = {}
    if file is not None:
        # The file counts variables and states from 0, whatever the model calls them.
        for variable, state in read_evidence(file).items():
            if variable >= len(model.variables) or state >= len(model._states[variable]):
                raise InputError(f"{file}: the model has no variable {variable} with a state {state}")
            evidence[model.variables[variable]] = model._states[variable].labels[state]
    for text in findings or ():
        for name, label in decode(model, encode(model, dict([split_finding(model, text)]))).items():
            if evidence.setdefault(name, label) != label:
                raise InputError(f"{name!r} is observed both as {evidence[name]!r} and as {label!r}")
    return evidence
