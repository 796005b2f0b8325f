"""The message from a factor to a variable: its table times the other variables' cavities, summed over them.

A variable's cavity for a factor is its belief without that factor. No rule subtracts or divides, so zeros
stay zeros and small entries keep their digits. Each writes its message to `out`, and may use `work`.
"""

from __future__ import annotations

from typing import Any

from sepset.engines.propagation.graph import (
    CHECK,
    FACTOR,
    OTHER,
    PAIR_COLUMNS,
    PAIR_ROWS,
    POSITION,
    POTTS,
    RULE,
    SOURCE,
    TABLE,
    Topology,
)
from sepset.model.arrays import Floats
from sepset.runtime.jit import helper, inlined, signed, unsigned
from sepset.runtime.semiring import WEIGHTS, Semiring, one, times, zero
from sepset.runtime.simd import add, multiply_add


@inlined
def message(
    topology: Topology,
    link: int,
    tables: Floats,
    cavities: Floats,
    out: Floats,
    work: Floats,
    semiring: Semiring,
    width: Any,
) -> None:
    """`width` is None; or if all variables have as many states, a tuple that long, so that the loops unroll."""
    k = len(out) if width is None else len(width)
    i = unsigned(link)
    rule = topology.links[i, RULE]
    at = signed(topology.links[i, TABLE])
    source = signed(topology.links[i, SOURCE])
    if rule <= PAIR_COLUMNS:
        other = signed(topology.links[i, OTHER]) if width is None else len(width)
        own_stride, other_stride = (other, 1) if rule == PAIR_ROWS else (1, k)
        for s in range(k):
            total = times(tables[unsigned(at + s * own_stride)], cavities[unsigned(source)], semiring)
            for t in range(1, other):
                entry = tables[unsigned(at + s * own_stride + t * other_stride)]
                total = multiply_add(total, entry, cavities[unsigned(source + t)], semiring)
            out[s] = total
    elif rule == POTTS:
        _potts(tables, at, k, cavities, source, out, semiring)
    elif rule == CHECK:
        _parity(topology, link, cavities, out, semiring)
    else:
        _dense(topology, link, k, tables, cavities, work, semiring)
        for s in range(k):
            out[s] = work[s]


@inlined
def _potts(tables: Floats, at: int, k: int, cavities: Floats, source: int, out: Floats, semiring: Semiring) -> None:
    """O(k): for each state, the cavity's total over the states before it and after it."""
    before = after = zero(semiring)
    for s in range(k):
        out[s], before = before, add(before, cavities[unsigned(source + s)], semiring)
    for i in range(k):
        s = k - 1 - i
        own = cavities[unsigned(source + s)]
        unequal = times(tables[unsigned(at + 1)], add(out[unsigned(s)], after, semiring), semiring)
        out[unsigned(s)] = multiply_add(unequal, tables[unsigned(at + s * k + s)], own, semiring)
        after = add(after, own, semiring)


@inlined
def _parity(topology: Topology, link: int, cavities: Floats, out: Floats, semiring: Semiring) -> None:
    """O(degree): the weights with which the other bits add up to an even and to an odd number."""
    f = topology.places[unsigned(link), FACTOR]
    own = signed(topology.places[unsigned(link), POSITION])
    even, odd = one(semiring), zero(semiring)
    for i in range(topology.graph.start[f], topology.graph.start[f + unsigned(1)] - 1):
        slot = topology.slots[unsigned(i + (i >= own))]
        off, on = cavities[slot], cavities[slot + unsigned(1)]
        even, odd = (
            multiply_add(times(even, off, semiring), odd, on, semiring),
            multiply_add(times(odd, off, semiring), even, on, semiring),
        )
    out[0], out[1] = even, odd


@helper
def _outer_product(topology: Topology, begin: int, end: int, cavities: Floats, out: Floats, semiring: Semiring) -> int:
    """Writes the outer product of the cavities at these positions of a factor, the last fastest. Returns its size."""
    size, out[0] = 1, one(semiring)
    for position in range(end - 1, begin - 1, -1):
        k = topology.graph.cards[topology.graph.variables[position]]
        slot = signed(topology.slots[position])
        for s in range(k - 1, -1, -1):
            weight = cavities[unsigned(slot + s)]
            for i in range(size):
                out[unsigned(s * size + i)] = times(out[i], weight, semiring)
        size *= k
    return size


@helper
def _dense(
    topology: Topology, link: int, k: int, tables: Floats, cavities: Floats, work: Floats, semiring: Semiring
) -> None:
    """Writes the message of a factor with a full table into `work[:k]`."""
    f, own = signed(topology.places[link, FACTOR]), signed(topology.places[link, POSITION])
    n_before = _outer_product(topology, topology.graph.start[f], own, cavities, work[k:], semiring)
    after, at = work[k + n_before :], signed(topology.links[link, TABLE])
    n_after = _outer_product(topology, own + 1, topology.graph.start[f + 1], cavities, after, semiring)
    for s in range(k):
        work[s] = zero(semiring)
    for i in range(n_before):
        before = work[unsigned(k + i)]
        for s in range(k if before != zero(semiring) else 0):
            total, row = zero(semiring), at + (i * k + s) * n_after
            for j in range(n_after):
                # A sum of logarithms is dear enough to test for a zero first.
                if semiring is WEIGHTS or tables[unsigned(row + j)] != zero(semiring):
                    total = multiply_add(total, tables[unsigned(row + j)], after[j], semiring)
            work[s] = multiply_add(work[s], before, total, semiring)
