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

_MOST_LINKS = 40


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once the block has ended well."""
    try:
        if is_stream(path):
            descriptor = _descriptor_named(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                yield file
            return
        target = Path(path).resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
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


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether it names a pipe, a device, or a file that the shell has opened. None of those may be replaced."""
    return _descriptor_named(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor_named(path: str | os.PathLike[str]) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def write_text(path: str, pieces: Iterator[str]) -> None:
    """Saves text in UTF-8, gzipped if the path ends in ".gz"."""
    with replacing(path) as file, ExitStack() as stack:
        zipped = path.lower().endswith(".gz")
        sink = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)) if zipped else file
        while text := "".join(islice(pieces, 4096)):
            sink.write(text.encode())
