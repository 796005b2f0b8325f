"""Decoding low-density parity-check codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Flags, Ints, as_floats
from sepset.model.factorgraph import FactorGraph
from sepset.query.options import check_count, thread_count
from sepset.query.prepared import message_network


@dataclass(frozen=True, eq=False)
class Decoded:
    """For each frame: its `bits`, whether they meet every check (`converged`), and the rounds taken."""

    bits: NDArray[np.uint8]
    converged: Flags
    iterations: Ints


def decode_ldpc(H: Any, llr: Any, max_iter: int = 50, *, threads: int | None = None) -> Decoded:
    """Decodes many frames by sum-product, each until it meets every check of the matrix `H`.

    `llr` is (frames, n), or (n,) for one frame: log P(0) / P(1) for each bit. Zero is an erasure, and an
    infinity a bit that is certain.
    """
    from sepset.engines.propagation.ldpc import decode_frames

    code = FactorGraph.parity(H)
    ratios = as_floats(llr, "llr")
    rounds = check_count(max_iter, "max_iter")
    if ratios.ndim not in (1, 2) or ratios.shape[-1] != len(code._names):
        raise InputError(f"llr has shape {ratios.shape}; the code needs (frames, {len(code._names)})")
    frames = ratios.reshape(-1, len(code._names))
    if np.isnan(frames).any():
        frame, bit = np.argwhere(np.isnan(frames))[0]
        raise InputError(f"llr is NaN at bit {bit} of frame {frame}; write an erasure as 0")
    found = decode_frames(message_network(code), frames, rounds, thread_count(threads))
    return Decoded(*(found if ratios.ndim == 2 else (each[0] for each in found)))
