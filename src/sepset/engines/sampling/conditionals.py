"""Drawing variables in the reverse of an elimination order, each from the tables that its bucket took."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import Packed
from sepset.runtime.jit import helper, inlined, unsigned
from sepset.runtime.random import uniform


class Buckets(NamedTuple):
    """Bucket i is for `variables[i]`, and takes the log tables `members[start[i]:start[i + 1]]`."""

    tables: Packed
    variables: Ints
    start: Ints
    members: Ints


def buckets_of(tables: Packed, variables: Ints, members: Ints, takers: Ints) -> Buckets:
    """`takers` gives the bucket of each of the members."""
    start = starts(np.bincount(takers, minlength=len(variables)))
    return Buckets(tables, variables, start, members[np.argsort(takers, kind="stable")])


def mini_buckets(bound: MiniBuckets, at: Ints, values: Floats) -> Buckets:
    """A bucket for each copy, with the tables of one run, over the variables that the copies stand for."""
    scopes, originals, logs = bound.executor.program.tree.scopes, bound.split.originals, bound.reduced.logs
    scopes = scopes._replace(cards=logs.graph.cards, variables=originals[scopes.variables])
    members = np.flatnonzero((bound.taker != bound.maker) & (bound.taker < len(originals)))
    return buckets_of(Packed(scopes, logs.kinds, at, values), originals, members, bound.taker[members])


@inlined
def add_slice(tables: Packed, member: int, v: int, states: NDArray[np.int32], scores: Floats) -> None:
    """Adds a table's entry for each state of v, with its other variables at their states."""
    graph, f = tables.graph, unsigned(member)
    at, stride, own = tables.at[f], 1, 0
    for position in range(graph.start[f + unsigned(1)] - 1, graph.start[f] - 1, -1):
        u = graph.variables[unsigned(position)]
        own, at = (stride, at) if u == v else (own, at + stride * states[unsigned(u)])
        stride *= graph.cards[unsigned(u)]
    for s in range(len(scores)):
        scores[s] += tables.values[unsigned(at + s * own)]


@helper
def draw(
    buckets: Buckets, first: int, end: int, states: NDArray[np.int32], key: int, work: Floats, at: Ints, sums: Floats
) -> float:
    """Draws the variables of these buckets, last first. Returns the log probability of that, or NaN at a dead end.

    A variable with several buckets in a row is drawn from the mean of their distributions. Each
    distribution is added to `sums`, from `at[variable]`, unless that is empty.
    """
    log_q, q, bucket = 0.0, 1.0, end - 1
    while bucket >= first:
        v = buckets.variables[bucket]
        k, count = buckets.tables.graph.cards[v], 0
        mixture, scores = work[:k], work[k : 2 * k]
        for s in range(k):
            mixture[s] = 0
        while bucket >= first and buckets.variables[bucket] == v:
            for s in range(k):
                scores[s] = 0
            for i in range(buckets.start[bucket], buckets.start[bucket + 1]):
                add_slice(buckets.tables, buckets.members[unsigned(i)], v, states, scores)
            peak, total = -math.inf, 0.0
            for s in range(k):
                peak = max(peak, scores[s])
            if peak == -math.inf:
                return math.nan
            for s in range(k):
                scores[s] = math.exp(scores[s] - peak) if scores[s] < peak else 1.0
                total += scores[s]
            for s in range(k):
                mixture[s] += scores[s] / total
            bucket, count = bucket - 1, count + 1
        left, state = count * uniform(key + bucket), 0
        for s in range(k):
            if left > 0 and mixture[s] > 0:
                state = s
            left -= mixture[s]
        for s in range(k if len(sums) else 0):
            sums[unsigned(at[v] + s)] += mixture[s]
        states[v], q = state, q * mixture[state] / count
        if q < 1e-100:
            log_q, q = log_q + math.log(q), 1.0
    return log_q + math.log(q)
