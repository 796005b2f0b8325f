"""Decoding low-density parity-check codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.errors import InputError
from sepset.model.arrays import Flags, Ints, as_floats
from sepset.model.parity import parity_checks
from sepset.options import check_count, thread_count

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False)
class Decoded:
    """What `decode_ldpc` returns. For a single frame, the arrays lack their first axis.

    Attributes
    ----------
    bits : numpy.ndarray of shape (frames, n)
        The decoded bits.
    converged : numpy.ndarray of shape (frames,)
        Whether the bits meet every check.
    iterations : numpy.ndarray of shape (frames,)
        The rounds taken.

    Examples
    --------
    >>> import sepset
    >>> sepset.decode_ldpc([[1, 1, 0], [0, 1, 1]], [[-2.0, 0.5, -2.0]]).converged
    array([ True])
    """

    bits: NDArray[np.uint8]
    converged: Flags
    iterations: Ints


def decode_ldpc(H: ArrayLike | sparray, llr: ArrayLike, max_iter: int = 50, *, threads: int | None = None) -> Decoded:
    """Decode frames of a low-density parity-check code by sum-product, each until it meets every check.

    Parameters
    ----------
    H : array or SciPy sparse array of shape (checks, n)
        The parity-check matrix.
    llr : array of shape (frames, n) or (n,)
        The log of P(0) / P(1) for each bit. Zero is an erasure, and an infinity a bit that is certain.
    max_iter : int, default 50
        The most rounds for a frame.
    threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    Decoded
        Each frame's bits, and whether they meet every check.

    Raises
    ------
    InputError
        If the shapes disagree, or a ratio is NaN.

    Examples
    --------
    >>> import sepset
    >>> sepset.decode_ldpc([[1, 1, 0], [0, 1, 1]], [-2.0, 0.5, -2.0]).bits.tolist()
    [1, 1, 1]
    """
    from sepset.engines.propagation.ldpc import decode_frames

    code = parity_checks(H).graph
    ratios = as_floats(llr, "llr")
    rounds = check_count(max_iter, "max_iter")
    if ratios.ndim not in (1, 2) or ratios.shape[-1] != len(code.cards):
        raise InputError(f"llr has shape {ratios.shape}; the code needs (frames, {len(code.cards)})")
    frames = ratios.reshape(-1, len(code.cards))
    if np.isnan(frames).any():
        frame, bit = np.argwhere(np.isnan(frames))[0]
        raise InputError(f"llr is NaN at bit {bit} of frame {frame}; write an erasure as 0")
    found = decode_frames(code, frames, rounds, thread_count(threads))
    return Decoded(*(found if ratios.ndim == 2 else (each[0] for each in found)))
