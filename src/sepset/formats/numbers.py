"""A file's numbers, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count

import numpy as np

from sepset.errors import InputError
from sepset.formats.source import excerpt
from sepset.model.arrays import Floats
from sepset.model.nodes.cpt import BadRow

_FEW = 100  # numbers


def parse_numbers(text: str) -> Floats:
    words = text.replace(",", " ").split()
    try:
        return np.array(words, np.float64)
    except ValueError:
        bad = next(word for word in words if not is_number(word))
        raise InputError(f"expected a number, found {excerpt(bad)}") from None


def child_slowest(values: Floats, width: int) -> Floats:
    """The rows of a table that lists the child slowest. One of the wrong size is left for `define` to refuse."""
    return values if len(values) % width else values.reshape(width, -1).T


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def parse_rows(texts: Sequence[str], variable: str, width: int) -> Floats:
    """A matrix from the text of its rows. Large tables repeat rows, so each is parsed once."""
    distinct = dict.fromkeys(texts) if len(texts) * width > _FEW else texts
    words = [text.replace(",", " ").split() for text in distinct]
    with suppress(ValueError):
        if {*map(len, words)} <= {width}:
            rows = np.fromiter(map(float, chain.from_iterable(words)), np.float64).reshape(-1, width)
            return rows if distinct is texts else rows[[*map(dict(zip(distinct, count())).__getitem__, texts)]]
    for text, row in zip(distinct, words):
        try:
            if len(parse_numbers(text)) != width:
                raise InputError(f"{variable!r} has {width} states, but this row has {len(row)} numbers")
        except InputError as error:
            raise BadRow(str(error), texts.index(text)) from None
    raise AssertionError("a bad row was not found")
