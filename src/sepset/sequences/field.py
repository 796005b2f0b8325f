"""A CRF's weights as one vector, and the chains that they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.engines.chains.chains import Chains, padded, padded_width, parts_of
from sepset.model.arrays import Floats, Ints, aligned_empty
from sepset.sequences.allowed import Allowed
from sepset.sequences.features import Support, Tokens, add_scores

_CELLS_AT_ONCE = 120_000


class Field(NamedTuple):
    """The weights lie in one vector: of features on a label, then on a pair of labels, then the k x k transitions."""

    k: int
    single: Support
    paired: Support
    start: Floats  # Log constraints: 0 or -inf.
    allowed: Floats
    end: Floats | None = None

    @classmethod
    def within(cls, rules: Allowed, single: Support, paired: Support) -> Field:
        return cls(len(rules.start), single, paired, *(np.where(flags, 0.0, -np.inf) for flags in rules))

    def rules(self) -> Allowed:
        return Allowed(
            self.start == 0, self.allowed == 0, np.ones(self.k, np.bool_) if self.end is None else self.end == 0
        )

    def split(self, weights: Floats) -> list[Floats]:
        single, both = len(self.single.cells), len(self.single.cells) + len(self.paired.cells)
        return [weights[:single], weights[single:both], weights[both:]]

    def parts(self, offsets: Ints) -> list[tuple[int, int]]:
        return parts_of(offsets, 1 + _CELLS_AT_ONCE // self.k ** (2 if len(self.paired.cells) else 1))

    def emissions(self, tokens: Tokens, first: int, end: int, weights: list[Floats]) -> Floats:
        """The scores of these tokens, filled out to whole vectors."""
        scores = aligned_empty((end - first) * padded_width(self.k)).reshape(-1, padded_width(self.k))
        scores[:] = padded(np.zeros(self.k), self.k)
        add_scores(tokens, first, self.single, weights[0], scores.ravel(), scores.shape[1])
        return scores

    def transitions(self, tokens: Tokens, first: int, end: int, weights: list[Floats]) -> Floats:
        """One table of scores for all these tokens, or one into each."""
        scores: Floats = weights[2].reshape(self.k, -1) + self.allowed
        if len(self.paired.cells):
            scores = np.tile(scores, (end - first, 1, 1))
            add_scores(tokens, first, self.paired, weights[1], scores.ravel(), self.k**2)
        return scores

    def chains(self, tokens: Tokens, offsets: Ints, weights: list[Floats]) -> Chains:
        given = tokens, offsets[0], offsets[-1], weights
        return Chains(self.emissions(*given), self.transitions(*given), offsets - offsets[0], self.start, self.end)
