"""A binary min-heap of the integers 0..n-1 whose keys may change, for kernels."""

from __future__ import annotations

from sepset.model.arrays import Floats, Ints
from sepset.runtime.jit import helper


@helper
def settle(heap: Ints, place: Ints, key: Floats, size: int, item: int, at: int) -> None:
    """Puts the item at position `at` of `heap[:size]`, and moves it up or down to where it belongs."""
    while at > 0 and key[item] < key[heap[(at - 1) >> 1]]:
        heap[at] = heap[(at - 1) >> 1]
        place[heap[at]] = at
        at = (at - 1) >> 1
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and key[heap[child + 1]] < key[heap[child]]:
            child += 1
        if key[item] <= key[heap[child]]:
            break
        heap[at] = heap[child]
        place[heap[at]] = at
        at = child
    heap[at] = item
    place[item] = at


@helper
def pop(heap: Ints, place: Ints, key: Floats, size: int) -> int:
    """Removes the least item of `heap[:size]`."""
    least: int = heap[0]
    settle(heap, place, key, size - 1, heap[size - 1], 0)
    return least
