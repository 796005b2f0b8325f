"""Tagging one short sequence at a time, where setting up arrays would take far longer than the passes do."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engines.chains.chains import log_trellis
from sepset.engines.chains.kernels import Trellis, combine, propagate
from sepset.engines.chains.short import best_paths
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import allocating_helper, kernel
from sepset.runtime.semiring import LOGS
from sepset.sequences.features import LARGEST, Support, Tokens, add_scores, feature_name
from sepset.sequences.field import Field

# The single features' `start`, `cells` and weights; and the trellis's `transitions`, `transposed` and `ends`.
type _Model = tuple[Ints, NDArray[np.uint32], Floats, Floats, Floats, Floats]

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
        trellis = log_trellis(np.empty((0, field.k)), np.empty(0, np.int64), steps, field.start, field.end)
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
        labels, path = self._labels, self._run(_best_path, tokens)
        return None if path is None else [labels[state] for state in path.tolist()]

    def marginals(self, tokens: Any) -> Floats | None:
        """None wherever `tag` gives that."""
        found = self._run(_marginals, tokens)
        return None if found is None else found.reshape(len(tokens), -1)[:, : len(self._labels)]

    def _run(self, question: Callable[..., NDArray[Any]], tokens: Any) -> NDArray[Any] | None:
        if type(tokens) is not list:
            return None
        known, pack = self._known.get, self._packed
        try:
            parts = [
                known(key, _NONE).get(value) or pack(key, value) for token in tokens for key, value in token.items()
            ]
            sizes = bytes(map(len, tokens))
        except AttributeError, TypeError, ValueError:
            return None
        found = question(sizes, np.frombuffer(b"".join(parts)), self._model)
        return found if len(found) else None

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


@allocating_helper
def _trellis(sizes: bytes, packed: Floats, model: _Model) -> tuple[Trellis, Ints]:
    """A sentence's scores, and its offsets. It counts as empty if no feature is known."""
    first, cells, weights, steps, transposed, ends = model
    n, count, width = len(sizes), len(packed) // 2, len(ends) // 2
    k = len(steps) // width
    tokens, any_known = Tokens(integers(n + 1, 0), integers(count, 0), floats(count, 0.0)), False
    for i in range(count):
        tokens.features[i], tokens.values[i] = int(packed[2 * i]), packed[2 * i + 1]
        any_known |= packed[2 * i] >= 0
    emissions, rows, offsets = floats(n * width, -math.inf), integers(n, 0), integers(2, 0)
    for t in range(n):
        tokens.start[t + 1], rows[t] = tokens.start[t] + sizes[t], t
        for state in range(k):
            emissions[t * width + state] = 0.0
    add_scores(tokens, 0, Support(first, cells, k), weights, emissions, width)
    offsets[1] = n if any_known else 0
    return Trellis(emissions, rows, steps, transposed, 0, ends, k, width, 0.0), offsets


@kernel
def _best_path(sizes: bytes, packed: Floats, model: _Model) -> Ints:
    """The path is empty if no feature is known, or if none is possible."""
    trellis, offsets = _trellis(sizes, packed, model)
    path, score = integers(offsets[1], 0), floats(1, 0.0)
    best_paths(trellis, offsets, score, path)
    return path[: len(path) if score[0] > -math.inf else 0]


@kernel
def _marginals(sizes: bytes, packed: Floats, model: _Model) -> Floats:
    """A padded vector for each token, or none if `_best_path` finds no path."""
    trellis, offsets = _trellis(sizes, packed, model)
    size, work, log_z = offsets[1] * trellis.width, floats(2 * trellis.width, 0.0), floats(1, 0.0)
    forward, backward = floats(size, 0.0), floats(size, 0.0)
    propagate(trellis, offsets, False, forward, work, log_z, LOGS)
    propagate(trellis, offsets, True, backward, work, log_z, LOGS)
    if log_z[0] == -math.inf:
        return forward[:0]
    combine(trellis, offsets, 0, offsets[1], forward, backward, floats(1, 1.0), forward[:0], work, LOGS)
    return forward
