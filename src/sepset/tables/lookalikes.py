"""Spare columns that may be a variable under another name, whose findings would be lost in silence."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_MOST_COMPARISONS = 100_000
_RUN = 4  # letters in common that make two names resemble each other


class Lookalike(NamedTuple):
    column: int  # among the spare ones
    variable: int  # among the absent ones
    misspelt: bool  # Whether the names are so alike that the cells need no look.


def _letters(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _words(name: Any) -> list[str]:
    """The words of a name, which punctuation or a change of case may part."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def _slips(word: str) -> set[str]:
    """One letter added, dropped, changed or swapped leaves two words with a shortening in common."""
    return {word, *(word[:i] + word[i + 1 :] for i in range(len(word) if 3 <= len(word) <= 64 else 0))}


def _parts(name: Any) -> set[str]:
    """What a shorter name for the same thing may be: one of its words, a word's beginning, or its initials."""
    words = _words(name)
    return {*words, *(word[:3] for word in words), "".join(word[0] for word in words) * (len(words) > 1)} - {""}


def _runs(word: str) -> set[str]:
    return {run for i in range(len(word[:200]) - _RUN + 1) if not (run := word[i : i + _RUN]).isdigit()}


@lru_cache(maxsize=16)
def lookalikes(spare: tuple[Any, ...], absent: tuple[Any, ...]) -> Sequence[Lookalike]:
    """The pairs of names that resemble each other, without regard to case and punctuation; misspellings first."""
    spelt = {_letters(name): v for v, name in enumerate(absent) if _letters(name)}
    near = {slip: v for word, v in spelt.items() for slip in _slips(word) if len(slip) >= 2} | spelt
    sharing: dict[str, list[int]] = {}
    for word, v in spelt.items():
        for key in _runs(word) | _parts(absent[v]):
            sharing.setdefault(key, []).append(v)
    few, found = len(spare) * len(spelt) <= _MOST_COMPARISONS, []
    for column, name in enumerate(spare):
        word = _letters(name)
        slips = [near[slip] for slip in sorted(_slips(word) & near.keys()) if len(word) > 2]
        close = difflib.get_close_matches(word, spelt, 3, 0.7) if few and len(word) > 3 else []
        misspelt = [spelt[word]] if word in spelt else slips
        misspelt = misspelt or [spelt[each] for each in difflib.get_close_matches(word, close, 1, 0.8)]
        alike = {v for key in (word, *_runs(word)) for v in sharing.get(key, [])[:50]}
        alike |= {spelt[key] for key in (*_parts(name), *close) if key in spelt}
        found += [Lookalike(column, v, bool(misspelt)) for v in misspelt[:1] or sorted(alike)]
    return sorted(found, key=lambda pair: not pair.misspelt)
