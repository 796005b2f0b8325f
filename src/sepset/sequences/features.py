"""Tokens' feature dicts as sparse arrays, and the scores that a CRF's weights give them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, starts
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.sequences.tagger import factorised, where


class Tokens(NamedTuple):
    """Token t has the features `features[start[t]:start[t + 1]]`, with their values. -1 is a feature not known."""

    start: Ints
    features: Ints
    values: Floats


class Support(NamedTuple):
    """Feature f has the weights from `start[f]` up to `start[f + 1]`. Each adds to one cell of a token's scores."""

    start: Ints
    cells: NDArray[np.uint32]


def _flattened(token: Any, prefix: str = "") -> Iterator[tuple[Any, Any]]:
    """A list of strings is features of value 1, and a nested dict's keys follow their parent's and a colon."""
    if isinstance(token, str) or not isinstance(token, Iterable):
        raise TypeError(f"{token!r:.60} is neither a dict of features nor a list of them")
    if prefix.count(":") > 100:
        raise TypeError("its features are nested over 100 deep")
    for key, value in token.items() if isinstance(token, Mapping) else ((name, 1.0) for name in token):
        if isinstance(value, Mapping | list | set | tuple):
            yield from _flattened(value, f"{prefix}{key}:")
        else:
            yield f"{prefix}{key}", value


def _pairs(tokens: list[Any], offsets: Ints) -> tuple[Ints, Ints, list[tuple[Any, Any]]]:
    """Where each token begins; and its (key, value) pairs, as positions among the distinct ones."""
    try:
        start = starts(np.fromiter(map(len, tokens), np.int64, len(tokens)))
        codes, pairs = factorised(chain.from_iterable(map(dict.items, tokens)), start[-1])
        if not any(type(value) is tuple for _, value in pairs):
            return start, codes, pairs
    except TypeError:
        pass
    flat = []
    for position, token in enumerate(tokens):
        try:
            flat.append(list(_flattened(token)))
            hash(tuple(flat[-1]))
        except TypeError as error:
            raise InputError(f"the token at {where(offsets, position)}: {error}") from None
    start = starts(list(map(len, flat)))
    return start, *factorised(chain.from_iterable(flat), start[-1])


def encode_tokens(sequences: Sequence[Any], offsets: Ints, index: dict[str, int], grow: bool = False) -> Tokens:
    """As CRFsuite reads them: {"word": "a"} is the feature "word:a" with value 1, and {"length": 3} has value 3."""
    start, codes, pairs = _pairs(list(chain.from_iterable(sequences)), offsets)
    names, values = (
        [f"{key}:{value}" if isinstance(value, str) else str(key) for key, value in pairs],
        np.ones(len(pairs)),
    )
    for i in [i for i, (_, value) in enumerate(pairs) if not isinstance(value, str)]:
        key, value = pairs[i]
        if not isinstance(value, Real | np.bool_) or not abs(float(value)) < 1e100:
            token = int(np.searchsorted(start, (codes == i).argmax(), side="right")) - 1
            raise InputError(
                f"the feature {key!r} at {where(offsets, token)} is {value!r:.60}, not text or a finite number"
            )
        values[i] = value
    found = [index.setdefault(name, len(index)) for name in names] if grow else [index.get(name, -1) for name in names]
    return Tokens(start, np.array(found, np.int64).take(codes), values.take(codes))


def support_of(features: Ints, cells: Ints, n_features: int) -> Support:
    """From pairs in order of their features."""
    return Support(starts(np.bincount(features, minlength=n_features)), cells.astype(np.uint32))


@lean_kernel
def add_scores(tokens: Tokens, first: int, support: Support, weights: Floats, scores: Floats) -> None:
    """To `scores`, (tokens, cells), which begins at the token `first`."""
    for t in range(len(scores)):
        for i in range(tokens.start[first + t], tokens.start[first + t + 1]):
            f, value = tokens.features[unsigned(i)], tokens.values[unsigned(i)]
            if f >= 0 and value:
                for w in range(unsigned(support.start[unsigned(f)]), unsigned(support.start[unsigned(f + 1)])):
                    scores[t, support.cells[w]] += value * weights[w]


@lean_kernel
def add_counts(tokens: Tokens, first: int, support: Support, marginals: Floats, counts: Floats) -> None:
    """The transpose of `add_scores`: each weight's feature, expected under these marginals."""
    for t in range(len(marginals)):
        for i in range(tokens.start[first + t], tokens.start[first + t + 1]):
            f, value = tokens.features[unsigned(i)], tokens.values[unsigned(i)]
            if f >= 0 and value:
                for w in range(unsigned(support.start[unsigned(f)]), unsigned(support.start[unsigned(f + 1)])):
                    counts[w] += value * marginals[t, support.cells[w]]


def bio_rules(labels: Sequence[Any]) -> tuple[Floats, Floats]:
    """Log start and transition scores that let I-X follow only B-X or I-X."""
    names = [str(label) for label in labels]
    inside = [name[:2] in ("I-", "I_") or name == "I" for name in names]
    allowed = [[not i or (a[:1] in "BI" and a[1:] == b[1:]) for b, i in zip(names, inside)] for a in names]
    return np.where(inside, -math.inf, 0.0), np.where(allowed, 0.0, -math.inf)
