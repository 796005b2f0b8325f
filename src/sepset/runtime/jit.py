"""The decorators through which all compiled code passes."""

from __future__ import annotations

import gc
import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

from sepset.runtime import plain
from sepset.runtime.numba_internals import attach_cache, ignore_literals, supported

F = TypeVar("F", bound=Callable[..., Any])

DISABLED = bool(numba.config.DISABLE_JIT)

# Casts for kernels. An unsigned index skips the test for Python's negative ones, in the hottest loops.
signed = cast(Callable[[Any], int], int if DISABLED else np.int64)
unsigned = cast(Callable[[Any], int], int if DISABLED else np.uint64)


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, compiling: Any) -> None:
        if _is_ours(compiling):
            self._was_enabled.append(gc.isenabled())
            gc.disable()

    def on_end(self, compiling: Any) -> None:
        if _is_ours(compiling) and self._was_enabled and self._was_enabled.pop():
            gc.enable()


def _is_ours(compiling: Any) -> bool:
    """Numba tells every listener of every library's functions."""
    return str(getattr(compiling.data["dispatcher"], "__module__", "")).startswith("sepset.")


_compiling = event.TimingListener()
event.register("numba:compile", _compiling)
event.register("numba:compile", _PausedCollector())


def seconds_compiling() -> float:
    """The time spent compiling so far in this process. Loading from the cache does not count."""
    return float(_compiling.duration) if _compiling.done else 0.0


def kernel(function: F, *, allocates: bool = True) -> F:
    """Compiles a function for Python to call: on first use, cached on disk, and without the GIL."""
    compiled = _compiled(function, _nrt=allocates)
    if DISABLED:
        return cast(F, np.errstate(all="ignore")(compiled))
    attach_cache(compiled, partial(_digest, function.__module__), _announce)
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


def instruction(typing: Callable[..., Any], name: str = "") -> Any:
    """Makes a Numba intrinsic. If nothing is compiled, the function of that name in `plain` stands in for it."""
    return getattr(plain, name or typing.__name__, None) if DISABLED else intrinsic(typing)


def _inner(function: Callable[..., Any], allocates: bool, **options: bool) -> Any:
    compiled = _compiled(function, no_cpython_wrapper=True, _nrt=allocates, **options)
    ignore_literals(compiled)
    return compiled


def _compiled(function: Callable[..., Any], **hints: bool) -> Any:
    """The hints only save time, so any that this Numba lacks are left out."""
    if DISABLED and "math" in function.__globals__:
        function.__globals__["math"] = plain.ieee_math
    hints["no_cfunc_wrapper"] = True
    taken = {name: hints[name] for name in supported(*hints)}
    return numba.njit(nogil=True, error_model="numpy", **taken)(function)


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
