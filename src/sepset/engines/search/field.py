"""A problem in the form that the searches work on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Packed


class MarkovField(NamedTuple):
    """Log tables, none shared and none with a zero, and each variable's places in them.

    Variable v's links are `start[v]` up to `start[v + 1]`: a factor, and v's stride in its table.
    """

    packed: Packed
    first_state: Ints
    start: Ints
    factors: Ints
    strides: Ints


def spreads(logs: Packed) -> tuple[Floats, Floats]:
    """Each table's least entry that is not zero, and how far its greatest is above that."""
    least = np.minimum.reduceat(np.where(logs.values > -np.inf, logs.values, np.inf), logs.at)
    return least, np.maximum.reduceat(logs.values, logs.at) - least


def field_of(logs: Packed, penalty: float) -> MarkovField:
    """A zero becomes the table's least entry less the penalty, so that a search can see its way out of one."""
    graph = logs.graph
    values = np.maximum(logs.values, np.repeat(spreads(logs)[0] - penalty, graph.table_sizes()))
    arities = np.diff(graph.start)
    strides = np.ones(len(graph.variables), np.int64)
    later = np.repeat(graph.start[1:], arities)
    places = np.arange(len(strides))
    for step in range(1, int(arities.max(initial=0))):
        inside = places + step < later
        strides[inside] *= graph.cards[graph.variables[places[inside] + step]]
    links = np.argsort(graph.variables, kind="stable")
    start = starts(np.bincount(graph.variables, minlength=len(graph.cards)))
    factors = np.repeat(np.arange(len(arities)), arities)
    return MarkovField(logs._replace(values=values), starts(graph.cards), start, factors[links], strides[links])
