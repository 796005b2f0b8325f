"""A sheet of an Excel workbook as rows. Calamine reads it, once it is clear that the sheet will fit in memory."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from sepset.errors import InputError
from sepset.formats import source
from sepset.formats.markup import Document
from sepset.formats.network import MAX_IMPLIED_ENTRIES
from sepset.model.labels import Labels

_HEADER_ROWS = 30
# A formula that was never worked out, which calamine reads as an empty cell.
_UNCALCULATED = re.compile(rb"(?:f>|<f[^<>]*+/>)\s*+(?:<v\s*+/>|<v></v>)?\s*+</c>")
_PLACE = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,7})["']""")


class Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]  # from A1, with "" for an empty cell
    merged: list[tuple[range, int]]  # the rows and the first column of each merged area


def read_sheet(path: str, name: str | None, variables: Labels | None) -> Sheet:
    """The sheet of that name. With none, it is the only one with cells, or the only one that names a variable."""
    with source.reading(path) as file:
        data = source.read_within_limit(file, path)
    with _damaged(path), zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = _checked_parts(path, archive)
        sheets, hidden = _sheet_parts(path, parts)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None:
            if len(found := Labels(tuple(sheets)).matches(name) if isinstance(name, str) else []) != 1:
                raise InputError(f"{path} has no sheet {name!r}; its sheets are {', '.join(map(repr, sheets))}")
            return _load(path, book, list(sheets)[found[0]], sheets, parts)
        filled = [each for each in sheets if each not in hidden and re.search(rb"[<:](?:v|is)>", sheets[each])]
        if len(filled) > 1 and variables is not None:
            naming = [each for each in filled if _names_any(_load(path, book, each, sheets, parts).rows, variables)]
            filled = naming or filled
        if len(filled) != 1:
            choice = f"could have its cases in {' or '.join(map(repr, filled))}: pass sheet=..."
            raise InputError(f"{path} {choice if filled else 'is empty'}")
        return _load(path, book, filled[0], sheets, parts)


@contextmanager
def _damaged(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        known = (
            CalamineError,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
            OverflowError,
        )
        if not isinstance(error, known) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"cannot read {path} as a workbook: {error}") from None


def _checked_parts(path: str, archive: zipfile.ZipFile) -> dict[str, bytes]:
    """The workbook's XML, by name in lower case."""
    members = [each for each in archive.infolist() if each.filename.lower().endswith((".xml", ".rels"))]
    if sum(each.file_size for each in members) > source.MAX_BYTES:
        raise InputError(f"{path} holds more than {source.MAX_BYTES // 10**6} MB of text, which is the limit")
    parts = {each.filename.lower(): archive.read(each) for each in members}
    if "xl/workbook.xml" not in parts or len(parts) < len(members):
        raise InputError(f"{path} is a zip file, but no Excel workbook; unpack it, or save it as .xlsx or CSV")
    for name, xml in parts.items():
        if b"<!ENTITY" in xml:
            raise InputError(f"{path}, {name}: an entity is refused, since a workbook has no need of any")
        if _depth(xml) > source.MAX_DEPTH:
            raise InputError(
                f"{path}, {name}: elements are nested more than {source.MAX_DEPTH} deep, which is the limit"
            )
    return parts


def _depth(xml: bytes) -> int:
    """Of its elements. A stretch at a time, so that the work stays in the cache."""
    depth = deepest = 0
    for at in range(0, len(xml), 1 << 18):
        letters = np.frombuffer(xml[at : at + (1 << 18) + 1].ljust(2), np.uint8)
        places = np.flatnonzero((letters[:-1] == ord("<")) | ((letters[:-1] == ord("/")) & (letters[1:] == ord(">"))))
        after = letters[places + 1]
        steps = np.where((after == ord("/")) | (after == ord(">")), -1, (after != ord("?")) & (after != ord("!")))
        depths = np.append(depth, depth + steps.cumsum())
        depth, deepest = max(int(depths[-1]), 0), max(deepest, int(depths.max()))
    return deepest


