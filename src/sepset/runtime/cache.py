"""Machine code on disk, a file for each kernel and key. No fault here may stop an answer.

A file's name depends on contents alone, never on paths or times, so a cache can be copied into an image. A folder
that cannot be written is still read.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from sepset import __version__
from sepset.errors import InputError
from sepset.runtime.files import replacing
from sepset.runtime.sources import Source, digest

_CHECKSUM_BYTES = 32


def folders() -> list[Path]:
    """Where to look, in order. A new file goes to the first that can be written."""
    own = f"sepset-{__version__}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, own)]
    import platformdirs

    return [Path(__file__).parents[1] / "__pycache__" / own, platformdirs.user_cache_path("sepset", False) / own]


def _prefix(source: Source) -> str:
    return f"{source.name}-{digest(source.function.__module__)}-"


def _file_name(source: Source, key: str) -> str:
    return f"{_prefix(source)}{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def holds_any(source: Source) -> bool:
    """Whether the kernel has been compiled for some types. Telling for which would need Numba."""
    return any(
        name.startswith(source.name) and name.startswith(_prefix(source))
        for folder in folders()
        for name in _names_in(folder)
    )


def read(source: Source, key: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            stored = (folder / _file_name(source, key)).read_bytes()
            # Damaged machine code would crash.
            if stored[:_CHECKSUM_BYTES] == _checksum(key, stored[_CHECKSUM_BYTES:]):
                return stored[_CHECKSUM_BYTES:]
    return None


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def write(source: Source, key: str, data: bytes) -> None:
    """Saves it if it can, and removes what was compiled from another version of the source."""
    if folder := writable_folder():
        with suppress(OSError, InputError):
            with replacing(folder / _file_name(source, key)) as file:
                file.write(_checksum(key, data) + data)
            for name in _names_in(folder):
                if name.startswith(f"{source.name}-") and not name.startswith(_prefix(source)):
                    (folder / name).unlink(missing_ok=True)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
