"""Random numbers for kernels. Each is a hash of a counter, so threads share no state."""

from __future__ import annotations

from sepset.runtime.jit import helper, signed, unsigned

_WORD = 2**64 - 1  # Python's integers do not wrap by themselves.


@helper
def uniform(counter: int) -> float:
    """A number in (0, 1), by the SplitMix64 finaliser."""
    z = unsigned(signed(counter)) * 0x9E3779B97F4A7C15 & _WORD
    z = (z ^ z >> unsigned(30)) * 0xBF58476D1CE4E5B9 & _WORD
    z = (z ^ z >> unsigned(27)) * 0x94D049BB133111EB & _WORD
    return (signed((z ^ z >> unsigned(31)) >> unsigned(12)) + 0.5) * 2.0**-52
