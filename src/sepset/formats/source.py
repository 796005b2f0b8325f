"""A file's text, and errors that point into it."""

from __future__ import annotations

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, Self

from sepset.errors import InputError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_BYTES, MAX_DEPTH = 500_000_000, 200
_CHUNK = 1 << 24
# XML's own word for its encoding. Editors leave "UTF-8" and "US-ASCII" in place whatever they save in.
_DECLARATION = re.compile(rb"""(?i)\s*+<\?xml[^>]{0,100}?encoding\s*=\s*["'](?!utf|(?:us-)?ascii)([\w.-]{1,40})["']""")
_MODELS = {"temporal": "dynamic networks in this format"}


class Upload(str):
    """The name of a file that is held in memory, with its bytes. Every reader takes one in place of a path."""

    data: bytes

    def __new__(cls, name: str, data: bytes) -> Self:
        upload = super().__new__(cls, name)
        upload.data = data
        return upload


class Source:
    """The text of a file. Positions in it become line numbers only when an error needs one."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @property
    def is_markup(self) -> bool:
        return self.text[:100].lstrip().startswith("<")

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, min(position, len(self.text.rstrip()))) + 1

    def error(self, position: int, message: object) -> InputError:
        return InputError(f"{self.name}, line {self.line_of(position)}: {message}")

    def unsupported(self, position: int, kind: str, name: str) -> InputError:
        """The error for a node that sepset can neither hold nor leave out."""
        model = _MODELS.get(kind, f"{kind} nodes")
        return self.error(position, f"{name!r} is a {kind} node, and sepset does not read {model}")

    def drop_comments(self, string: str | None, to_line_end: str, block: str | None = None) -> None:
        """Removes comments outside what the pattern `string` matches, and keeps the lines' numbers."""
        # Most large files have none, and one character is found much faster than two.
        if not any(mark and mark[0] in self.text and mark in self.text for mark in (to_line_end, block)):
            return
        pattern = f"({string or '(?!)'})|{to_line_end}[^\n]*+" + r"|/\*(?s:.*?)(?:\*/|\Z)" * bool(block)
        # Many others have one at the top alone, so the search stops at the last mark.
        last, pieces, at = max(self.text.rfind(mark) for mark in (to_line_end, block) if mark), list[str](), 0
        for found in re.finditer(pattern, self.text):
            if found[1] is None:
                pieces += self.text[at : found.start()], " " + "\n" * found[0].count("\n")
                at = found.end()
            if found.end() > last:
                break
        self.text = "".join([*pieces, self.text[at:]])


def excerpt(text: str) -> str:
    """The start of some text, to quote in a message."""
    words = text.strip()[:200].split("\n")[0]
    return repr(words[:40] + "..." * (len(words) > 40)) if words else "the end of the file"


def path_text(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not {path!r}")
    return os.fsdecode(path)


@contextmanager
def reading(name: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A file's bytes, gzipped or not."""
    try:
        with io.BufferedReader(io.BytesIO(name.data)) if isinstance(name, Upload) else open(name, "rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def decoded(data: bytes, name: str) -> CharsetMatch:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100.0, steps=1)
    # Valid UTF-8 is never anything else by chance, however odd its text looks to the library.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252")
    return match


def load(path: Any) -> Source:
    name = path_text(path)
    with reading(name) as file:
        data = read_within_limit(file, name)
    if declared := _DECLARATION.match(data):
        try:
            text = data.decode(declared[1].decode())
        except (LookupError, ValueError) as error:
            raise InputError(f"{name} cannot be read as {declared[1].decode()}, which it declares: {error}") from None
    else:
        text = str(decoded(data, name))
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def read_within_limit(file: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """Counts a large file's bytes before keeping them, so that refusing one takes little memory."""
    data = file.read(_CHUNK)
    size = len(data)
    while size <= MAX_BYTES and (more := file.read(_CHUNK)):
        size += len(more)
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than {MAX_BYTES // 10**6} MB of text, which is the limit")
    if size > len(data):
        file.seek(0)
        data = file.read(size)
    return data
