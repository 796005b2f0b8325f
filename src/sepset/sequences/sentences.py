"""Tagging one short sequence at a time, where setting up arrays would take far longer than Viterbi itself."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engines.chains.chains import log_trellis
from sepset.engines.chains.kernels import Trellis, propagate, trace
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import kernel
from sepset.runtime.semiring import MAXIMA
from sepset.sequences.features import LARGEST, Support, Tokens, add_scores, feature_name
from sepset.sequences.field import Field

_pack = struct.Struct("dd").pack  # a feature's number, and its value
_UNKNOWN = _pack(-1, 0)
_NONE: dict[Any, bytes] = {}
_MOST_REMEMBERED = 500_000


class SentenceTagger:
    """For a CRF with no features on pairs of labels."""

    def __init__(self, index: dict[str, int], field: Field, weights: Floats, labels: list[Any]) -> None:
        self._index, self._labels, self._known = index, labels, dict[str, dict[Any, bytes]]()
        self._room = _MOST_REMEMBERED
        single, _, transitions = field.split(weights)
        steps = transitions.reshape(field.k, -1) + field.allowed
        trellis = log_trellis(np.empty((0, field.k)), np.empty(0, np.int64), steps, field.start)
        # Numba finds the types of plain arrays far sooner than those of records.
        self._model = (
            field.single.start,
            field.single.cells,
            single,
            trellis.transitions,
            trellis.transposed,
            trellis.ends,
        )

    def tag(self, tokens: Any) -> list[Any] | None:
        """None unless it is a list of flat dicts, all in order, with some known feature and a possible path."""
        if type(tokens) is not list:
            return None
        known, pack = self._known.get, self._packed
        try:
            parts = [
                known(key, _NONE).get(value) or pack(key, value) for token in tokens for key, value in token.items()
            ]
            sizes = bytes(map(len, tokens))
        except (AttributeError, TypeError, ValueError):
            return None
        labels, path = self._labels, _best_path(sizes, np.frombuffer(b"".join(parts)), *self._model)
        return [labels[state] for state in path.tolist()] or None

    def _packed(self, key: Any, value: Any) -> bytes:
        """Finds a feature by its name. That is slow, so the result is remembered under its key and value."""
        text = isinstance(value, str)
        if type(key) is not str or not (text or (isinstance(value, int | float) and abs(value) < LARGEST)):
            raise TypeError
        feature = self._index.get(feature_name(key, value))
        packed = _UNKNOWN if feature is None else _pack(feature, 1 if text else value)
        if self._room > 0:
            self._known.setdefault(key, {})[value] = packed
            self._room -= 1
        return packed


@kernel
def _best_path(
    sizes: bytes,
    packed: Floats,
    first: Ints,
    cells: NDArray[np.uint32],
    weights: Floats,
    steps: Floats,
    transposed: Floats,
    ends: Floats,
) -> Ints:
    """The path is empty if no feature is known, or if none is possible."""
    n, count, width = len(sizes), len(packed) // 2, len(ends) // 2
    k = len(steps) // width
    tokens, any_known = Tokens(integers(n + 1, 0), integers(count, 0), floats(count, 0.0)), False
    for i in range(count):
        tokens.features[i], tokens.values[i] = int(packed[2 * i]), packed[2 * i + 1]
        any_known |= packed[2 * i] >= 0
    emissions, rows, path = floats(n * width, -math.inf), integers(n, 0), integers(n, 0)
    for t in range(n):
        tokens.start[t + 1], rows[t] = tokens.start[t] + sizes[t], t
        for state in range(k):
            emissions[t * width + state] = 0.0
    add_scores(tokens, 0, Support(first, cells, k), weights, emissions, width)
    trellis = Trellis(emissions, rows, steps, transposed, 0, ends, k, width, 0.0)
    offsets, forward, work, score = integers(2, n), floats(n * width, 0.0), floats(2 * width, 0.0), floats(1, 0.0)
    offsets[0] = 0
    propagate(trellis, offsets, False, forward, work, score, MAXIMA)
    trace(trellis, offsets, False, forward, 0, 0, path, work, MAXIMA)
    return path[: n if any_known and score[0] > -math.inf else 0]
