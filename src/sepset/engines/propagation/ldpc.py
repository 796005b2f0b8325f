"""Decoding frames of a code by belief propagation, each until its checks are met."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.propagation.graph import MessageGraph, Topology
from sepset.engines.propagation.loopy import new_state
from sepset.engines.propagation.visits import CONTRADICTION, NEEDS_LOGS, State, start, sweep
from sepset.model.arrays import Flags, Floats, Ints
from sepset.runtime.jit import helper, lean_kernel, unsigned
from sepset.runtime.progress import report
from sepset.runtime.semiring import LOGS, WEIGHTS, Semiring
from sepset.runtime.threads import each

Bits = NDArray[np.uint8]

_LINKS_AT_ONCE = 100_000


class _Frames(NamedTuple):
    """Some frames' log-likelihood ratios, and where their results go."""

    llr: Floats
    bits: Bits
    met: Flags
    rounds: Ints


def decode_frames(network: MessageGraph, llr: Floats, max_iter: int, threads: int) -> tuple[Bits, Flags, Ints]:
    """For (frames, bits) log-likelihood ratios: the bits, whether they meet every check, and the rounds taken."""
    n_frames, n = llr.shape
    bits = np.empty((n_frames, n), np.uint8)
    met = np.zeros(n_frames, np.bool_)
    rounds = np.full(n_frames, -1)
    step = max(1, _LINKS_AT_ONCE // max(1, len(network.topology.links)))

    def decode(first: int) -> None:
        part = slice(first, first + step)
        for semiring in (WEIGHTS, LOGS):
            if rounds[part].min() < 0:
                frames = _Frames(llr[part], bits[part], met[part], rounds[part])
                scratch = np.arange(n), np.empty(2 * n), np.empty(network.scratch_size)
                _decode(network.topology, new_state(network, semiring), scratch, frames, max_iter, semiring)
        report("decoding", first / n_frames)

    each(decode, range(0, n_frames, step), threads)
    return bits, met, rounds


@helper
def _meets_checks(topology: Topology, bits: Bits) -> bool:
    graph = topology.graph
    for f in range(len(graph.start) - 1):
        parity = 0
        for position in range(graph.start[f], graph.start[f + 1]):
            parity ^= bits[unsigned(graph.variables[unsigned(position)])]
        if parity:
            return False
    return True


@lean_kernel
def _decode(
    topology: Topology,
    state: State,
    scratch: tuple[Ints, Floats, Floats],
    frames: _Frames,
    max_iter: int,
    semiring: Semiring,
) -> None:
    """Decodes the frames whose rounds are -1. They stay so if the frame needs logarithms."""
    order, priors, work = scratch
    llr, bits, met, rounds = frames
    width = (0, 1)
    for frame in range(len(llr)):
        if rounds[frame] >= 0:
            continue
        for v in range(len(order)):
            ratio = llr[frame, v]
            priors[2 * v] = min(ratio, 0.0)
            priors[2 * v + 1] = min(-ratio, 0.0)
            bits[frame, v] = ratio < 0
        done, residual, met[frame] = 0, 1.0, _meets_checks(topology, bits[frame])
        if not met[frame] and math.isnan(start(topology, state, priors, 0, len(order), semiring, width)):
            continue
        while not met[frame] and done < max_iter and residual < CONTRADICTION:
            residual = sweep(topology, state, order, False, work, semiring, width)
            done += 1
            for v in range(len(order)):
                bits[frame, v] = state.beliefs[2 * v + 1] > state.beliefs[2 * v]
            met[frame] = residual < CONTRADICTION and _meets_checks(topology, bits[frame])
        rounds[frame] = -1 if residual == NEEDS_LOGS else done
