"""Decoding frames of a code by layered sum-product, with a frame in each lane of a vector.

A message is the odds that a check gives for a bit being 1. A bit keeps the product of its messages apart from the
channel's two weights, so that one which is certain stays so.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.propagation.rules import with_bit
from sepset.model.arrays import Flags, Floats, Ints, aligned_empty
from sepset.model.packed import Hypergraph
from sepset.runtime.jit import helper, lean_kernel, unsigned
from sepset.runtime.processor import LANES
from sepset.runtime.progress import report
from sepset.runtime.semiring import LOGS, MAXIMA, WEIGHTS, Semiring, one, over, times, zero
from sepset.runtime.simd import add, exp, load, splat, store, where_greater
from sepset.runtime.threads import each

Bits = NDArray[np.uint8]
_LINKS_AT_ONCE = 400_000
_LARGEST_LOG = 1e9  # of a message's odds, on logarithms


class _Frames(NamedTuple):
    """The frames' log-likelihood ratios, and where their results go."""

    llr: Floats
    bits: Bits
    met: Flags
    rounds: Ints


class _Decoder(NamedTuple):
    """Each array has a vector for each of its items."""

    code: Hypergraph
    channel: Floats  # each bit's weights for 0 and for 1
    odds: Floats  # the product of each bit's messages
    messages: Floats  # for each link
    signs: Floats  # 1 for each bit that is more likely 0, and otherwise -1
    links: Floats  # five for each link of the check in hand
    most: float  # of a message, so that no product leaves the range of floats


