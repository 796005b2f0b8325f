"""The syntax that BIF, DSC and NET share: `heading { statement; ... }`, with names in double quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from sepset.formats.source import Source, excerpt

_KEYWORD = re.compile(r"[a-z_]*", re.IGNORECASE)


class Syntax:
    """The patterns of a format whose quoted text matches `string`."""

    def __init__(self, string: str) -> None:
        self.string = string
        self.heading = re.compile(rf'\s*+([A-Za-z_]*+)((?:[^{{}};"]++|{string})*+)([{{}};])')
        self.body = re.compile(rf'(?:[^{{}}"]++|{string}|\{{(?:[^{{}}"]++|{string})*+\}})*+\}}')
        self.statement = re.compile(rf'((?:[^;"]++|{string})*+)(?:;|\Z)')
        self._word = re.compile(rf'{string}|[^\s,"|]+')

    def words(self, text: str, count: int | None = None) -> list[str]:
        """Names parted by commas or, where that does not give `count` of them, by spaces."""
        if count and '"' not in text:
            words = [word.strip() for word in text.split(",")]
            if all(words) and count == len(words):
                return words
        return [_unquoted(word) for word in self._word.findall(text)]

    def blocks(self, source: Source, expected: str, start: int = 0, outer: str | None = None) -> Iterator[Block]:
        """The blocks of a file. One of the kind `outer` is entered, and its own statements are passed over."""
        text, at, inside = source.text, start, None
        while found := self.heading.match(text, at):
            (word, heading, mark), start = found.groups(), found.end()
            kind = word.lower()
            if mark != "{":
                if inside is None or (mark == "}" and (word or heading.strip())):
                    break
                inside = inside if mark == ";" else None
                at = start
            elif kind == outer and inside is None:
                inside, at = found.start(1), start
            else:
                end = text.find("}", start)
                body = text[start:end]
                if end < 0 or "{" in body or '"' in body:
                    nested = self.body.match(text, start)
                    if not nested:
                        where = excerpt(word + heading)
                        raise source.error(found.start(1), f"a closing brace or quote is missing in {where}")
                    end = nested.end() - 1
                    body = text[start:end]
                yield Block(self, kind, heading.strip(), found.start(1), body, start)
                at = end + 1
        if (rest := text[at:].lstrip()) or inside is not None:
            raise source.error(len(text) - len(rest), f"expected {expected}, found {excerpt(rest)}")


class Block(NamedTuple):
    syntax: Syntax
    kind: str  # the heading's first word, in lower case
    heading: str  # the rest of it
    at: int
    body: str
    body_at: int

    def statements(self) -> list[str]:
        return self.syntax.statement.findall(self.body) if '"' in self.body else self.body.split(";")

    def position(self, index: int) -> int:
        """Where a statement stands in the source."""
        *before, text = self.statements()[: index + 1]
        return self.body_at + sum(map(len, before)) + index + len(text) - len(text.lstrip())

    def name(self, source: Source) -> str:
        name = _unquoted(self.heading)
        if not name or ('"' in self.heading and not re.fullmatch(self.syntax.string, self.heading)):
            raise source.error(self.at, f"expected one name after {self.kind!r}, found {excerpt(self.heading)}")
        return name


def _unquoted(word: str) -> str:
    return word[1:-1].replace('\\"', '"') if word[:1] == '"' else word


def keyword(text: str) -> str:
    return _KEYWORD.match(text)[0].lower()  # type: ignore[index]
