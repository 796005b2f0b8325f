"""The errors and warnings that sepset raises."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class SepsetError(Exception):
    """The base of sepset's own errors. The classifier also raises scikit-learn's.

    Examples
    --------
    >>> import sepset
    >>> try:
    ...     sepset.example("europe")
    ... except sepset.SepsetError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(SepsetError, ValueError):
    """A model, file, finding or option is not valid. It is also a ValueError.

    Examples
    --------
    >>> import sepset
    >>> sepset.CPT("coin", [0.5, 0.6])
    Traceback (most recent call last):
        ...
    sepset.errors.InputError: the row of the table of 'coin' sums to 1.1, not 1: 0.5, 0.6
    """


class UnknownName(InputError, KeyError):
    """A variable or state that the model lacks. Also a KeyError, as mappings must raise."""

    __str__ = InputError.__str__


class ImpossibleEvidence(SepsetError):
    """The evidence has probability zero.

    Parameters
    ----------
    findings : mapping
        Observed variables and their evidence. Together they contradict the model, and none can be left out, unless the
        method is not exact and narrowing them down would take long. It is empty for a tagger, and when the model's own
        total weight is zero.
    row : label, optional
        The row of a table of cases, or the position of a tagger's sequence.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"smoke": "yes", "lung": "yes", "either": "no"})
    >>> try:
    ...     posterior.marginals()
    ... except sepset.ImpossibleEvidence as error:
    ...     print(error.findings)
    {'lung': 'yes', 'either': 'no'}
    """

    def __init__(self, findings: Mapping[Any, Any], row: Hashable = None) -> None:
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
    """The base of sepset's warnings: a result is incomplete, or less sure than it may seem.

    Examples
    --------
    >>> import pandas as pd
    >>> import warnings
    >>> import sepset
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     cases = pd.DataFrame({"smoke": ["yes", "seldom"]})
    ...     result = sepset.predict(sepset.example("asia"), cases, "lung", errors="null")
    >>> caught[0].category is sepset.SepsetWarning
    True
    """


class ConvergenceWarning(SepsetWarning):
    """A method stopped before it converged, so its result may be far from right.

    Examples
    --------
    >>> import warnings
    >>> import sepset
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     info = sepset.infer(sepset.example("asia"), {"dysp": "yes"}, sepset.LoopyBP(max_iter=1)).info
    >>> info.converged, caught[0].category is sepset.ConvergenceWarning
    (False, True)
    """


class NotIdentifiable(SepsetError):
    """No formula gives this causal effect from the distribution of the observed variables.

    Examples
    --------
    >>> import sepset
    >>> sepset.identify([("x", "y")], "y", "x", confounded=[("x", "y")])
    Traceback (most recent call last):
        ...
    sepset.errors.NotIdentifiable: the effect cannot be identified: hidden confounders tie 'x' to 'y', ...
    """


class TooExpensive(SepsetError):
    """The work would take more memory or time than is allowed. It is raised before that is spent.

    Examples
    --------
    >>> import numpy as np
    >>> import sepset
    >>> field = sepset.FactorGraph.grid(np.zeros((40, 40, 4)), np.eye(4))
    >>> try:
    ...     sepset.infer(field).marginals()
    ... except sepset.TooExpensive:
    ...     print("too wide")
    too wide
    """


_held = ContextVar[list[tuple[str, type[SepsetWarning]]] | None]("warnings", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[tuple[str, type[SepsetWarning]]]]:
    """Lists this thread's warnings in place of giving them, for work whose caller is on another thread or machine."""
    token = _held.set(held := list[tuple[str, type[SepsetWarning]]]())
    try:
        yield held
    finally:
        _held.reset(token)


def warn(message: str, category: type[SepsetWarning] = SepsetWarning) -> None:
    """From the line outside sepset that led here, so that Python's filter does not take two calls for one."""
    if (held := _held.get()) is not None:
        return held.append((message, category))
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
