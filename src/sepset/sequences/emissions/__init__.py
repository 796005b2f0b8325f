"""What a hidden Markov model's states emit: one interface, in `base.py`, and a file for each kind."""

from __future__ import annotations

from typing import Any

from sepset.sequences.emissions import diagonal, symbols


# Pickles of version 0.1 make their emitters by these two names.
class Symbols:
    def __new__(cls, *fields: Any) -> Any:
        return symbols.Symbols(*fields)


class Gaussians:
    def __new__(cls, *fields: Any) -> Any:
        return diagonal.Diagonal(*fields)
