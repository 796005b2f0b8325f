"""Atomic operations on the entries of an int64 array, for kernels that run on several threads."""

from __future__ import annotations

from typing import Any

from numba import types

from sepset.runtime.jit import instruction


def _entry(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _read(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_entry(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), emit


def _update(operation: str, name: str) -> Any:
    def typing(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _entry(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), emit

    return instruction(typing, name)


atomic_read = instruction(_read, "atomic_read")
# Both return the entry's former value.
atomic_add = _update("add", "atomic_add")
atomic_swap = _update("xchg", "atomic_swap")
