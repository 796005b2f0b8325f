"""The model that is open, with its earlier and later versions, and the one file that it may be saved to."""

from __future__ import annotations

import os
import secrets
import threading
from collections.abc import Callable
from typing import NamedTuple

from sepset.errors import InputError, SepsetError, holding_warnings, warn
from sepset.formats import format_of, read, text_of
from sepset.formats.losses import losses
from sepset.formats.source import Upload, load, read_within_limit, reading
from sepset.model.base import Model
from sepset.runtime.files import write_text

MOST_VERSIONS = 1000


class Stale(SepsetError):
    """The request is about a version of the model, or of its file, that has since changed."""


class Version(NamedTuple):
    model: Model | None
    name: str = ""
    source: Upload | None = None  # the file that it was first read from
    deed: str = ""  # what made it
    identity: int = 0  # It is the same for the versions that are edits of one model.


def _contents(path: str) -> Upload:
    with reading(path) as file:
        return Upload(path, read_within_limit(file, path))


class Document:
    """Opening another model is a step like any edit, so it loses nothing. Threads may share this."""

    def __init__(self, first: Version, path: str | None = None) -> None:
        self.revision = secrets.randbelow(2**40)  # A page from another run must not pass for one of this.
        self._versions, self._at, self._lock = [first._replace(identity=self.revision)], 0, threading.RLock()
        self._path, self._source, self._on_disk = path, first.source, first.source
        self._saved = {self.revision: first.model}  # by identity
        self.remarks: list[str] = []  # from reading the file

    @classmethod
    def of_file(cls, path: str) -> Document:
        """The model comes from the very bytes that saving will compare the file with."""
        source = _contents(path)
        with holding_warnings() as remarks:
            document = cls(Version(read(source), os.path.basename(path), source), os.path.abspath(path))
        document.remarks = [text for text, _ in remarks]
        return document

    def current(self, revision: int | None = None) -> Version:
        with self._lock:
            if revision not in (None, self.revision):
                raise Stale("the model was changed from another page meanwhile")
            return self._versions[self._at]

    def facts(self) -> tuple[Version, dict[str, object]]:
        with self._lock:
            now, later = self.current(), self._versions[self._at + 1 :]
            return now, {
                "name": now.name,
                "identity": now.identity,
                "revision": self.revision,
                "undo": now.deed if self._at else None,
                "redo": later[0].deed if later else None,
                "unsaved": now.model is not self._saved.get(now.identity),
                "has_file": self._path is not None and now.source is self._source,
            }

    @property
    def has_unsaved(self) -> bool:
        """Whether the present model, or one that was left for it, exists nowhere else."""
        latest = {version.identity: version.model for version in self._versions[: self._at + 1]}
        return any(model is not self._saved.get(identity) for identity, model in latest.items())

    def change(self, revision: int | None, make: Callable[[Version], Version]) -> None:
        """The work is done outside the lock, so that questions go on meanwhile."""
        with self._lock:
            before, revision = self.current(revision), self.revision
        version = make(before)
        with self._lock:
            self.current(revision)
            self._versions = [*self._versions[: self._at + 1], version][-MOST_VERSIONS:]
            self._at, self.revision = len(self._versions) - 1, revision + 1

    def step(self, revision: int | None, by: int) -> None:
        with self._lock:
            self.current(revision)
            if not 0 <= self._at + by < len(self._versions):
                raise InputError(f"there is nothing to {'undo' if by < 0 else 'redo'}")
            self._at, self.revision = self._at + by, self.revision + 1

    def open(self, model: Model, name: str, source: Upload | None, exists: bool) -> None:
        """A model that `exists` elsewhere has nothing to save yet."""
        with self._lock:
            self.change(None, lambda _: Version(model, name, source, f"open {name}", self.revision + 1))
            if exists:
                self.mark_saved(self.current())

    def mark_saved(self, version: Version) -> None:
        self._saved[version.identity] = version.model

    def save(self, revision: int | None, accept_losses: bool) -> list[str]:
        """Gives what the file would lose, and unless that is accepted, does not save."""
        with self._lock:
            now, path = self.current(revision), self._path
            if path is None or now.model is None or now.source is not self._source:
                raise InputError("this model is not the file that sepset serve was started with; download it instead")
            assert self._on_disk is not None
            format = format_of(path, None)
            lost = lost_in(now._replace(source=self._on_disk), f"the new {now.name}", format)
            text = "".join(text_of(now.model, format))
            if not os.path.isfile(path) or _contents(path).data != self._on_disk.data:
                raise Stale(f"{now.name} has changed on disk since it was read, so it was left alone; download a copy")
            if lost and not accept_losses:
                return lost
            write_text(path, iter([text]))
            self._on_disk = Upload(path, text.encode())
            self.mark_saved(now)
            return []

    def tell_remarks(self) -> None:
        for remark in self.remarks:
            warn(remark)
        self.remarks = []


def lost_in(version: Version, name: str, format: str) -> list[str]:
    assert version.model is not None
    source = version.source and Upload(version.name, version.source.data)
    return list(losses(version.model.data, name, format, (load(source), format_of(source, None)) if source else None))
