"""Parsing XML into elements that know their line, without expanding entities or opening anything."""

from __future__ import annotations

import re
from typing import Any
from xml.parsers import expat

from sepset.errors import InputError
from sepset.formats.numbers import parse_numbers
from sepset.formats.source import Source
from sepset.model.arrays import Floats

MAX_DEPTH = 200


class LineSource(Source):
    """A source whose positions are line numbers."""

    def line_of(self, position: int) -> int:
        return min(position, self.text.rstrip().count("\n") + 1) or 1


class Element:
    """An XML element. Its tag and its attributes' names are in lower case."""

    __slots__ = ("attributes", "children", "line", "parts", "source", "tag")

    def __init__(self, source: LineSource, tag: str, attributes: dict[str, str], line: int) -> None:
        self.source, self.tag, self.line = source, tag.lower(), line
        self.attributes = {name.lower(): value for name, value in attributes.items()}
        self.children: list[Element] = []
        self.parts: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()

    def error(self, message: object) -> InputError:
        return self.source.error(self.line, message)

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> Element:
        found = self.all(tag)
        if len(found) != 1:
            raise self.error(f"expected one <{tag}> in <{self.tag}>, found {len(found)}")
        return found[0]

    def numbers(self) -> Floats:
        try:
            return parse_numbers(self.text)
        except InputError as error:
            raise self.error(error) from None


def parse(source: Source) -> Element:
    """Parses XML into an element for the whole document, whose child is the root."""
    lines, parser = LineSource(source.name, source.text), expat.ParserCreate()
    open_elements = [Element(lines, "the file", {}, 1)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(lines, tag, attributes, parser.CurrentLineNumber)
        if len(open_elements) > MAX_DEPTH:
            raise element.error(f"elements are nested more than {MAX_DEPTH} deep, which is the limit")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def entity(name: str, *_: Any) -> None:
        raise lines.error(parser.CurrentLineNumber, f"the entity {name!r} is refused: a model has no need of any")

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].parts.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    # The text is already decoded, and old JavaBayes files spell the declaration in a way that XML forbids.
    text = re.sub(r"(?i)\A\s*+<\?xml\b[^>]*+>", lambda found: "\n" * found[0].count("\n"), source.text)
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        inside = open_elements[-1]
        where = f" inside the <{inside.tag}> of line {inside.line}" if len(open_elements) > 1 else ""
        raise lines.error(error.lineno, f"the XML is malformed: {expat.ErrorString(error.code)}{where}") from None
    return open_elements[0]
