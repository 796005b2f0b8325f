"""What every request works on."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.model.base import Model
from sepset.workbench.document import Document

if TYPE_CHECKING:
    import pandas as pd

_MOST_PAGES = 4


@dataclass
class Session:
    document: Document
    method: Method
    sheet: pd.DataFrame | None = None
    pages: dict[str, str] = field(default_factory=dict)

    def model(self, revision: int | None) -> Model:
        if (model := self.document.current(revision).model) is None:
            raise InputError("no model is open")
        return model

    def publish(self, page: str) -> str:
        """Keeps a page at an address that cannot be guessed, since a frame sends no token."""
        key = secrets.token_urlsafe(24)
        self.pages = dict([*self.pages.items(), (key, page)][-_MOST_PAGES:])
        return f"/pages/{key}"
