"""The requests that open, change and save the model."""

from __future__ import annotations

from functools import reduce
from pathlib import PurePath
from typing import Any, cast

import sepset
from sepset.errors import InputError, warn
from sepset.formats import format_of, read, text_of
from sepset.formats.source import Upload
from sepset.model.base import Model
from sepset.model.examples import EXAMPLES
from sepset.viz import live
from sepset.viz.records import Record
from sepset.workbench import grids
from sepset.workbench.arguments import Name
from sepset.workbench.document import Version, lost_in
from sepset.workbench.edits import edited
from sepset.workbench.session import Session


def model(session: Session) -> Record:
    version, facts = session.document.facts()
    session.document.tell_remarks()
    outline = live.outline(version.model) if version.model else {"kind": None, "variables": []}
    return facts | outline | {"examples": list(EXAMPLES)}


def new(session: Session, example: str | None = None) -> Record:
    found = sepset.BayesNet([]) if example is None else sepset.example(example)
    session.document.open(found, example or "untitled", None, exists=True)
    return model(session)


def open_file(session: Session, file: Upload) -> Record:
    session.document.open(read(file), str(file), file, exists=True)
    return model(session)


def edit(session: Session, edits: list[Any], revision: int | None = None) -> Record:
    """They count as one step, and either all are made or none."""
    session.model(revision)

    def make(before: Version) -> Version:
        found = reduce(edited, edits, cast(Model, before.model))
        deed = edits[0]["edit"].replace("_", " ") + f" ({edits[0].get('variable')})" * ("variable" in edits[0])
        return before._replace(model=found, deed=deed)

    if not edits:
        raise InputError("edits is empty")
    session.document.change(revision, make)
    return model(session)


def undo(session: Session, revision: int | None = None) -> Record:
    session.document.step(revision, -1)
    return model(session)


def redo(session: Session, revision: int | None = None) -> Record:
    session.document.step(revision, 1)
    return model(session)


def node(session: Session, variable: Name, since: int = 0, first_row: int = 0, revision: int | None = None) -> Record:
    return grids.described(session.model(revision), variable, since, first_row)


def save(session: Session, accept_losses: bool = False, revision: int | None = None) -> Record:
    lost = session.document.save(revision, accept_losses)
    return model(session) | {"saved": not lost, "losses": lost}


def export(session: Session, format: str, revision: int | None = None) -> Record:
    """The text of a file for the browser to save: the model, its picture, or its page."""
    version = session.document.current(revision)
    found, stem = session.model(revision), PurePath(version.name.removesuffix(".gz")).stem
    if format in ("svg", "html"):
        return {"name": f"{stem}.{format}", "text": sepset.draw(found, interactive=format == "html")}
    format = format_of(stem, format)
    text, lost = "".join(text_of(found, format)), lost_in(version, f"{stem}.{format}", format)
    for remark in lost:
        warn(remark)
    if not lost and not session.document.facts()[1]["has_file"]:
        session.document.mark_saved(version)
    return {"name": f"{stem}.{format}", "text": text}
