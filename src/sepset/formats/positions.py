"""A place for every variable, for the formats and pictures that need one."""

from __future__ import annotations

from collections import Counter

from sepset.model.data import ModelData, NetworkData

_ACROSS, _DOWN = 150.0, 100.0
_MOST_ACROSS = 40


def has_positions(data: ModelData) -> bool:
    return any(notes.position for notes in data.notes.values())


def every_position(data: ModelData) -> list[tuple[float, float]]:
    """Those of the notes. The other variables go in rows below them, each under its parents."""
    found = {v: notes.position for v, notes in data.notes.items() if notes.position}
    left = min((x for x, _ in found.values()), default=_ACROSS / 2)
    top = max((y for _, y in found.values()), default=-_DOWN / 2) + _DOWN
    rows, filled = dict[int, int](), Counter[int]()
    for v in data.parents_first() if isinstance(data, NetworkData) else range(len(data.names)):
        if v not in found:
            parents = data.parents(v) if isinstance(data, NetworkData) else []
            row = max((rows[parent] + 1 for parent in parents if parent in rows), default=0)
            while filled[row] == _MOST_ACROSS + len(data.names) // 50:
                row += 1
            found[v], rows[v] = (left + _ACROSS * filled[row], top + _DOWN * row), row
            filled[row] += 1
    return [found[v] for v in range(len(data.names))]
