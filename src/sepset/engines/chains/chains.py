"""Questions about many chains at once: on weights where they are safe, and otherwise on logarithms."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.chains.kernels import Trellis, add_peaks, combine, exponentiate, propagate, trace
from sepset.model.arrays import Floats, Ints, least_first
from sepset.runtime.processor import LANES
from sepset.runtime.semiring import LOGS, MAXIMA, WEIGHTS, Semiring
from sepset.runtime.threads import each

# While no entry of a table, and no share of a vector, is below these, no product underflows at all.
LEAST_ENTRY, FLOOR = math.log(1e-40), 1e-60
# If every transition is above this, a state can always be reached anew, so what underflows never mattered.
LEAST_TRANSITION = math.log(1e-70)
_PART_COST, _STEP_COST = 1_000_000, 100


def padded_width(k: int) -> int:
    return -(-k // LANES) * LANES


def padded(logs: Floats, k: int) -> Floats:
    """The array with its last axis filled out to whole vectors. It is not copied if it already is."""
    if logs.shape[-1] == padded_width(k):
        return np.ascontiguousarray(logs, np.float64)
    table = np.empty((*logs.shape[:-1], padded_width(k)))
    table[..., :k], table[..., k:] = logs, -np.inf
    return table


def log_trellis(
    emissions: Floats, rows: Ints, transitions: Floats, start: Floats | None, end: Floats | None = None
) -> Trellis:
    """The scores as `Chains` takes them, laid out for the kernels."""
    k = transitions.shape[-1]
    ends = padded(np.array([np.zeros(k) if each is None else each for each in (start, end)]), k)
    tables = padded(transitions, k).ravel(), padded(transitions.swapaxes(-1, -2), k).ravel()
    stride = k * padded_width(k) * (transitions.ndim == 3)
    return Trellis(padded(emissions, k).ravel(), rows, *tables, stride, ends.ravel(), k, padded_width(k), 0.0)


def parts_of(offsets: Ints, positions: int) -> list[tuple[int, int]]:
    """Runs of whole sequences, each with about that many positions."""
    if offsets[-1] <= positions:
        return [(0, len(offsets) - 1)]
    cuts = np.searchsorted(offsets, np.arange(positions, offsets[-1], positions))
    return list(pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()))


def is_one_part(positions: int, k: int) -> bool:
    """Whether the work is too little to share among threads."""
    return positions * (_STEP_COST + k * padded_width(k)) <= _PART_COST


class Memory(dict[str, Floats]):
    """Large arrays for one question after another. New memory costs more to touch than a pass over it does."""

    def array(self, name: str, size: int) -> Floats:
        if name not in self or len(self[name]) != size:
            self[name] = np.empty(size)
        return self[name]


class Smoothed(NamedTuple):
    log_z: Floats
    marginals: Floats  # (positions, padded states); meaningless in an impossible sequence
    pairs: Floats  # shaped as the transitions


class Chains:
    """Sequence i has the positions from `offsets[i]` up to `offsets[i + 1]`. All scores are logarithms.

    emissions: (positions, k); or with `rows`, a table in which position t has the row `rows[t]`.
    transitions: (k, k); or (positions, k, k), each into its position.
    strict: whether even a probability below 1e-150 must keep its digits.
    memory: arrays to use again, which overwrites the marginals that were last found with them.
    """

    def __init__(
        self,
        emissions: Floats,
        transitions: Floats,
        offsets: Ints,
        start: Floats | None = None,
        end: Floats | None = None,
        *,
        rows: Ints | None = None,
        threads: int = 1,
        strict: bool = False,
        memory: Memory | None = None,
    ) -> None:
        self._k = k = transitions.shape[-1]
        self._offsets = offsets
        self._threads = threads
        self._strict, self._memory = strict, memory
        self._width = padded_width(k)
        self._logs = log_trellis(emissions, np.arange(offsets[-1]) if rows is None else rows, transitions, start, end)
        self._mixes = bool(transitions.min(initial=0) > -np.inf)
        self._cost = _STEP_COST + k * self._width
        self._parts = parts_of(
            offsets, max(_PART_COST // self._cost, offsets[-1] // 64, 1) if threads > 1 else offsets[-1]
        )

    def _array(self, name: str, size: int) -> Floats:
        return np.empty(size) if self._memory is None else self._memory.array(name, size)

    @cached_property
    def _weights(self) -> tuple[Trellis, Floats, Floats] | None:
        """The trellis; the log scale of each row of emissions; and of each sequence's other tables."""
        logs, scaled, peaks, least = self._logs, list[Floats](), [], []
        for table, width in (
            (logs.emissions, logs.width),
            *[(t, logs.k * logs.width) for t in logs[2:4]],
            (logs.ends, logs.width),
        ):
            scaled.append(self._array(f"weights {len(scaled)}", len(table)))
            peaks.append(np.empty(len(table) // width))
            least.append(exponentiate(table, width, scaled[-1], peaks[-1]))
        forgiving = self._mixes and least[1] > LEAST_TRANSITION and not self._strict
        if not forgiving and min(least) < LEAST_ENTRY:
            return None
        lengths = np.diff(self._offsets)
        if logs.stride:
            scales = np.zeros(len(lengths))
            peaks[1][self._offsets[:-1][lengths > 0]] = 0
            add_peaks(peaks[1], np.arange(len(peaks[1])), self._offsets, scales)
        else:
            scales = np.maximum(lengths - 1, 0) * peaks[1][0]
        trellis = logs._replace(
            emissions=scaled[0],
            transitions=scaled[1],
            transposed=scaled[2],
            ends=scaled[3],
            floor=0.0 if forgiving else FLOOR,
        )
        return trellis, peaks[0], scales + peaks[3].sum() * (lengths > 0)

    def _sum(self, work: Callable[[Trellis, slice, Ints, Any], bool]) -> Floats:
        """Calls `work(trellis, sequences, their offsets, semiring)` for each part. Returns the log scales to add."""
        weights, scales = self._weights, np.zeros(len(self._offsets) - 1)

        def run(part: tuple[int, int]) -> None:
            sequences, offsets = slice(*part), self._offsets[part[0] : part[1] + 1]
            if weights and work(weights[0], sequences, offsets, WEIGHTS):
                scales[sequences] = weights[2][sequences]
                add_peaks(weights[1], self._logs.rows, offsets, scales[sequences])
            else:
                work(self._logs, sequences, offsets, LOGS)

        each(run, self._parts, self._threads)
        return scales

    def _work(self) -> Floats:
        # With a margin, so that two threads never write to one cache line.
        return np.empty(2 * self._width + 32)[16:-16]

    def log_z(self) -> Floats:
        log_z = np.empty(len(self._offsets) - 1)

        def work(trellis: Trellis, sequences: slice, offsets: Ints, semiring: Semiring) -> bool:
            return propagate(
                trellis, offsets, False, self._work()[: self._width], self._work(), log_z[sequences], semiring
            )

        return self._sum(work) + log_z

    def smooth(self, shares: Floats | None = None, *, filtering: bool = False) -> Smoothed:
        """Given `shares`, one for each sequence, it also adds up the marginals of pairs in those proportions."""
        log_z = np.empty(len(self._offsets) - 1)
        marginals = self._array("marginals", int(self._offsets[-1]) * self._width).reshape(-1, self._width)
        size = len(self._logs.transitions) * (shares is not None)
        sums = dict[int, Floats]()
        everywhere = np.zeros(size if self._logs.stride else 0)

        def work(trellis: Trellis, sequences: slice, offsets: Ints, semiring: Semiring) -> bool:
            first, end = int(offsets[0]), int(offsets[-1])
            forward = marginals[first:end].ravel()
            entries = (end - first) * self._width * (not filtering)
            backward = self._array("backward", entries) if len(self._parts) == 1 else np.empty(entries)
            # A lone long sequence keeps two threads busy: one each way, and then one for each half.
            lone = len(self._parts) == 1 and (end - first) * self._cost > _PART_COST
            fine = list[bool]()
            passes = [(False, forward, log_z[sequences]), (True, backward, np.empty(len(offsets) - 1))][: 2 - filtering]
            each(
                lambda job: fine.append(propagate(trellis, offsets, job[0], job[1], self._work(), job[2], semiring)),
                passes,
                self._threads if lone else 1,
            )
            if not all(fine):
                return False
            own = np.where(log_z[sequences] > -np.inf, 1.0 if shares is None else shares[sequences], np.nan)
            everywhere[steps := slice(first * trellis.stride, end * trellis.stride)] = 0

            def stretch(span: tuple[int, int]) -> None:
                pairs = everywhere if trellis.stride else np.zeros(size + 32)[16 : 16 + size]
                fine.append(combine(trellis, offsets, *span, forward, backward, own, pairs, self._work(), semiring))
                if semiring is WEIGHTS and size and not trellis.stride:
                    pairs *= trellis.transitions
                sums[sequences.start + first + span[0]] = pairs

            each(
                stretch,
                list(pairwise([first, (first + end) // 2, end] if lone else [first, end])),
                self._threads if lone else 1,
            )
            if semiring is WEIGHTS and size:
                everywhere[steps] *= trellis.transitions[steps]
            return all(fine)

        log_z += self._sum(work)
        pairs = everywhere if self._logs.stride else sum((sums[at] for at in sorted(sums)), np.zeros(size))
        shape = (-1, self._k, self._width) if self._logs.stride or not size else (self._k, self._width)
        return Smoothed(log_z, marginals, pairs.reshape(shape)[..., : self._k])

    def best(self) -> tuple[Floats, Ints]:
        """Viterbi: each sequence's best score, and the states of its best path."""
        scores, path = np.empty(len(self._offsets) - 1), np.empty(self._offsets[-1], np.int64)
        if len(scores) == 1 and len(path) * self._cost > _PART_COST:
            return self._best_from_both_ends(path), path

        def run(part: tuple[int, int]) -> None:
            offsets = self._offsets[part[0] : part[1] + 1]
            forward = np.empty((offsets[-1] - offsets[0]) * self._width)
            work = self._work()
            propagate(self._logs, offsets, False, forward, work, scores[slice(*part)], MAXIMA)
            trace(self._logs, offsets, False, forward, 0, 0, path[offsets[0] : offsets[-1]], work, MAXIMA)

        each(run, self._parts, self._threads)
        return scores, path

    def _best_from_both_ends(self, path: Ints) -> Floats:
        """Finds the best path of one long sequence: two passes meet in the middle, and two tracebacks leave it."""
        logs, middle, width = self._logs, len(path) // 2, self._width
        spans = np.array([[0, middle + 1], [middle, len(path)]])
        vectors = [np.empty((end - first) * width) for first, end in spans]

        def inward(side: int) -> None:
            propagate(logs, spans[side], bool(side), vectors[side], self._work(), np.empty(1), MAXIMA)

        def outward(side: int) -> None:
            trace(logs, spans[side], bool(side), vectors[side], 1, 0, path[slice(*spans[side])], self._work(), MAXIMA)

        each(inward, (0, 1), self._threads)
        scores: Floats = vectors[0][-width:] + logs.emissions.reshape(-1, width)[logs.rows[middle]] + vectors[1][:width]
        path[middle] = scores.argmax()
        each(outward, (0, 1), self._threads)
        return scores[path[middle], None]

    def n_best(self, count: int) -> list[tuple[float, Ints]]:
        """For one sequence. Each further path leaves a better one at some position, and is the best before that."""
        logs = self._logs
        length = int(self._offsets[-1])
        k = self._k
        score = np.empty(1)
        forward, work = np.empty(length * self._width), self._work()
        propagate(logs, self._offsets, False, forward, work, score, MAXIMA)
        found: list[tuple[float, Ints]] = []
        queue: list[tuple[float, int, int, int]] = [(-score.item(), -1, length, 0)] * (score.item() > -math.inf)
        while queue:
            cost, parent, at, state = heapq.heappop(queue)
            path = found[parent][1].copy() if found else np.empty(length, np.int64)
            path[at : at + 1] = state
            trace(logs, self._offsets, False, forward, length - at, 0, path, work, MAXIMA)
            found.append((-cost, path))
            if len(found) == count:
                break
            t, into = np.arange(at), logs.transposed.reshape(-1, k, self._width)
            onward = into[np.minimum(t + 1, len(into) - 1), path[np.minimum(t + 1, length - 1)]]
            onward[length - 1 :] = logs.ends[self._width :]
            options = (
                forward.reshape(length, self._width)[:at]
                + logs.emissions.reshape(-1, self._width)[logs.rows[:at]]
                + onward
            )
            losses = options[t, path[:at], None] - options
            losses[t, path[:at]] = np.inf
            for entry in least_first(losses.ravel(), count - len(found)).tolist():
                if (loss := losses.item(entry)) < math.inf:
                    heapq.heappush(queue, (cost + loss, len(found) - 1, entry // self._width, entry % self._width))
        return found

    def samples(self, count: int, rng: np.random.Generator) -> Ints | None:
        """(samples, positions) for one sequence; None if it is impossible."""
        length = int(self._offsets[-1])
        log_z = np.empty(1)
        key = int(rng.integers(2**62))
        forward, paths = np.empty(length * self._width), np.empty((count, length), np.int64)

        def work(trellis: Trellis, sequences: slice, offsets: Ints, semiring: Semiring) -> bool:
            if not propagate(trellis, offsets, False, forward, scratch := self._work(), log_z, semiring):
                return False
            for sample in range(count if log_z[0] > -np.inf else 0):
                trace(trellis, offsets, False, forward, 0, key + sample * length, paths[sample], scratch, semiring)
            return True

        self._sum(work)
        return paths if log_z[0] > -np.inf else None
