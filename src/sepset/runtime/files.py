"""Writing a file so that a failure or Ctrl-C leaves the old one as it was."""

from __future__ import annotations

import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from sepset.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once the block has ended well."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
            with open(path, "wb") as file:
                yield file
            return
        target = Path(path).resolve()
        temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None


def write_text(path: str, pieces: Iterator[str]) -> None:
    """In UTF-8, and gzipped if the path ends in ".gz"."""
    with replacing(path) as file, ExitStack() as stack:
        zipped = path.lower().endswith(".gz")
        sink = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)) if zipped else file
        while text := "".join(islice(pieces, 4096)):
            sink.write(text.encode())
