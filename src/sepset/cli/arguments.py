"""Arguments that several commands take."""

from __future__ import annotations

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

from sepset.cli.output import say
from sepset.errors import InputError, counted
from sepset.formats import read, read_evidence
from sepset.model.base import Model
from sepset.model.evidence import decode, encode
from sepset.model.examples import EXAMPLES, example
from sepset.typing import Label


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=f"A file, or an example: {', '.join(EXAMPLES)}.")]
Findings = Annotated[
    list[str] | None, typer.Option("-e", "--observe", metavar="NAME=STATE", help="A finding. Repeat for more.")
]
EvidenceFile = Annotated[str | None, typer.Option("--evidence", metavar="FILE", help="A UAI evidence file.")]
Header = Annotated[int | None, typer.Option(metavar="LINE", min=1, help="The header's line. By default it is found.")]
Separator = Annotated[str | None, typer.Option(metavar="CHARACTER", help="Between cells. By default it is found.")]
Multiline = Annotated[bool, typer.Option("--multiline", help="Trust quoted cells whose lines look like rows.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]


def open_model(name: str) -> Model:
    if os.path.isfile(name):
        return read(name)
    if name.lower() in EXAMPLES:
        return example(name)
    if not os.path.exists(name):
        raise InputError(f"there is no file {name}, and the examples are {', '.join(EXAMPLES)}")
    return read(name)


def split_finding(model: Model, text: str) -> tuple[str, str]:
    """NAME=STATE, where either may itself hold an equals sign."""
    splits = [(text[:i], text[i + 1 :]) for i, character in enumerate(text) if character == "="]
    if not splits:
        raise InputError(f"expected NAME=STATE, not {text!r}")
    return next((split for split in splits if model.data.names.matches(split[0])), splits[0])


def gather_evidence(model: Model, findings: list[str] | None, file: str | None = None) -> dict[Label, Any]:
    evidence: dict[Label, Any] = {}
    if file is not None:
        # The file counts variables and states from 0, whatever the model calls them.
        for variable, state in read_evidence(file).items():
            if variable >= len(model.variables) or state >= len(model.data.states[variable]):
                raise InputError(f"{file}: the model has no variable {variable} with a state {state}")
            evidence[model.variables[variable]] = model.data.states[variable].labels[state]
    for text in findings or ():
        name, value = split_finding(model, text)
        states = model.data.states[model.data.names.variable(name)]
        state = states.cell(value)  # The command's text is read as a cell of a file would be.
        found = decode(model.data, encode(model.data, {name: states.labels[state] if state >= 0 else value}))
        if not found:
            say(f"{text} is no finding, since that marks an empty cell")
        for observed, label in found.items():
            if evidence.setdefault(observed, label) != label:
                raise InputError(f"{observed!r} is observed both as {evidence[observed]!r} and as {label!r}")
    return evidence


def names_in(model: Model, texts: list[str]) -> list[str]:
    """Each text is a variable's name, or several parted by commas."""
    return [name for text in texts for name in ([text] if model.data.names.matches(text) else text.split(","))]


def refuse_overwriting(output: str | None, *inputs: str | None) -> None:
    for name in filter(None, inputs):
        if output and os.path.isfile(output) and os.path.isfile(name) and os.path.samefile(output, name):
            raise InputError(f"the results would replace {name}, which is an input; give the output another name")


def report_skipped(lines: list[int], blank_rows: int) -> None:
    """Says what was passed over in a file of cases."""
    if lines:
        listed = f"line {lines[0]}" if len(lines) == 1 else f"{len(lines)} lines, from {lines[0]} to {lines[-1]},"
        say(f"skipped {listed} above the header")
    if blank_rows:
        say(f"passed over {counted(blank_rows, 'empty row')}")
