"""Checks on the sequences that an HMM is given, which refuse what could be read in two ways."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.labels import Labels, as_labels
from sepset.tables.frames import as_frame


def by_columns(sequences: Sequence[Any], columns: list[Any] | None) -> tuple[Sequence[Any], list[Any] | None]:
    """Frames as arrays, with their columns in this order; by default, that of the first."""
    if len(sequences) and isinstance(sequences[0], list) and sequences[0] and hasattr(sequences[0][0], "iloc"):
        sequences = [sys.modules["pandas"].DataFrame(rows) for rows in sequences]  # Each observation is a series.
    if not any(hasattr(kind, "columns") for kind in set(map(type, sequences))):
        return sequences, columns
    arrays = []
    for i, sequence in enumerate(sequences):
        if hasattr(sequence, "columns"):
            frame = as_frame(sequence).to_pandas()
            names = list(as_labels([n if isinstance(n, str | int) else str(n) for n in frame], "the columns"))
            columns = columns or names
            if set(names) != set(columns):
                raise InputError(f"sequence {i} has the columns {names}, but the model has {columns}")
            sequence = frame.iloc[:, [names.index(name) for name in columns]]
            sequence = sequence.to_numpy(na_value=np.nan) if sequence.isna().any(axis=None) else sequence.to_numpy()
            sequence = sequence[:, 0] if len(names) == 1 else sequence
        arrays.append(sequence)
    return arrays, columns


def refuse_one_sequence(sequences: Sequence[Any]) -> None:
    """With no labels and no symbols to check against, one sequence can pass for many short ones."""
    if len(sequences) > 1 and all(len(sequence) == 1 for sequence in sequences):
        raise _two_readings(f"{len(sequences):,} items of length 1, which could each be an observation or a sequence")
    if isinstance(sequences[0], str):
        counts = Counter(sequence for sequence in sequences if isinstance(sequence, str))
        if 2 * sum(count for count in counts.values() if count > 1) > len(sequences):
            raise _two_readings("texts that recur, which could each be one symbol or a sequence of letters")


def refuse_symbols(sequences: Sequence[Any], symbols: Labels) -> None:
    if len(sequences) > 1 and all(isinstance(text, str) and len(text) == 1 for text in sequences):
        raise _two_readings("single letters, which could each be a symbol or a sequence")
    for text in sequences:
        if isinstance(text, str) and len(text) > 1 and text in symbols.exact:
            raise _two_readings(f"the text {text!r}, which could be one symbol or a sequence of letters")


def _two_readings(what: str) -> InputError:
    return InputError(f"X holds {what}. For one sequence pass [X]; for sequences of letters, make each a list")
