"""The syntax of Netica's DNET files: nested objects of `field = value;`, with C's comments."""

from __future__ import annotations

import re
from typing import NamedTuple

from sepset.errors import InputError
from sepset.formats.numbers import parse_numbers
from sepset.formats.source import MAX_DEPTH, Source, excerpt

_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
# The end of an object; or a field, whose value may open an object; or the heading of an object.
_STATEMENT = re.compile(
    rf'[\s;]*+(?:(\}})\s*+;?|(\w++)\s*+=((?:[^;{{}}"=]++|{_STRING})*+)([;{{]|(?=\}}))|([\w\s(),.]++)\{{)'
)
_ITEM = re.compile(rf'\s*+((?:[^,"]++|{_STRING})*+),')
_ESCAPE = re.compile(r"(?:\\[0-9A-F]{2})++|\\u[0-9A-Fa-f]{4}|\\\s++|\\.")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}


class Part(NamedTuple):
    """A field, or an object such as `node A {...}`."""

    key: str  # the field's name, or the heading's first word
    value: str  # or the rest of the heading
    start: int
    end: int
    parts: list[Part] | None  # of an object

    def get(self, key: str) -> Part | None:
        return next((part for part in self.parts or () if part.key == key), None)


def parse(source: Source) -> list[Part]:
    """The parts of a file. Its comments are dropped from the source."""
    source.drop_comments(f"{_STRING}?", "//", "/*")  # A string that never closes is then scanned only once.
    text, at, parts, outer = source.text, 0, list[Part](), list[tuple[str, str, int, list[Part]]]()
    while found := _STATEMENT.match(text, at):
        closing, key, value, mark, heading = found.groups()
        at = found.end()
        if closing:
            if not outer:
                raise source.error(found.start(1), "this brace closes nothing")
            key, value, start, above = outer.pop()
            above.append(Part(key, value, start, at, parts))
            parts = above
        elif key and mark != "{":
            parts.append(Part(key, value.strip(), found.start(2), at, None))
        else:
            start, (key, value) = (
                found.start(2 if key else 5),
                (key, value) if key else (*heading.split(None, 1), "")[:2],
            )
            if len(outer) >= MAX_DEPTH:
                raise source.error(start, f"objects are nested more than {MAX_DEPTH} deep, which is the limit")
            outer.append((key, value.strip(), start, parts))
            parts = []
    if rest := text[at:].lstrip("; \t\n"):
        raise source.error(len(text) - len(rest), f"expected 'field = value;' or an object, found {excerpt(rest)}")
    if outer:
        raise source.error(outer[-1][2], f"a closing brace is missing in {excerpt(' '.join(outer[-1][:2]))}")
    return parts


def items(value: str) -> list[str]:
    """The entries of a list, any of which may be empty."""
    if value[:1] != "(" or value[-1:] != ")":
        raise InputError(f"expected a list in brackets, found {excerpt(value or ';')}")
    if not (inside := value[1:-1]).strip():
        return []
    return [*map(str.strip, _ITEM.findall(inside + ",") if '"' in inside else inside.split(","))]


def numbers_in(value: str) -> list[float]:
    return [*map(float, parse_numbers(",".join(items(value))))]


def unquoted(value: str) -> str:
    """A string's text. A backslash at the end of a line joins it to the next."""
    if value[:1] != '"':
        return value
    return _ESCAPE.sub(_unescaped, value[1:-1]) if "\\" in value else value[1:-1]


def _unescaped(found: re.Match[str]) -> str:
    escape = found[0][1:]
    if escape.isspace():
        return ""
    if len(escape) == 1:
        return _CONTROLS.get(escape, escape)
    if escape[0] == "u":
        return chr(int(escape[1:], 16))
    code = bytes.fromhex(escape.replace("\\", ""))
    text = code.decode(errors="ignore")
    return text if text.encode() == code else code.decode("latin-1")  # Later versions write UTF-8.


def quoted(text: str) -> str:
    """A string, in ASCII as the format asks."""

    def escape(found: re.Match[str]) -> str:
        named = {"\n": "n", '"': '"', "\\": "\\"}.get(found[0])
        return "\\" + (named or found[0].encode(errors="replace").hex("\\").upper())

    return '"' + re.sub(r'[^ -~]|["\\]', escape, text) + '"'
