"""All that sepset asks of Numba beyond its public interface.

Each function here only makes things quicker or sturdier. If a Numba release has changed what one relies on,
it leaves the public behaviour in place.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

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


def specialised(dispatcher: F, *arguments: Any) -> F:
    """A kernel's machine code for arguments of exactly these types, which it then no longer checks.

    Finding the types of a record's arrays takes longer than running a small model.
    """
    with suppress(*_CHANGED):
        return cast(F, cast(Any, dispatcher).get_overload(tuple(map(numba.typeof, arguments))))
    return dispatcher


def cpu_features() -> list[str]:
    """The instruction sets that Numba compiles for, such as "+avx2". With none known, vectors are the narrowest."""
    with suppress(*_CHANGED):
        from numba.core.codegen import get_host_cpu_features

        chosen = numba.config.CPU_FEATURES
        return str(get_host_cpu_features() if chosen is None else chosen).split(",")
    return []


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


def attach_cache(dispatcher: Any, sources: Callable[[], str], on_miss: Callable[[], None]) -> None:
    """Caches a function's machine code on disk, under a key that includes `sources()`.

    Numba's own cache notices changes to the function's file alone, so it would run stale code after a change to
    a helper. Where this one cannot be attached, or no folder can be written, each process compiles for itself.
    """
    with suppress(RuntimeError, *_CHANGED):
        dispatcher._cache = _cache_type()(dispatcher.py_func, sources, on_miss)


@cache
def _cache_type() -> Any:
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps

    class CheckedCache(FunctionCache):  # type: ignore[misc]
        """Any fault in loading means compiling again, and any fault in saving is passed over."""

        def __init__(self, function: Any, sources: Callable[[], str], on_miss: Callable[[], None]) -> None:
            super().__init__(function)
            self._sources, self._on_miss = sources, on_miss

        def _key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
            return (*self._index_key(signature, codegen), self._sources(), numba.config.BOUNDSCHECK)

        def load_overload(self, signature: Any, context: Any) -> Any:
            with suppress(Exception):
                # Numba's own method first imports all that compiling needs, which is a third of a short process.
                rtsys.initialize(context)
                key = self._key(signature, context.codegen())
                checksum, data = self._cache_file.load(key)
                # Damaged machine code would crash. Two processes that save at once can also swap their files.
                if checksum == zlib.crc32(data) and (entry := pickle.loads(data))[0] == key:
                    return self._impl.rebuild(context, entry[1])
            self._on_miss()
            return None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(Exception):
                if self._impl.check_cachable(compiled):
                    self._impl.locator.ensure_cache_path()
                    key = self._key(signature, compiled.codegen)
                    data = dumps((key, self._impl.reduce(compiled)))
                    try:
                        self._cache_file.save(key, (zlib.crc32(data), data))
                    except Exception:  # Saving reads the index first, so a damaged one must go.
                        self.flush()
                        self._cache_file.save(key, (zlib.crc32(data), data))

    return CheckedCache
