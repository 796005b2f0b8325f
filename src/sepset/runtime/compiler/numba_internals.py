"""All that sepset asks of Numba beyond its public interface.

Each function here only makes things quicker or sturdier. If a Numba release has changed what one relies on,
it leaves the public behaviour in place.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba

_CHANGED = (ImportError, AttributeError, TypeError, KeyError)


@cache
def supported(*names: str) -> frozenset[str]:
    """Those of these undocumented options that Numba's decorators still take."""
    with suppress(*_CHANGED):
        from numba.core.cpu import CPUTargetOptions

        return frozenset(name for name in names if hasattr(CPUTargetOptions, name))
    return frozenset()


def ignore_literals(dispatcher: Any) -> None:
    """Stops Numba from compiling a function again for each constant that a caller passes to it."""
    with suppress(*_CHANGED):
        template, unliteral = dispatcher.get_call_template, numba.types.unliteral
        dispatcher.get_call_template = lambda args, keywords: template([unliteral(kind) for kind in args], keywords)


def on_new_types(dispatcher: Any, call: Callable[..., Any]) -> None:
    """Has a dispatcher pass a call on, where it would otherwise compile for the arguments at once."""
    dispatcher._compile_for_args = lambda *arguments: call


def add_alias(dispatcher: Any, signature: Any, machine_code: Any) -> None:
    """Has a dispatcher call this code for these types too. Otherwise each such call takes the slow way round."""
    with suppress(*_CHANGED):
        dispatcher._insert([kind._code for kind in signature], machine_code, False)


@cache
def cpu_features() -> list[str]:
    """The instruction sets that Numba compiles for, such as "+avx2". With none known, all code is portable."""
    with suppress(*_CHANGED):
        return str(processor()[2]).split(",")
    return []


@cache
def processor() -> Any:
    """What Numba compiles for: the system, the processor's model and its features; or None if that is not known."""
    with suppress(*_CHANGED):
        from numba.core.registry import cpu_target

        return cpu_target.target_context.codegen().magic_tuple()
    return None


def stack_array(context: Any, builder: Any, kind: Any, length: int) -> Any:
    """Emits an array of floats on the stack, or gives None if it cannot."""
    with suppress(*_CHANGED):
        from numba.core import cgutils
        from numba.np.arrayobj import populate_array

        array, word = context.make_array(kind)(context, builder), context.get_value_type(numba.types.intp)
        data = cgutils.alloca_once(builder, context.get_value_type(numba.types.float64), size=word(length))
        populate_array(array, data, shape=[word(length)], strides=[word(8)], itemsize=word(8), meminfo=None)
        return array._getvalue()
    return None


def attach_cache(
    dispatcher: Any, key: Callable[[Any], str], read: Callable[[str], bytes | None], write: Callable[[str, bytes], None]
) -> None:
    """Keeps a function's machine code through these functions, under the `key` of each signature.

    Numba's own cache notices changes to the function's file alone, so it would run stale code after a change to
    a helper. Where this one cannot be attached, each process compiles for itself.
    """
    with suppress(*_CHANGED):
        from numba.core.caching import NullCache
        from numba.core.compiler import CompileResult
        from numba.core.runtime import rtsys
        from numba.core.serialize import dumps

        def load_overload(signature: Any, context: Any) -> Any:
            with suppress(Exception):
                if (data := read(key(signature))) is not None:
                    # Numba's own method first imports all that compiling needs, which is a third of a short process.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(data))
            return None

        def save_overload(signature: Any, compiled: Any) -> None:
            with suppress(Exception):
                if not compiled.library.has_dynamic_globals:
                    write(key(signature), dumps(compiled._reduce()))

        if processor() is not None:
            dispatcher._cache = NullCache()
            vars(dispatcher._cache).update(load_overload=load_overload, save_overload=save_overload)
