"""A pass from the last row to the first, in bounded memory: the forward pass is run again from checkpoints."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Protocol

from sepset.engines.exact.limits import Limits, too_large
from sepset.model.arrays import Floats

_CACHED_BYTES = 1 << 22  # of the rows that a forward pass takes at once
_DEEPEST = 8


class Passes(Protocol):
    """A message comes into a span of rows from the past, and another from the future."""

    row_bytes: int  # that a span keeps for each row
    message_bytes: int

    def forward(self, span: range, message: Floats) -> Floats: ...

    def backward(self, span: range, message: Floats, later: Floats) -> Floats: ...


def _parts(span: range, length: int) -> Iterator[range]:
    return (span[first : first + length] for first in range(0, len(span), length))


def forwards(passes: Passes, span: range, message: Floats, limits: Limits) -> Floats:
    for part in _parts(span, max(1, min(_CACHED_BYTES, limits.memory // 2) // passes.row_bytes)):
        message = passes.forward(part, message)
    return message


def backwards(passes: Passes, span: range, message: Floats, later: Floats, limits: Limits) -> None:
    """Each level of checkpoints costs one more forward pass. With d levels, memory is as the length's root d + 1."""

    def width_for(levels: int) -> int:
        return math.ceil(math.pow(len(span), 1 / (levels + 1)))

    def needed(levels: int) -> float:
        return (width_for(levels) + 1) * (passes.row_bytes + levels * passes.message_bytes)

    levels = next((levels for levels in range(_DEEPEST) if needed(levels) <= limits.memory), None)
    if levels is None:
        raise too_large("smoothing", min(map(needed, range(_DEEPEST))), limits, "for the filtered probabilities")
    width = width_for(levels)
    spare = limits._replace(memory=2 * width * passes.row_bytes)

    def visit(rows: range, message: Floats, later: Floats, level: int) -> Floats:
        if not level:
            return passes.backward(rows, message, later)
        parts, checkpoints = list(_parts(rows, width**level)), [message]
        for part in parts[:-1]:
            checkpoints.append(forwards(passes, part, checkpoints[-1], spare))
        for part in reversed(parts):
            later = visit(part, checkpoints.pop(), later, level - 1)
        return later

    visit(span, message, later, levels)
