"""Atomic operations on the entries of an int64 array, for kernels that run on several threads."""

from __future__ import annotations

import threading
from typing import Any

from sepset.runtime.jit import instruction
from sepset.runtime.plain import require_shared_memory

_lock = threading.Lock()


@instruction
def atomic_read(array: Any, index: int) -> Any:
    require_shared_memory()
    return array[index]


@instruction
def atomic_add(array: Any, index: int, value: int) -> Any:
    """Returns the entry's former value."""
    with _lock:
        array[index] = (former := atomic_read(array, index)) + value
    return former


@instruction
def atomic_swap(array: Any, index: int, value: int) -> Any:
    """Returns the entry's former value."""
    with _lock:
        former, array[index] = atomic_read(array, index), value
    return former