def decode_frames(code: Hypergraph, llr: Floats, max_iter: int, threads: int) -> tuple[Bits, Flags, Ints]:
    """For (frames, bits) log-likelihood ratios: the bits, whether they meet every check, and the rounds taken."""
    (count, n), n_links = llr.shape, len(code.variables)
    frames = _Frames(llr, np.empty((count, n), np.uint8), np.zeros(count, np.bool_), np.full(count, -1))
    largest_log = 690 / np.bincount(code.variables).max(initial=2)
    sizes = 2 * n, n, n_links, n, 5 * int(np.diff(code.start).max(initial=1))
    step = LANES * max(1, min(_LINKS_AT_ONCE // max(1, n_links), count // threads) // LANES)

    def decode(first: int) -> None:
        channel, odds, messages, signs, links = (aligned_empty(LANES * size) for size in sizes)
        which = np.arange(first, min(first + step, count))
        for semiring, most in ((WEIGHTS, math.exp(largest_log)), (LOGS, _LARGEST_LOG)):
            if len(which := which[frames.rounds[which] < 0]):
                _decode(_Decoder(code, channel, odds, messages, signs, links, most), frames, which, max_iter, semiring)
        report("decoding", first / count)

    each(decode, range(0, count, step), threads)
    return frames[1:]


@lean_kernel
def _decode(decoder: _Decoder, frames: _Frames, which: Ints, max_iter: int, semiring: Semiring) -> None:
    """Decodes these frames. The rounds stay -1 for one with a ratio that no message could outweigh."""
    llr, bits, met, rounds = frames
    unmet = decoder.links
    limit = math.log(decoder.most) if semiring is WEIGHTS else math.inf
    for first in range(0, len(which), LANES):
        group, waiting = which[first : first + LANES], 0  # `waiting` has a bit for each lane.
        for lane in range(LANES):
            ratios, fits = llr[group[min(lane, len(group) - 1)]], lane < len(group)
            for v in range(len(ratios)):
                decoder.signs[unsigned(v * LANES + lane)] = ratios[v]
                fits &= (abs(ratios[v]) < limit) | (abs(ratios[v]) == math.inf)
            waiting |= int(fits) << lane
        _start(decoder, semiring)
        done = 0
        while waiting:
            store(unmet, 0, LANES, _unmet(decoder, semiring))
            for lane in range(len(group)):
                if waiting >> lane & 1 and (unmet[lane] < 0 or done == max_iter):
                    frame, waiting = group[lane], waiting ^ 1 << lane
                    met[frame], rounds[frame] = unmet[lane] < 0, done
                    for v in range(bits.shape[1]):
                        bits[frame, v] = decoder.signs[unsigned(v * LANES + lane)] < 0
            if waiting:
                _sweep(decoder, not done, semiring)
                done += 1


@helper
def _start(decoder: _Decoder, semiring: Semiring) -> None:
    """Takes the channel's weights from the ratios, which are in `signs`."""
    nil, unit = splat(0.0), splat(one(semiring))
    for at in range(0, len(decoder.signs), LANES):
        ratio = load(decoder.signs, at)
        lesser = where_greater(ratio, nil, nil - ratio, ratio)
        lesser = exp(lesser) if semiring is WEIGHTS else lesser
        store(decoder.channel, 2 * at, LANES, where_greater(ratio, nil, unit, lesser))
        store(decoder.channel, 2 * at + LANES, LANES, where_greater(ratio, nil, lesser, unit))
        store(decoder.odds, at, LANES, unit)


@helper
def _unmet(decoder: _Decoder, semiring: Semiring) -> Any:
    """Decides every bit. Returns 1 in the lanes where that breaks a check, and -1 in the others."""
    code, channel, odds, _, signs, _, _ = decoder
    plus, minus = splat(1.0), splat(-1.0)
    for at in range(0, len(signs), LANES):
        for_one = times(load(channel, 2 * at + LANES), load(odds, at), semiring)
        store(signs, at, LANES, where_greater(for_one, load(channel, 2 * at), minus, plus))
    unmet = minus
    for check in range(len(code.start) - 1):
        parity = minus
        for link in range(code.start[check], code.start[check + 1]):
            parity = parity * load(signs, code.variables[unsigned(link)] * LANES)
        unmet = add(unmet, parity, MAXIMA)
    return unmet


@helper
def _sweep(decoder: _Decoder, first: bool, semiring: Semiring) -> None:
    """Each check in turn renews its messages, from the sums of the bits before each link and after it."""
    code, channel, odds, messages, _, links, largest = decoder
    unit, nothing, most = splat(one(semiring)), splat(zero(semiring)), splat(largest)
    least = over(unit, most, semiring)
    for check in range(len(code.start) - 1):
        begin, degree = code.start[check], code.start[check + 1] - code.start[check]
        even, odd = unit, nothing
        for i in range(degree):
            at, kept = code.variables[unsigned(begin + i)] * LANES, 5 * LANES * i
            others = load(odds, at) if first else over(load(odds, at), load(messages, (begin + i) * LANES), semiring)
            off, on = load(channel, 2 * at), times(load(channel, 2 * at + LANES), others, semiring)
            scale = over(unit, add(off, on, semiring), semiring)
            off, on = times(off, scale, semiring), times(on, scale, semiring)
            store(links, kept, LANES, others)
            store(links, kept + LANES, LANES, off)
            store(links, kept + 2 * LANES, LANES, on)
            store(links, kept + 3 * LANES, LANES, even)
            store(links, kept + 4 * LANES, LANES, odd)
            even, odd = with_bit(even, odd, off, on, semiring)
        even, odd = unit, nothing
        for i in range(degree - 1, -1, -1):
            at, kept = code.variables[unsigned(begin + i)] * LANES, 5 * LANES * i
            off, on = with_bit(even, odd, load(links, kept + 3 * LANES), load(links, kept + 4 * LANES), semiring)
            message = add(over(on, off, semiring), least, MAXIMA)
            message = where_greater(message, most, most, message)
            store(messages, (begin + i) * LANES, LANES, message)
            store(odds, at, LANES, times(load(links, kept), message, semiring))
            even, odd = with_bit(even, odd, load(links, kept + LANES), load(links, kept + 2 * LANES), semiring)
