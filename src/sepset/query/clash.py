"""Finding which findings contradict a model."""

from __future__ import annotations

from collections.abc import Callable


def minimal_clash(findings: list[int], impossible: Callable[[list[int]], bool]) -> list[int]:
    """A subset that is impossible, from which no finding can be left out. The whole must be impossible.

    Bisection finds the shortest impossible prefix, whose last finding must be needed. So a clash of k
    among n findings takes about k log n tests.
    """
    needed: list[int] = []
    while findings and not impossible(needed):
        low, high = 1, len(findings)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if impossible(needed + findings[:middle]) else (middle + 1, high)
        needed.append(findings[low - 1])
        findings = findings[: low - 1]
    return needed
