"""A CRF's weights as one vector: the chains that they give, and the gradient of log Z."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.chains.chains import Chains, padded, padded_width, parts_of
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints
from sepset.runtime.threads import each
from sepset.sequences.features import Support, Tokens, add_counts, add_scores

_CELLS_AT_ONCE, _SHARES = 60_000, 8


class Field(NamedTuple):
    """The weights lie in one vector: of features on a label, then on a pair of labels, then the k x k transitions."""

    k: int
    single: Support
    paired: Support
    start: Floats  # Log constraints: 0 or -inf.
    allowed: Floats

    def split(self, weights: Floats) -> list[Floats]:
        return np.split(weights, np.cumsum([len(self.single.cells), len(self.paired.cells)]))

    def parts(self, offsets: Ints) -> list[tuple[int, int]]:
        return parts_of(offsets, 1 + _CELLS_AT_ONCE // self.k ** (2 if len(self.paired.cells) else 1) * 2)

    def scores(self, tokens: Tokens, first: int, end: int, weights: list[Floats]) -> tuple[Floats, Floats]:
        """The scores of these tokens: padded emissions, and one table of transitions for all or one into each."""
        emissions = np.empty((end - first, padded_width(self.k)))
        transitions = weights[2].reshape(self.k, -1) + self.allowed
        emissions[:] = padded(np.zeros(self.k), self.k)
        add_scores(tokens, first, self.single, weights[0], emissions.ravel(), emissions.shape[1])
        if len(self.paired.cells):
            transitions = np.tile(transitions, (end - first, 1, 1))
            add_scores(tokens, first, self.paired, weights[1], transitions.ravel(), self.k**2)
        return emissions, transitions

    def chains(self, tokens: Tokens, offsets: Ints, weights: list[Floats]) -> Chains:
        return Chains(*self.scores(tokens, offsets[0], offsets[-1], weights), offsets - offsets[0], self.start)

    def expectations(self, tokens: Tokens, offsets: Ints, weights: Floats, threads: int) -> tuple[float, Floats]:
        """The total of log Z, and its gradient. The work is split the same way for any number of threads."""
        parts, split = self.parts(offsets), self.split(weights)
        n_shares = min(_SHARES, len(parts))
        log_z, counts = np.zeros(n_shares), np.zeros((n_shares, len(weights)))

        def work(share: int) -> None:
            single, paired, transitions = self.split(counts[share])
            for first, end in parts[share::n_shares]:
                own = offsets[first : end + 1]
                totals, marginals, pairs = self.chains(tokens, own, split).smooth(np.ones(end - first))
                log_z[share] += totals.sum()
                add_counts(tokens, own[0], self.single, marginals.ravel(), marginals.shape[1], single)
                if len(paired):
                    add_counts(tokens, own[0], self.paired, pairs.ravel(), self.k**2, paired)
                transitions += (pairs.sum(axis=0) if len(paired) else pairs).ravel()

        each(work, range(n_shares), threads)
        return float(log_z.sum()), counts.sum(axis=0)


def constraints_on(labels: Sequence[Any], bio: bool) -> tuple[Floats, Floats]:
    """Log start and transition scores: zeros, or with `bio` those that let I-X follow only B-X or I-X."""
    if not bio:
        return np.zeros(len(labels)), np.zeros((len(labels), len(labels)))
    names = [str(label) for label in labels]
    if len({name.upper() for name in names}) == len(names):  # Case counts only where it alone tells labels apart.
        names = [name.upper() for name in names]
    parts = [re.fullmatch(r"(?is)([BI])(?:[-_](.*))?", name) for name in names]
    if not any(parts):
        raise InputError(f"BIO constraints need labels such as B-X and I-X, and these have none: {list(labels)!r:.200}")
    inside = [bool(part and part[1] in "Ii") for part in parts]
    allowed = [[not i or bool(a and b and a[2] == b[2]) for b, i in zip(parts, inside)] for a in parts]
    return np.where(inside, -math.inf, 0.0), np.where(allowed, 0.0, -math.inf)
