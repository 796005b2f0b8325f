"""The requests about a sheet of cases: its rows as findings, its scores, and a network learned from it."""

from __future__ import annotations

import io
from collections import Counter
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, cast

import sepset
from sepset.errors import InputError, counted, warn
from sepset.formats.source import Upload
from sepset.viz.records import Record
from sepset.workbench import files
from sepset.workbench.arguments import Name, Names
from sepset.workbench.session import Session

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 10_000  # of one request


def _sheet(session: Session) -> pd.DataFrame:
    if session.sheet is None:
        raise InputError("no sheet of cases is loaded")
    return session.sheet


def load(
    session: Session, file: Upload, sheet: str = "", header: str = "", separator: str = "", alone: str = ""
) -> Record:
    """The open model's names help to find the header, unless the sheet stands `alone`."""
    line: Any = int(header) if header.isdecimal() and len(header) < 9 else header or None
    model = None if alone else session.document.current().model
    frame = sepset.read_cases(file, model, sheet=sheet or None, header=line, separator=separator or None)
    if lines := frame.attrs["skipped_lines"]:
        warn(f"skipped {counted(len(lines), 'line')} above the header")
    if blank := frame.attrs["blank_rows"]:
        warn(f"passed over {counted(blank, 'empty row')}")
    if "sheet" in frame.attrs:
        warn(f"read the sheet {frame.attrs['sheet']!r}")
    frame.attrs["name"], session.sheet = str(file), frame.set_axis(range(1, len(frame) + 1))
    session.sheet.attrs = frame.attrs
    return columns(session)


def columns(session: Session) -> Record:
    if (frame := session.sheet) is None:
        return {"name": None, "rows": 0, "columns": []}
    listed = [{"name": name, "distinct": column.nunique()} for name, column in frame.items()]
    return {"name": frame.attrs["name"], "rows": len(frame), "columns": listed}


def rows(session: Session, first: int = 0, count: int = 1, ignore: Names = None, revision: int | None = None) -> Record:
    """Each row's findings by position, its other cells, and what is wrong with it."""
    from sepset.tables.columns import encode_cells, match_columns
    from sepset.tables.frames import as_frame

    data, sheet = session.model(revision).data, _sheet(session)
    if not (0 <= first < len(sheet) and 0 < count <= _MOST_ROWS):
        raise InputError(f"the sheet has {counted(len(sheet), 'row')}, and a request takes up to {_MOST_ROWS:,}")
    # The whole of a column says how its numbers are written, so all the rows are read.
    used, other = match_columns(data, frame := as_frame(sheet), [], ignore or ())
    cells = encode_cells(frame, used, data.names, data.states, 1)
    discrete, measured = ([v for v in used.values() if (v in data.gaussians) == kind] for kind in (False, True))
    reasons, found = cells.reasons() if cells.bad[first : first + count].any() else {}, []
    for row in range(first, min(first + count, len(sheet))):
        findings = [{"variable": v, "states": [k]} for v, k in zip(discrete, cells.codes[:, row].tolist()) if k >= 0]
        numbers = cells.numbers[:, row].tolist() if measured else []
        findings += [{"variable": v, "value": x} for v, x in zip(measured, numbers) if x == x]
        spare = [(sheet.columns[column], sheet.iat[row, column]) for column in other] if count == 1 else []
        found.append({"findings": findings, "other": spare, "problems": reasons.get(row, [])})
    return {"rows": found, "used": [sheet.columns[column] for column in used]}


def scores(session: Session, targets: list[Name], ignore: Names = None, revision: int | None = None) -> Record:
    """The sheet as CSV, with the targets' probabilities. A row that has none says why."""
    import pyarrow as pa

    from sepset.viz.spreadsheets import write_csv

    model, sheet, method = session.model(revision), _sheet(session), session.method
    if not targets:
        raise InputError("name a variable to score")
    if isinstance(model, sepset.DynamicNet):
        found = sepset.track(model, sheet, method=method, ignore=ignore or ()).smoothed(targets)
    else:
        found = sepset.predict_proba(model, sheet, targets, method, errors="null", ignore=ignore or (), reasons=True)
    frames = [sheet, cast("pd.DataFrame", found)]
    names = [str(name) for frame in frames for name in frame]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"{sheet.attrs['name']} already has a column called {name!r}")
    arrays = [pa.array(column, from_pandas=True) for frame in frames for _, column in frame.items()]
    plain = [each.cast(each.type.value_type) if pa.types.is_dictionary(each.type) else each for each in arrays]
    write_csv(file := io.BytesIO(), names, plain)
    if not frames[1].attrs.get("exact", True):
        warn("the probabilities are approximate, and no error is given for them")
    return {"name": f"{PurePath(sheet.attrs['name']).stem}-scores.csv", "text": file.getvalue().decode()}


def learn(session: Session, ignore: Names = None, bins: int | None = None) -> Record:
    from sepset.learning.remarks import doubts, empty_marks, numeric_columns

    sheet = _sheet(session)
    graph = sepset.learn_structure(sheet, ignore=ignore or (), bins=bins)
    model = sepset.fit(sheet, graph, ignore=ignore or ()).model
    for remark in (
        *numeric_columns(model),
        *empty_marks(sheet, model, "give it another name in the sheet"),
        *doubts(sheet, model, "learn again without it"),
    ):
        warn(remark)
    warn("learned arcs need not point from cause to effect")
    session.document.open(model, PurePath(sheet.attrs["name"]).stem, None, exists=False)
    return files.model(session)
