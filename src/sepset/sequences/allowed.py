"""Which labels may begin a sequence, follow each other and end it: by a tagging scheme, or as a user lists them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Flags, Ints
from sepset.model.labelled import is_labelled, read_by_state
from sepset.model.labels import Labels, one_or_many, plain
from sepset.sequences.tagger import where

# The letters that begin a span, go on with it, end it, and stand for a span of one token.
SCHEMES = {"bio": "BI", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}


class Allowed(NamedTuple):
    start: Flags
    transitions: Flags  # with a row for the earlier label
    end: Flags

    @classmethod
    def everything(cls, k: int) -> Allowed:
        return cls(np.ones(k, np.bool_), np.ones((k, k), np.bool_), np.ones(k, np.bool_))

    def check(self, known: Ints, offsets: Ints, labels: Sequence[Any], what: str) -> None:
        """Refuses labels that break these rules. A position without a label has a negative number."""
        filled = np.flatnonzero(np.diff(offsets))
        firsts, lasts, before = offsets[filled], offsets[filled + 1] - 1, np.roll(known, 1)
        follows = self.transitions[before, known] | (before < 0)
        follows[firsts] = self.start[known[firsts]]
        fine = follows.copy()
        fine[lasts] &= self.end[known[lasts]]
        if len(broken := np.flatnonzero(~fine & (known >= 0))):
            at = int(broken[0])
            act = "end a sequence" if follows[at] else f"follow {labels[before[at]]!r}"
            act = "begin a sequence" if at in firsts and not follows[at] else act
            raise InputError(f"the label {labels[known[at]]!r} at {where(offsets, at)} breaks {what}: it may not {act}")


def by_scheme(labels: Sequence[Any], scheme: str) -> Allowed:
    """A span's labels must be of one type. Any label that is not of the scheme's form is outside all spans."""
    letters, names = SCHEMES[scheme], [str(label) for label in labels]
    if len({name.upper() for name in names}) == len(names):  # Case counts only where it alone tells labels apart.
        names = [name.upper() for name in names]
    parts = [re.fullmatch(rf"(?is)([{letters}])(?:[-_](.*))?", name) for name in names]
    roles = np.array([letters.index(part[1].upper()) if part else -1 for part in parts])
    needed = letters[2:] or letters
    if not any(part and part[1].upper() in needed for part in parts):
        raise InputError(
            f"{scheme.upper()} constraints need labels such as {needed[0]}-X and {needed[1]}-X, and these have none:"
            f" {list(labels)!r:.200}"
        )
    types = np.unique([repr(part and part[2]) for part in parts], return_inverse=True)[1]
    is_open, goes_on = np.isin(roles, (0, 1)), np.isin(roles, (1, 2))
    may_stop = ~is_open | (len(letters) == 2)
    transitions = np.where(goes_on, is_open[:, None] & (types[:, None] == types), may_stop[:, None])
    return Allowed(~goes_on, transitions, may_stop)


def _flags(given: Any, name: str, labels: Labels, axes: int) -> Flags:
    shape = (len(labels),) * axes
    wanted = f"booleans of shape {shape}, or a set of {'pairs of ' * (axes - 1)}labels"
    if isinstance(given, str | Iterator):
        raise InputError(f"{name} must be {wanted}, not {given!r:.60}")
    if (values := read_by_state(given, name, labels, axes)[0]).shape != shape:
        raise InputError(f"{name} has shape {values.shape}; it must be {wanted}")
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{name} must hold booleans, which are False where it forbids; to list labels, give a set")
    return values.astype(np.bool_)


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _pairs_in(given: Any, k: int) -> list[Any] | None:
    """The pairs of labels that it lists, or None if it is a table."""
    if isinstance(given, Mapping):
        rows = [(label, list(one_or_many(row))) for label, row in given.items() if not is_labelled(row)]
        if len(rows) < len(given) or any(_is_truth(label) for _, row in rows for label in row):
            return None
        if all(len(row) == k and all(v in (0, 1) for v in row) for _, row in rows) and not any(
            isinstance(row, Set) for row in given.values()
        ):
            raise InputError("allowed_transitions' rows could be flags or labels: give booleans, or sets of labels")
        return [(label, later) for label, row in rows for later in row]
    if isinstance(given, Set):
        return list(given)
    if not isinstance(given, list | tuple) or not all(isinstance(row, list | tuple) and len(row) == 2 for row in given):
        return None
    entries = [entry for row in given for entry in row]
    if any(map(_is_truth, entries)):
        return None
    if len(given) != 2 or k != 2 or any(isinstance(entry, str) for entry in entries):
        return list(given)
    if isinstance(given[0], tuple):
        raise InputError("allowed_transitions could be a table or two pairs: give booleans, or a set of pairs")
    return None


def read_transitions(given: Any, labels: Sequence[Any]) -> Flags:
    """From booleans with a row for the earlier label; pairs; or a mapping to the labels that may follow."""
    states, flags = Labels(tuple(labels)), np.zeros((len(labels),) * 2, np.bool_)
    if given is None:
        return ~flags
    if (pairs := _pairs_in(given, len(labels))) is None:
        return _flags(given, "allowed_transitions", states, 2)
    for pair in pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError(f"allowed_transitions holds {pair!r:.60}, which is not a pair of labels")
        flags[tuple(states.state(label, "allowed_transitions") for label in pair)] = True
    return flags


def _lists_labels(given: Any) -> bool:
    texts = isinstance(given, list | tuple) and any(isinstance(label, str) for label in given)
    return texts or isinstance(given, Set | str)


def read_ends(given: Any, name: str, labels: Sequence[Any]) -> Flags:
    """From a boolean for each label, or from the labels that are allowed."""
    states, flags = Labels(tuple(labels)), np.zeros(len(labels), np.bool_)
    if given is None:
        return ~flags
    if _lists_labels(given):
        flags[[states.state(label, name) for label in one_or_many(given)]] = True
        return flags
    if set(labels) == {0, 1} and not is_labelled(given) and not all(map(_is_truth, one_or_many(given))):
        raise InputError(f"{name} could be flags or labels: give booleans, or a set of labels")
    return _flags(given, name, states, 1)


def saved_rule(given: Any, name: str, labels: Sequence[Any]) -> Any:
    """One of these options in JSON's terms. What was given by label stays so, and `loaded_rule` makes it a set."""
    if name == "allowed_transitions":
        flags = read_transitions(given, labels)
        by_label = _pairs_in(given, len(labels)) is not None
    else:
        flags, by_label = read_ends(given, name, labels), _lists_labels(given)
    if by_label or is_labelled(given):
        return {"only": [[plain(labels[i]) for i in entry] for entry in np.argwhere(flags)]}
    return flags


def loaded_rule(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    return {tuple(entry) if len(entry) == 2 else entry[0] for entry in saved["only"]}
