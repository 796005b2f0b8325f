"""Faults in a table's columns, whose remedies depend on which arguments the user's function has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sepset.errors import InputError


class BadColumn(InputError):
    """Its message is the fault, and then each of the remedies."""

    fault: str
    remedies: dict[str, str]  # by the argument that each needs, or "" for none


def bad_column(fault: str, remedies: dict[str, str]) -> BadColumn:
    advice = "; or ".join(remedies.values())
    error = BadColumn(f"{fault}. {advice[0].upper()}{advice[1:]}")
    error.fault, error.remedies = fault, remedies
    return error


@contextmanager
def offering(*arguments: str) -> Iterator[None]:
    """Around the reading of a table, in a function that has only these of `ignore`, `states` and `hidden`."""
    try:
        yield
    except BadColumn as error:
        remedies = {needs: remedy for needs, remedy in error.remedies.items() if needs in ("", *arguments)}
        raise bad_column(error.fault, remedies) from None
