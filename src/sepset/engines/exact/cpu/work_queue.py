"""Sharing a large dense operation among threads.

The leader posts an operation on a work queue, and any thread claims parts of it. The leader waits only
for parts that are claimed, so a helper that starts late or never costs nothing. Parts do not depend
on the number of threads, so neither does any result.
"""

from __future__ import annotations

from sepset.engines.exact.cpu.axes import Addresses
from sepset.engines.exact.cpu.dense import ROW_BLOCKS, TERM_BLOCKS, Block, Code, run_block
from sepset.model.arrays import Floats, Ints
from sepset.runtime.atomics import atomic_add, atomic_read, atomic_swap
from sepset.runtime.jit import helper, lean_kernel
from sepset.runtime.semiring import Semiring
from sepset.runtime.simd import add

# The entries of a queue. Those that different threads write are a cache line apart.
STOP, ROUND, POSITION, _TICKET, _DONE, _NEST, _OUT, _X, _Y, _STRIDE = 0, 1, 8, 16, 24, 32, 33, 34, 35, 36
QUEUE_SIZE = 40

SHARED_TERMS = 100_000  # A smaller operation takes about as long as handing it over.
_MOST_PARTS = 64
# A result too small to divide is summed in several copies, at the end of the workspace.
_COPIES, _LARGEST_COPY = 8, 8192
SCRATCH = _COPIES * _LARGEST_COPY + 8


@helper
def _claim_parts(values: Floats, code: Code, queue: Ints, semiring: Semiring) -> None:
    """The ticket counts the unclaimed parts in its low half, above a bias, and holds their total in its high."""
    while atomic_read(queue, _TICKET) & 0xFFFFFFFF > 1 << 30:
        ticket = atomic_add(queue, _TICKET, -1)
        parts = ticket >> 32
        part = parts - ((ticket & 0xFFFFFFFF) - (1 << 30))
        if part >= parts:
            return
        nest, stride = queue[_NEST], queue[_STRIDE]
        first_row, end_row, first_term, end_term = (0, code[nest + ROW_BLOCKS] + 0, 0, code[nest + TERM_BLOCKS] + 0)
        if stride:
            first_term, end_term = end_term * part // parts, end_term * (part + 1) // parts
        else:
            first_row, end_row = end_row * part // parts, end_row * (part + 1) // parts
        at = Addresses(queue[_OUT] + part * stride, queue[_X], queue[_Y], 0)
        for row in range(first_row, end_row):
            for term in range(first_term, end_term):
                if not atomic_read(queue, STOP):
                    run_block(values, code, nest, at, Block(row, term, term > first_term), semiring)
        atomic_add(queue, _DONE, 1)


@helper
def share(values: Floats, code: Code, queue: Ints, nest: int, addresses: Addresses, semiring: Semiring) -> None:
    """Runs a nest, with whatever help there is."""
    out, x, y, size = addresses
    copied = code[nest + ROW_BLOCKS] < _COPIES <= code[nest + TERM_BLOCKS] and size <= _LARGEST_COPY
    parts = _COPIES if copied else min(code[nest + ROW_BLOCKS] + 0, _MOST_PARTS)
    scratch = len(values) - SCRATCH
    queue[_NEST], queue[_X], queue[_Y], queue[_DONE] = nest, x, y, 0
    queue[_OUT], queue[_STRIDE] = (scratch, _LARGEST_COPY) if copied else (out, 0)
    atomic_swap(queue, _TICKET, parts << 32 | (1 << 30) + parts)
    _claim_parts(values, code, queue, semiring)
    while atomic_read(queue, _DONE) < parts:
        pass
    for i in range(size if copied else 0):
        total = values[scratch + i]
        for copy in range(1, _COPIES):
            total = add(total, values[scratch + copy * _LARGEST_COPY + i], semiring)
        values[out + i] = total


@lean_kernel
def assist(values: Floats, code: Code, queue: Ints, semiring: Semiring, round_: int) -> None:
    """Helps until the round ends. It spins, since waking a thread takes longer than most operations."""
    while atomic_read(queue, ROUND) == round_ and not atomic_read(queue, STOP):
        _claim_parts(values, code, queue, semiring)
