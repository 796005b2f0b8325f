"""The distribution of the total utility along a narrow diagram, by carrying it from the first node to the last.

The total is an axis that each utility shifts. As a variable, it would need a table from each total to each other.
"""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from sepset.engines.decisions.induction import TIE, spread
from sepset.engines.decisions.network import Network
from sepset.engines.exact.limits import Limits, too_large
from sepset.model.arrays import Floats, Ints, log_of
from sepset.runtime.progress import reporting

_NARROW = 4096  # joint states of the variables that are carried at once
_BYTES_AN_ENTRY = 128  # with the copies and the indices that a shift makes


def running_totals(net: Network, limits: Limits) -> tuple[Floats, Floats] | None:
    """Each total and a weight in proportion to its probability; or None if the diagram is too wide for this."""
    steps = []
    for step in _course(net):
        if net.size(step[1]) > _NARROW:
            return None
        steps.append(step)
    logs, totals, sizes = np.zeros(1), np.zeros(1), np.zeros(1)
    for v, axes, kept in reporting("adding up utilities", steps, len(steps)):
        shape = [net.cards[u] for u in axes]
        check_totals(_BYTES_AN_ENTRY * net.size(axes) * len(totals), limits)
        if v in net.utilities:
            gains = np.broadcast_to(spread(net, net.utilities[v], net.parents[v], axes), shape).ravel()
            rows, columns = np.nonzero((before := logs.reshape(len(gains), -1)) > -np.inf)
            summed = sizes[columns] + np.abs(gains[rows])
            totals, which = distinct(totals[columns] + gains[rows], summed)
            check_totals(32 * len(gains) * len(totals), limits)
            logs, sizes = np.full((len(gains), len(totals)), -np.inf), np.zeros(len(totals))
            np.logaddexp.at(logs, (rows, which), before[rows, columns])
            np.maximum.at(sizes, which, summed)
        else:
            own = log_of(net.table(v)).reshape(-1, net.cards[v]) + log_of(net.likelihoods.get(v, np.ones(1)))
            earlier = logs.reshape(*(1 if u == v else net.cards[u] for u in axes), -1)
            logs = earlier + spread(net, own, [*net.parents[v], v], axes)[..., None]
        logs = logs.reshape(*shape, -1)
        for axis in reversed([i for i, u in enumerate(axes) if u not in kept]):
            logs = np.logaddexp.reduce(logs, axis)
        logs -= logs.max()
    return totals, np.exp(logs)


def check_totals(needed: int, limits: Limits) -> None:
    if needed > limits.memory:
        raise too_large("a risk profile with so many totals", needed, limits, "with rounder utilities")


def distinct(values: Floats, sizes: Floats) -> tuple[Floats, Ints]:
    """The different values, and which each one is. Those that differ by the rounding of their terms are one."""
    order = values.argsort()
    ordered, slack = values[order], TIE * sizes[order]
    new = np.append(True, np.diff(ordered) > np.maximum(slack[1:], slack[:-1]))
    which = np.empty(len(values), np.int64)
    which[order] = np.cumsum(new) - 1
    return ordered[new], which


def _course(net: Network) -> Iterator[tuple[int, list[int], list[int]]]:
    """Each node that matters, the variables that are carried with it, and those that are carried on."""
    order, kept = _order(net), list[int]()
    last = {u: i for i, v in enumerate(order) for u in (*net.parents[v], v)}
    for i, v in enumerate(order):
        axes = [*kept, v] if net.cards[v] > 1 and v not in net.utilities else kept
        yield v, axes, (kept := [u for u in axes if last[u] > i])


def _order(net: Network) -> list[int]:
    """Parents first, but each as late as a utility or a finding allows."""
    ends, placed = {*net.utilities, *net.observed, *net.likelihoods}, dict[int, None]()
    pending = [v for v in TopologicalSorter(net.parents).static_order() if v in ends][::-1]
    while pending:
        if waiting := [u for u in net.parents[pending[-1]] if u not in placed]:
            pending += waiting
        else:
            placed[pending.pop()] = None
    return list(placed)
