"""Structure learning where cells are missing."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sepset.engines.completions import Completions
from sepset.engines.counting import family_counts, row_scores
from sepset.engines.sampling.conditionals import Buckets, buckets_of, draw
from sepset.learning.skeleton import normalised, skeleton_of
from sepset.model.arrays import Flags, Ints
from sepset.runtime.jit import kernel
from sepset.runtime.progress import part_of
from sepset.runtime.threads import each
from sepset.tables.training import Data

_ROUNDS, _SWEEPS, _COMPLETED_ROWS = 6, 4, 20_000


def with_gaps_filled(
    data: Data, improve: Callable[[Data, Flags, bool], Flags], arcs: Flags, rng: np.random.Generator, threads: int
) -> Flags:
    """Structural EM (Friedman, 1997). The expected counts are from all completions of a row, or from sampled ones.

    `improve(complete rows, arcs, is it the last round)` gives better arcs.
    """
    unseen = data.codes < 0
    if not unseen.any():
        return improve(data, arcs, True)
    if data.gaussians:
        from sepset.learning.mixed_gaps import with_numbers_filled

        return with_numbers_filled(data, improve, arcs, rng)
    copies = int(np.clip(_COMPLETED_ROWS // unseen.any(axis=0).sum(), 1, 10))
    # The noise of samples helps the search off its peaks, so they give way only where a list is sure to be shorter.
    short = np.log(2 * data.cards).sum() < math.log(min(copies * int(unseen.any(axis=0).sum()), _COMPLETED_ROWS))
    exact = short | ~unseen.any(axis=0)
    given = data._replace(weights=data.weights * exact).distinct()
    listed = Completions(given.codes, given.cards)
    order = np.repeat(np.flatnonzero(~exact), copies)
    missing, rows = np.ascontiguousarray(unseen.T[order]), np.ascontiguousarray(data.codes.T[order])
    parts = [part for part in np.array_split(np.arange(len(order)), 16) if len(part)]
    # At first only the cells that were seen count.
    codes = np.ascontiguousarray(np.hstack((given.codes, rows.T)))
    weights = np.append(given.weights, sampled := data.weights[order] / copies)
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
            codes = np.ascontiguousarray(np.hstack((listed.codes, rows.T)))
            shares = listed.shares(row_scores(packed._replace(values=tables), listed.codes))[0]
            weights = np.append(shares * given.weights.repeat(listed.counts), sampled)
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
