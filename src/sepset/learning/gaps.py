"""Structure learning where cells are missing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sepset.engines.counting import family_counts
from sepset.engines.sampling.conditionals import Buckets, buckets_of, draw
from sepset.learning.parameters import normalised, skeleton_of
from sepset.model.arrays import Flags, Ints
from sepset.runtime.jit import kernel
from sepset.runtime.progress import part_of
from sepset.runtime.threads import each
from sepset.tables.training import Data

_ROUNDS, _SWEEPS, _COMPLETED_ROWS = 6, 4, 20_000


def with_gaps_filled(
    data: Data, improve: Callable[[Data, Flags, bool], Flags], arcs: Flags, rng: np.random.Generator, threads: int
) -> Flags:
    """Structural EM (Friedman, 1997), with the expected counts taken from sampled completions of each row.

    `improve(complete rows, arcs, is it the last round)` gives better arcs.
    """
    gaps = data.codes.min(axis=0) < 0
    if not gaps.any():
        return improve(data, arcs, True)
    copies = int(np.clip(_COMPLETED_ROWS // gaps.sum(), 1, 10))
    order = np.concatenate((np.flatnonzero(~gaps), np.repeat(np.flatnonzero(gaps), copies)))
    weights = (data.weights / np.where(gaps, copies, 1))[order]
    missing, rows = np.ascontiguousarray(data.codes.T[order] < 0), np.ascontiguousarray(data.codes.T[order])
    codes = data.codes.take(order, axis=1)
    parts = np.array_split(np.arange((~gaps).sum(), len(order)), 16)
    rows[missing] = 0
    for done in range(_ROUNDS + 1):
        skeleton = skeleton_of(data.names, data.states, [np.flatnonzero(column).tolist() for column in arcs.T])
        packed = skeleton.data.packed
        owners = np.repeat(np.arange(len(arcs)), np.diff(packed.graph.start))
        for _ in range(_SWEEPS if done else 1):
            tables = np.log(normalised(skeleton, family_counts(packed, codes, weights) + 0.3))
            buckets = buckets_of(packed._replace(values=tables), np.arange(len(arcs)), owners, packed.graph.variables)
            each(
                partial(_redraw, buckets, rows, missing, int(rng.integers(2**62)), int(data.cards.max())),
                parts,
                threads,
            )
            codes = np.ascontiguousarray(rows.T)
        with part_of(done, _ROUNDS + 1):
            arcs = improve(data._replace(codes=codes, weights=weights), arcs, done == _ROUNDS)
    return arcs


@kernel
def _redraw(buckets: Buckets, rows: NDArray[np.int32], missing: Flags, key: int, most_states: int, which: Ints) -> None:
    """A Gibbs sweep over the missing cells of these rows."""
    n, work = len(buckets.variables), np.empty(2 * most_states)
    for row in which:
        for v in range(n):
            if missing[row, v]:
                draw(buckets, v, v + 1, rows[row], key + row * (n + 1), work, which, work[:0])
