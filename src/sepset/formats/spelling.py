"""For writers: a model's names and numbers as text, and refusing what a format cannot hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.packed import LOG
from sepset.typing import Label

# Patterns of the names that a format holds.
QUOTABLE = r'[^"\n\r\x00\ud800-\udfff]*'
IDENTIFIER = r"[^\W\d]\w*"


class Spelt(NamedTuple):
    names: list[str]
    states: list[list[str]]


def numbers(values: Floats, separator: str = " ") -> str:
    """The numbers as text, each with the fewest digits that read back exactly."""
    return separator.join(map(repr, values.ravel().tolist()))


def as_network(model: Model, format: str) -> BayesNet:
    if not isinstance(model, BayesNet) or not model.variables:
        what = "a model with no variables" if isinstance(model, BayesNet) else f"a {type(model).__name__}"
        raise InputError(f"{format} holds Bayesian networks, and cannot hold {what}; json, uai and fg can")
    return model


def spell(model: Model, format: str, name_pattern: str, state_pattern: str) -> Spelt:
    """Integers and booleans become text, which they still match."""

    def text(labels: tuple[Label, ...], pattern: str, kind: str, owner: str) -> list[str]:
        words = list(map(str, labels))
        for word in words:
            if not re.fullmatch(pattern, word) or (kind == "variable" and not word):
                raise InputError(f"{format} cannot hold the {kind} {word!r}{owner}; json holds any name")
        if len(set(words)) < len(words):
            raise InputError(f"{format} cannot tell apart the {kind}s {list(labels)}{owner}; json can")
        return words

    states = [text(labels, state_pattern, "state", f" of {name!r}") for name, labels in model.states.items()]
    return Spelt(text(model.variables, name_pattern, "variable", ""), states)


def weights(model: Model, format: str, *, cover: bool = False) -> Iterator[tuple[list[int], Floats]]:
    """Each factor's scope and table, for a format that has no logarithms.

    With `cover`, a variable that is in no factor gets one of ones.
    """
    packed = model.data.tabulated()
    for factor, kind in enumerate(packed.kinds):
        table = packed.table(factor)
        if kind == LOG:
            if (np.abs(table[table > -np.inf]) > 708).any():
                raise InputError(f"{format} cannot hold factor {factor}, whose weights need logarithms; json can")
            table = np.exp(table)
        yield packed.graph.scope(factor), table
    cards = packed.graph.cards
    if cover:
        for v in np.setdiff1d(np.arange(len(cards)), packed.graph.variables).tolist():
            yield [v], np.ones(cards[v])
