"""The layouts in which an HMM is given sequences, and checks that refuse what could be read in two ways."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Ints, starts, unmasked
from sepset.model.labelled import check_same_rows
from sepset.model.labels import Labels, as_labels
from sepset.sequences.tagger import check_pairing, sequences_of, split
from sepset.tables.frames import as_frame


def whole_numbers(given: Any, what: str) -> Ints:
    try:
        numbers = np.asarray(given)
    except ValueError:
        numbers = np.array(None)
    if numbers.ndim != 1 or (len(numbers) and (numbers.dtype.kind not in "iu" or numbers.min() < 0)):
        raise InputError(f"{what} must be a list of integers, none of them negative, not {given!r:.80}")
    return numbers.astype(np.int64, copy=False)


def _rows(given: Any, what: str, total: int) -> Any:
    """hmmlearn's layout, which has even a symbol in a row of its own."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) not in (1, 2):
        raise InputError(f"with lengths, {what} must be a list, an array or a frame with a row for each position")
    rows = unmasked(given) if hasattr(given, "__len__") else list(given)
    if len(rows) != total:
        raise InputError(f"lengths add up to {total:,}, but {what} has {len(rows):,} rows")
    if isinstance(rows, list | tuple) and all(isinstance(row, list | tuple) and len(row) == 1 for row in rows):
        return [row[0] for row in rows]
    return rows


def laid_out(X: Any, lengths: Any) -> tuple[Sequence[Any], Ints]:
    """The observations, in one part for each sequence or with `lengths` in one for all; and the sequences' offsets."""
    if lengths is None:
        return sequences_of(X, hint="pass [X], or give lengths=[...]")
    offsets = starts(whole_numbers(lengths, "lengths"))
    return [_rows(X, "X", int(offsets[-1]))], offsets


def labels_for(X: Any, y: Any, lengths: Any, offsets: Ints) -> Any:
    """Any labels, with a list for each sequence."""
    if lengths is None or y is None:
        check_pairing(X, y)
        return y
    check_same_rows(X, y, "y")
    rows = np.array(_rows(y, "y", int(offsets[-1])), object)
    return split((rows[:, 0] if rows.shape[1:] == (1,) else rows).tolist(), offsets)


def by_columns(sequences: Sequence[Any], columns: list[Any] | None) -> tuple[Sequence[Any], list[Any] | None]:
    """Frames as arrays, with their columns in this order; by default, that of the first."""
    if len(sequences) == 1 and type(sequences[0]) is np.ndarray:
        return sequences, columns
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
