"""Sharing a large dense operation among threads.

The leader posts an operation on a board, and any thread claims parts of it. The leader waits only
for parts that are claimed, so a helper that starts late or never costs nothing. Parts do not depend
on the number of threads, so neither does any result.
"""

from __future__ import annotations

from typing import Any

from sepset.engines.exact.dense import ROW_BLOCKS, TERM_BLOCKS, Code, run_block
from sepset.model.arrays import Floats, Ints
from sepset.runtime.atomics import atomic_add, atomic_read, atomic_swap
from sepset.runtime.jit import helper, lean_kernel
from sepset.runtime.simd import add

# The board. Entries that different threads write are a cache line apart.
STOP, ROUND, POSITION, _TICKET, _DONE, _NEST, _OUT, _X, _Y, _STRIDE = 0, 1, 8, 16, 24, 32, 33, 34, 35, 36
BOARD_SIZE = 40

SHARED_TERMS = 100_000  # A smaller operation takes about as long as handing it over.
_MOST_PARTS = 64
# A result too small to divide is summed in several copies, at the end of the workspace.
_COPIES, _LARGEST_COPY = 8, 8192
SCRATCH = _COPIES * _LARGEST_COPY + 8


@helper
def _claim_parts(values: Floats, code: Code, board: Ints, semiring: Any) -> None:
    """The ticket counts the unclaimed parts in its low half, above a bias, and holds their total in its high."""
    while atomic_read(board, _TICKET) & 0xFFFFFFFF > 1 << 30:
        ticket = atomic_add(board, _TICKET, -1)
        parts = ticket >> 32
        part = parts - ((ticket & 0xFFFFFFFF) - (1 << 30))
        if part >= parts:
            return
        nest, stride = board[_NEST], board[_STRIDE]
        first_row, end_row, first_term, end_term = (0, code[nest + ROW_BLOCKS] + 0, 0, code[nest + TERM_BLOCKS] + 0)
        if stride:
            first_term, end_term = end_term * part // parts, end_term * (part + 1) // parts
        else:
            first_row, end_row = end_row * part // parts, end_row * (part + 1) // parts
        out = board[_OUT] + part * stride
        for row in range(first_row, end_row):
            for term in range(first_term, end_term):
                if not atomic_read(board, STOP):
                    run_block(values, code, nest, out, board[_X], board[_Y], row, term, term > first_term, semiring)
        atomic_add(board, _DONE, 1)


@helper
def share(
    values: Floats, code: Code, board: Ints, nest: int, out: int, size: int, x: int, y: int, semiring: Any
) -> None:
    """Runs a nest, with whatever help there is."""
    copied = code[nest + ROW_BLOCKS] < _COPIES <= code[nest + TERM_BLOCKS] and size <= _LARGEST_COPY
    parts = _COPIES if copied else min(code[nest + ROW_BLOCKS] + 0, _MOST_PARTS)
    scratch = len(values) - SCRATCH
    board[_NEST], board[_X], board[_Y], board[_DONE] = nest, x, y, 0
    board[_OUT], board[_STRIDE] = (scratch, _LARGEST_COPY) if copied else (out, 0)
    atomic_swap(board, _TICKET, parts << 32 | (1 << 30) + parts)
    _claim_parts(values, code, board, semiring)
    while atomic_read(board, _DONE) < parts:
        pass
    for i in range(size if copied else 0):
        total = values[scratch + i]
        for copy in range(1, _COPIES):
            total = add(total, values[scratch + copy * _LARGEST_COPY + i], semiring)
        values[out + i] = total


@lean_kernel
def assist(values: Floats, code: Code, board: Ints, semiring: Any, round_: int) -> None:
    """Helps until the round ends. It spins, since waking a thread takes longer than most operations."""
    while atomic_read(board, ROUND) == round_ and not atomic_read(board, STOP):
        _claim_parts(values, code, board, semiring)
