"""Random numbers for kernels. Each is a hash of a counter, so threads share no state."""

from __future__ import annotations

import numpy as np

from sepset.runtime.jit import helper


@helper
def uniform(counter: int) -> float:
    """A number in (0, 1), by the SplitMix64 finaliser."""
    z = np.uint64(np.int64(counter)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52
