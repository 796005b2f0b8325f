"""A CRF's log Z over its training sequences, and the gradient of that."""

from __future__ import annotations

import numpy as np

from sepset.engines.chains.chains import Chains, padded_width
from sepset.model.arrays import Flags, Floats, Ints, aligned_empty
from sepset.runtime.jit import lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import WEIGHTS
from sepset.runtime.simd import load, multiply_add, splat, store
from sepset.runtime.threads import each
from sepset.sequences.features import Tokens, add_counts
from sepset.sequences.field import Field

_SHARES = 4


class Corpus:
    """Tokens with their features in two lists. Those with a weight for every label are rows of one small table,
    which vectors add up with no test for each feature.
    """

    def __init__(self, field: Field, tokens: Tokens, offsets: Ints) -> None:
        self._field, self._offsets, self._parts, self._tokens = field, offsets, field.parts(offsets), tokens
        first, k = field.single.start, field.k
        is_full, used = np.diff(first) == k, tokens.values != 0
        self._places = first[:-1][is_full, None] + np.arange(k)  # of the table's entries, among the weights
        in_table = is_full[tokens.features]
        self._rare, full = _among(tokens, used & ~in_table), _among(tokens, used & in_table)
        self._common = full._replace(features=((np.cumsum(is_full) - 1) * padded_width(k))[full.features])

    def expectations(self, weights: Floats, threads: int) -> tuple[float, Floats]:
        """The total of log Z, and its gradient. The work is split the same way for any number of threads."""
        field, k, width = self._field, self._field.k, padded_width(self._field.k)
        split, n_shares = field.split(weights), min(_SHARES, len(self._parts))
        log_z, counts = np.zeros(n_shares), np.zeros((n_shares, len(weights)))
        table = self._new_table()
        table.reshape(-1, width)[:, :k] = split[0][self._places]

        def work(share: int) -> None:
            (single, paired, steps), table_counts = field.split(counts[share]), self._new_table()
            for first, end in self._parts[share::n_shares]:
                own = self._offsets[first : end + 1]
                emissions = field.emissions(self._rare, own[0], own[-1], split)
                _add_rows(self._common, own[0], table, emissions.ravel(), width)
                transitions = field.transitions(self._tokens, own[0], own[-1], split)
                chains = Chains(emissions, transitions, own - own[0], field.start, field.end)
                totals, marginals, pairs = chains.smooth(np.ones(end - first))
                log_z[share] += totals.sum()
                add_counts(self._rare, own[0], field.single, marginals.ravel(), width, single)
                _add_to_rows(self._common, own[0], table_counts, marginals.ravel(), width)
                if len(paired):
                    add_counts(self._tokens, own[0], field.paired, pairs.ravel(), k**2, paired)
                steps += (pairs.sum(axis=0) if len(paired) else pairs).ravel()
            single[self._places] = table_counts.reshape(-1, width)[:, :k]

        each(work, range(n_shares), threads)
        return float(log_z.sum()), counts.sum(axis=0)

    def _new_table(self) -> Floats:
        table = aligned_empty(len(self._places) * padded_width(self._field.k))
        table.fill(0)
        return table


def _among(tokens: Tokens, kept: Flags) -> Tokens:
    places = np.flatnonzero(kept)
    return Tokens(np.searchsorted(places, tokens.start), tokens.features[places], tokens.values[places])


@lean_kernel
def _add_rows(tokens: Tokens, first: int, table: Floats, scores: Floats, width: int) -> None:
    """Adds to each token's scores the rows of the table that begin at its `features`."""
    for t in range(len(scores) // width):
        for j in range(0, width, LANES):
            total = load(scores, t * width + j)
            for i in range(unsigned(tokens.start[first + t]), unsigned(tokens.start[first + t + 1])):
                total = multiply_add(total, splat(tokens.values[i]), load(table, tokens.features[i] + j), WEIGHTS)
            store(scores, t * width + j, LANES, total)


@lean_kernel
def _add_to_rows(tokens: Tokens, first: int, table: Floats, marginals: Floats, width: int) -> None:
    """The transpose of `_add_rows`."""
    for t in range(len(marginals) // width):
        for i in range(unsigned(tokens.start[first + t]), unsigned(tokens.start[first + t + 1])):
            row, value, j = tokens.features[i], splat(tokens.values[i]), 0
            while j < width:
                more = multiply_add(load(table, row + j), value, load(marginals, t * width + j), WEIGHTS)
                store(table, row + j, LANES, more)
                j += LANES
