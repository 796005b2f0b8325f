"""The errors and warnings that sepset raises."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class SepsetError(Exception):
    """The base of every error that sepset raises."""


class InputError(SepsetError, ValueError):
    """A model, file, finding or option is not valid."""


class UnknownName(InputError, KeyError):
    """A variable or state that the model lacks. Also a KeyError, as mappings must raise."""

    __str__ = InputError.__str__


class ImpossibleEvidence(SepsetError):
    """The evidence has probability zero.

    `findings` maps observed variables to their evidence. Together they contradict the model, and
    none can be left out. It is empty when the model's own total weight is zero. `row` is the
    row of a table of cases, if they came from one.
    """

    def __init__(self, findings: Mapping[Any, Any], row: Any = None) -> None:
        super().__init__(dict(findings), row)
        self.findings, self.row = dict(findings), row

    def __str__(self) -> str:
        if not self.findings:
            return "the model gives every assignment zero weight, whatever the evidence"
        listed = ", ".join(f"{name}={value}" for name, value in self.findings.items())
        together = " together" if len(self.findings) > 1 else ""
        where = "" if self.row is None else f" in row {self.row}"
        return f"impossible evidence{where}: the model rules out {listed}{together}"


class SepsetWarning(UserWarning):
    """A result is incomplete in a way that was asked for."""


class ConvergenceWarning(SepsetWarning):
    """A method stopped before it converged, so its result may be far from right."""


class NotIdentifiable(SepsetError):
    """No formula gives this causal effect from the distribution of the observed variables."""


class TooExpensive(SepsetError):
    """The work would take more memory or time than is allowed. Raised before any is spent."""


def warn(message: str, category: type[SepsetWarning] = SepsetWarning) -> None:
    """From the line outside sepset that led here, so that Python's filter does not take two calls for one."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    warn(message, ConvergenceWarning)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class MissingExtra(SepsetError, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_library(feature: str, extra: str | None = None) -> Iterator[None]:
    """Around the import of an optional library, which one of sepset's extras may provide."""
    try:
        yield
    except ImportError as error:
        name = (error.name or extra or "a library").split(".")[0]
        advice = f"install sepset with its `{extra}` extra" if extra else f"pip install {name}"
        raise MissingExtra(f"{feature} needs {name}: {advice}") from error
