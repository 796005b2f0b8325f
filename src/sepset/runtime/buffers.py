"""Arrays for kernels.

Numba compiles NumPy's constructors anew for each way of calling them, and unlike NumPy it does not
ask for huge pages, without which a large array costs more to touch than to compute.
"""

from __future__ import annotations

import sys
from typing import Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from sepset.runtime.jit import DISABLED, allocating_helper, instruction
from sepset.runtime.numba_internals import stack_array

T = TypeVar("T", bound=np.generic)

_LINUX = sys.platform == "linux" and not DISABLED
_HUGE_PAGE, _MADV_HUGEPAGE = 1 << 21, 14
# Elsewhere it is never called, but its symbol must exist.
_madvise = types.ExternalFunction("madvise" if _LINUX else "abs", types.intc(types.intp, types.intp, types.intc))


@allocating_helper
def empty(count: int, dtype: Any) -> NDArray[Any]:
    array = np.empty(count, dtype)
    if _LINUX and array.nbytes >= 2 * _HUGE_PAGE:
        skipped = -np.intp(array.ctypes.data) % _HUGE_PAGE
        _madvise(np.intp(array.ctypes.data) + skipped, array.nbytes - skipped, _MADV_HUGEPAGE)
    return array


@allocating_helper
def integers(count: int, value: int) -> NDArray[np.int64]:
    array = empty(count, np.int64)
    for i in range(count):
        array[i] = value
    return array


@allocating_helper
def floats(count: int, value: float) -> NDArray[np.float64]:
    array = empty(count, np.float64)
    for i in range(count):
        array[i] = value
    return array


@allocating_helper
def grown(array: NDArray[T], needed: int) -> NDArray[T]:
    """A copy with room for twice the needed entries."""
    larger: NDArray[T] = empty(2 * needed, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


def _vector_of(_: Any, spare: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        on_stack = None if isinstance(width, types.NoneType) else stack_array(context, builder, spare, len(width))
        return args[0] if on_stack is None else on_stack

    return spare(spare, width), emit


# `vector_of(spare, width)` is `spare` if `width` is None. If it is a tuple, it is that many floats on the
# stack, which no other array can overlap, so that the compiler keeps them in registers.
vector_of = instruction(_vector_of, "vector_of")
