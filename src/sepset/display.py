"""The one way from models and results up to `viz/`, which is imported only when something is shown."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sepset.learning.report import Validation
    from sepset.textbook.steps import Trace


class Displayed:
    """Something that a notebook shows as a picture or a table."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import html_of

        return html_of(self)


def validation_page(report: Validation, path: str | os.PathLike[str] | None) -> str:
    from sepset.viz import validation

    return validation.validation_page(report, path)


def trace_text(trace: Trace) -> str:
    from sepset.viz import text

    return text.trace_text(trace)


def trace_page(trace: Trace, path: str | os.PathLike[str] | None) -> str:
    from sepset.viz import page

    return page.trace_page(trace, path)
