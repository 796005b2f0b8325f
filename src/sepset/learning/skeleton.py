"""A network whose numbers are still to be learned, and tables from counts."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sepset.errors import TooExpensive
from sepset.model.arrays import Floats, starts
from sepset.model.bayesnet import BayesNet, network_of
from sepset.model.labels import Labels
from sepset.model.nodes.base import Bound, Regression

MOST_ENTRIES = 20_000_000  # in all tables


def skeleton_of(names: Labels, states: Sequence[Labels], parents: Sequence[Sequence[int]]) -> BayesNet:
    """The network of this structure, with uniform tables, and zeros for the numbers of Gaussian nodes."""
    cards = [len(own.labels) for own in states]
    scopes = [
        [*(above if cards[v] else sorted(above, key=lambda u: not cards[u])), v] for v, above in enumerate(parents)
    ]
    sizes = [math.prod([cards[u] or 1 for u in scope]) for scope in scopes]
    if sum(sizes) > MOST_ENTRIES:
        v = max(range(len(sizes)), key=sizes.__getitem__)
        raise TooExpensive(
            f"with its {len(parents[v])} parents, {names.labels[v]!r} needs a table of {min(sizes[v], 1e300):.3g}"
            f" entries, and all tables together may have {MOST_ENTRIES:,}; give it fewer parents"
        )
    tables: list[Bound] = [
        np.full(size, 1 / card) if card else Regression(np.zeros((size, 1 + [cards[u] for u in scope].count(0))))
        for size, card, scope in zip(sizes, cards, scopes)
    ]
    return network_of(names, states, scopes, tables, {})


def normalised(skeleton: BayesNet, counts: Floats, otherwise: Floats | None = None) -> Floats:
    """Each row over its total. One with no counts is as in `otherwise`, or else uniform."""
    packed = skeleton.data.packed
    widths = packed.row_widths()
    totals = np.repeat(np.add.reduceat(counts, starts(widths)[:-1]), widths)
    kept = packed.values if otherwise is None else otherwise
    tables: Floats = np.divide(counts, totals, out=kept.copy(), where=totals > 0)
    return tables