def _sheet_parts(path: str, parts: dict[str, bytes]) -> tuple[dict[str, bytes], set[str]]:
    """Each sheet's XML by its name, and the names of the hidden ones."""

    def attributes(part: str, tag: str) -> list[dict[str, str]]:
        top = Document(source.Source(f"{path}, {part}", parts.get(part, b"").decode("utf-8-sig"))).top
        found = [each for each in top.iter() if each.tag.rpartition(":")[2] == tag]
        return [{key.rpartition(":")[2]: value for key, value in each.items()} for each in found]

    links = {
        each.get("Id"): each.get("Target", "") for each in attributes("xl/_rels/workbook.xml.rels", "Relationship")
    }
    sheets, hidden = {}, set()
    for each in attributes("xl/workbook.xml", "sheet"):
        part = posixpath.normpath(posixpath.join("/xl", links.get(each.get("id"), "")))[1:].lower()
        if part not in parts:
            raise InputError(f"{path} lacks the cells of its sheet {each.get('name')!r}")
        sheets[each.get("name", "")] = parts[part]
        hidden |= {each.get("name", "")} if each.get("state", "visible") != "visible" else set()
    return sheets, hidden


def _names_any(rows: list[list[Any]], variables: Labels) -> bool:
    """Whether a row near the top could be a header of variables, and is not just one entry of a list of them."""
    counts = [
        sum(isinstance(cell, str) and bool(variables.matches(cell)) for cell in row) for row in rows[:_HEADER_ROWS]
    ]
    return max(counts, default=0) > 1 or sum(counts) == 1


def _load(path: str, book: CalamineWorkbook, name: str, sheets: dict[str, bytes], parts: dict[str, bytes]) -> Sheet:
    xml, where = sheets[name], f"{path}, sheet {name!r}"
    _check_size(where, xml, parts.get("xl/sharedstrings.xml", b""))
    for found in _UNCALCULATED.finditer(xml) if b"<f" in xml else ():
        if b't="str"' not in (tag := _cell_before(xml, found.start())) and (place := _PLACE.search(tag)):
            raise InputError(
                f"{where}, cell {(place[1] + place[2]).decode()}: the formula has no saved result; open the workbook in"
                " a spreadsheet program and save it again"
            )
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    areas = sheet.merged_cell_ranges
    return Sheet(name, rows, [(range(top, bottom + 1), left) for (top, left), (bottom, _) in areas])


def _cell_before(xml: bytes, at: int) -> bytes:
    """The opening tag of the cell that this place is in."""
    start = max(xml.rfind(b"<c ", max(at - 9000, 0), at), xml.rfind(b":c ", max(at - 9000, 0), at))
    return xml[start : xml.find(b">", start, start + 300)] if start >= 0 else b""


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1


def _check_size(where: str, xml: bytes, shared: bytes) -> None:
    """Calamine holds every cell of the rectangle that the sheet uses, and a copy of a shared text for each use."""
    # Only the longer references are looked at, since no rectangle within two letters and four digits is too large.
    longer = set(
        re.findall(rb"""r\s*+=\s*+["'](?:([A-Za-z]{3,}+)(?=\d)|(?=[A-Za-z]*+\d{5}))[A-Za-z]*+(\d{5,}+)?""", xml)
    )
    far, low = {letters for letters, _ in longer if letters}, {digits for _, digits in longer if digits}
    height = max((int(digits[:20]) for digits in low), default=9999)
    width = max((_column(letters[:20]) + 1 for letters in far), default=702)
    if height * width > MAX_IMPLIED_ENTRIES + len(xml) // 10:
        width = 1 + max(map(_column, set(re.findall(rb"""r\s*=\s*["']([A-Za-z]{1,20})\d""", xml))), default=0)
        height = height if low else max(map(int, re.findall(rb"""r\s*=\s*["'][A-Za-z]*+(\d+)""", xml)), default=1)
    if height * width > MAX_IMPLIED_ENTRIES + len(xml) // 10:
        raise InputError(
            f"{where} reaches row {height:,} and column {width:,}; a file may call for at most"
            f" {MAX_IMPLIED_ENTRIES:,} cells that it does not list. Delete the cells outside the table"
        )
    lengths = np.array([*map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:]), 0])
    if lengths.max() * (len(xml) // 20) > 4 * source.MAX_BYTES:
        uses = np.array(re.findall(rb"""t=["']s["'][^>]*+>\s*+<(?:\w+:)?v>(\d{1,9})""", xml), "S9").astype(np.int64)
        if lengths[np.minimum(uses, len(lengths) - 1)].sum() > 2 * source.MAX_BYTES:
            raise InputError(f"{where} holds more than {source.MAX_BYTES // 10**6} MB of text, which is the limit")
