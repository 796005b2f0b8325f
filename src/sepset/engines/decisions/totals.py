"""The distribution of the total utility."""

from __future__ import annotations

import numpy as np

from sepset.engines.decisions.expectations import Sums
from sepset.engines.decisions.induction import spread
from sepset.engines.decisions.network import Network
from sepset.engines.decisions.running import check_totals, distinct, running_totals
from sepset.model.arrays import Floats

_FEW, _MOST_AXES = 4096, 30  # joint levels of the utilities, which need no running total


def total_utilities(root: Network, sums: Sums) -> tuple[Floats, Floats]:
    """Each total that is possible, least first, and its probability. No decision may be open."""
    net, limits, entries = root.copy(), sums.options.limits, 0

    def variable_for(scope: tuple[int, ...], values: Floats, sizes: Floats) -> tuple[int, Floats]:
        nonlocal entries
        levels, which = distinct(values, sizes)
        check_totals(32 * (entries := entries + len(values) * len(levels)), limits)
        table = np.zeros((len(values), len(levels)))
        table[np.arange(len(values)), which] = 1
        return net.add_chance(scope, table), levels

    scope = sorted({v for utility in net.utilities for v in net.parents[utility]})
    if _needs_no_total(net, scope):
        parts = [spread(net, table, net.parents[v], scope) for v, table in net.utilities.items()]
    elif found := running_totals(net, limits):
        totals, weights = found
        return totals[weights > 0], weights[weights > 0] / weights.sum()
    else:
        left = [variable_for(net.parents[v], table, np.abs(table)) for v, table in reversed(root.utilities.items())]
        while len(left) > 1 and (len(left) > _MOST_AXES or net.size(v for v, _ in left) > _FEW):
            (a, first), (b, second) = left.pop(), left.pop()
            sizes = np.add.outer(np.abs(first), np.abs(second)).ravel()
            left.append(variable_for((a, b), np.add.outer(first, second).ravel(), sizes))
        scope = [v for v, _ in left]
        parts = [spread(net, levels, [v], scope) for v, levels in left]
    zeros, weights = np.zeros([net.cards[v] for v in scope]), sums.overall(net, scope, utilities=False).weights
    totals, sizes = (sum(own, zeros).ravel()[weights > 0] for own in (parts, map(np.abs, parts)))
    levels, which = distinct(totals, sizes)
    return levels, np.bincount(which, weights[weights > 0]) / weights.sum()


def _needs_no_total(net: Network, scope: list[int]) -> bool:
    """Utilities over the same few variables can be added up for each joint state of those."""
    return net.size(scope) <= max(_FEW, 4 * sum(map(len, net.utilities.values())))
