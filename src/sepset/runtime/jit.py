"""The decorators through which all compiled code passes."""

from __future__ import annotations

import gc
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# Casts for kernels. An unsigned index skips the test for Python's negative ones, in the hottest loops.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, _: Any) -> None:
        self._was_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: Any) -> None:
        if self._was_enabled and self._was_enabled.pop():
            gc.enable()


_compiling = event.TimingListener()
event.register("numba:compile", _compiling)
event.register("numba:compile", _PausedCollector())


def seconds_compiling() -> float:
    """So far in this process. Loading from the cache does not count."""
    return float(_compiling.duration) if _compiling.done else 0.0


def kernel(function: F, *, allocates: bool = True) -> F:
    """Compiles a function for Python to call: on first use, cached on disk, and without the GIL."""
    compiled = numba.njit(**_OPTIONS, _nrt=allocates)(function)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def lean_kernel(function: F) -> F:
    """As `kernel`, for a function that allocates no array, and so needs no reference counts."""
    return kernel(function, allocates=False)


def helper(function: F) -> F:
    """Compiles a function that only kernels call, and that allocates no array.

    Reference counts cost an atomic operation for each array passed, and much of the time to compile.
    """
    return cast(F, _inner(function, allocates=False))


def inlined(function: F) -> F:
    """As `helper`, for a function so short that a call, with its arrays passed by value, would outweigh it."""
    return cast(F, _inner(function, allocates=False, forceinline=True))


def allocating_helper(function: F) -> F:
    """As `helper`, for a function that allocates or returns arrays."""
    return cast(F, _inner(function, allocates=True))


def _inner(function: Callable[..., Any], allocates: bool, **options: bool) -> Any:
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=allocates, **options)(function)
    template = compiled.get_call_template

    def without_literals(args: Any, keywords: Any) -> Any:
        # Numba would compile the helper again for each constant that a caller passes.
        return template([numba.types.unliteral(kind) for kind in args], keywords)

    compiled.get_call_template = without_literals
    return compiled


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, made to notice bounds checking and changes to the files that a kernel draws on."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        sources = _digest(self._py_func.__module__)
        return (*super()._index_key(signature, codegen), sources, numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all that compiling needs, SciPy included, which is a third of a short process.
        rtsys.initialize(context)
        compiled = None
        with suppress(OSError):
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk must not lose the answer.
            super().save_overload(signature, compiled)


@cache
def _digest(module: str) -> str:
    """A hash of a module's source, and of every sepset module that it imports from."""
    texts: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in texts:
            texts[name] = Path(str(sys.modules[name].__file__)).read_bytes()
            pending += re.findall(r"\nfrom (sepset[\w.]+) import", texts[name].decode())
    return hashlib.sha256(b"".join(texts[name] for name in sorted(texts))).hexdigest()


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("sepset: compiling for this processor; later runs skip this", file=sys.stderr, flush=True)
