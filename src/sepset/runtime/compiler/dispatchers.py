"""A kernel's machine code for each set of types: loaded from the cache, or compiled in a way that Ctrl-C can end."""

from __future__ import annotations

import gc
import logging
import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event

from sepset.runtime.cache import read, write
from sepset.runtime.compiler import intrinsics
from sepset.runtime.compiler.numba_internals import (
    add_alias,
    attach_cache,
    ignore_literals,
    on_new_types,
    processor,
    supported,
)
from sepset.runtime.processor import FUSES, LANES
from sepset.runtime.sources import Source, Translation
from sepset.runtime.threads import stop_if_abandoned, watched

Signature = tuple[Any, ...]
_ANNOUNCED = threading.Lock()
_NUMBERS = {"int": int, "float": float, "bool": bool}


def _key(signature: Signature) -> str:
    """All but the source that machine code depends on."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    settings = numba.config.BOUNDSCHECK, int(numba.config.OPT), LANES, FUSES
    return repr((str(signature), versions, processor(), settings))


def _dispatcher(source: Source, function: Callable[..., Any]) -> Any:
    if source.options is None:
        return getattr(intrinsics, function.__name__)
    # These options only save time, so any that this Numba lacks are left out.
    options = source.options | {"no_cfunc_wrapper": True}
    taken = {name: options[name] for name in supported(*options)}
    dispatcher = numba.njit(nogil=True, error_model="numpy", **taken)(function)
    if "no_cpython_wrapper" in options:
        ignore_literals(dispatcher)
    else:
        attach_cache(dispatcher, _key, partial(read, source), partial(write, source))
    return dispatcher


_compiled = Translation({}, _dispatcher)


def _typical(owner: Any, values: Iterable[Any]) -> list[Any]:
    """Stand-ins for a function's arguments or a record's fields, of the types that its annotations name."""
    typical = []
    for value, annotation in zip(values, owner.__annotations__.values()):
        if hasattr(value, "_fields"):
            value = value._make(_typical(type(value), value))
        elif isinstance(value, np.ndarray) and not value.flags.writeable and value.flags.c_contiguous:
            value = np.empty((0,) * value.ndim, value.dtype)
        elif number := _NUMBERS.get(getattr(annotation, "__forward_arg__", annotation)):
            value = number()
        typical.append(value)
    return typical


class MachineCode:
    """One kernel's dispatcher, and what is known of its signatures."""

    def __init__(self, source: Source, otherwise: Callable[..., Any]) -> None:
        """The dispatcher calls `otherwise` with any arguments for whose types it has no code yet."""
        self._source, self.dispatcher = source, _compiled(source)
        self._not_cached, self._aliases = set[Signature](), set[Signature]()
        on_new_types(self.dispatcher, otherwise)

    def signature(self, arguments: tuple[Any, ...]) -> Signature:
        """The types to compile for. They are the same for 0 as for 0.0, and for an array that is read-only."""
        return self._types(_typical(self._source.function, arguments))

    def _types(self, arguments: Iterable[Any]) -> Signature:
        return tuple(map(self.dispatcher.typeof_pyval, arguments))

    def for_arguments(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """The code for these arguments, to which the dispatcher will from now on go straight."""
        function = self.built(signature := self.signature(arguments))
        if (given := self._types(arguments)) != signature and given not in self._aliases:
            self._aliases.add(given)
            add_alias(self.dispatcher, given, function)
        return function

    def is_cached(self, signature: Signature) -> bool:
        return read(self._source, _key(signature)) is not None

    def is_ready(self, signature: Signature) -> bool:
        """Whether the code can be had without compiling. The disk is looked at once."""
        if signature in self.dispatcher.overloads or (signature not in self._not_cached and self.is_cached(signature)):
            return True
        self._not_cached.add(signature)
        return False

    def built(self, signature: Signature) -> Callable[..., Any]:
        build: Callable[[], Callable[..., Any]] = partial(self.dispatcher.compile, signature)
        if self.is_ready(signature):
            return build()
        _announce()
        # Ctrl-C is not seen inside LLVM, and is lost in its callbacks, so another thread compiles.
        return watched(build, daemon=False)

    def specialised(self, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
        signature = self.signature(arguments)
        return self.built(signature) if signature in self.dispatcher.overloads else None


def _announce() -> None:
    if _ANNOUNCED.acquire(blocking=False):  # Threads may get here together.
        logging.getLogger("sepset").warning("sepset: compiling for this processor; later runs skip this")


def _is_ours(function: Any) -> bool:
    """Numba tells every listener of every library's functions."""
    return str(getattr(function, "__module__", "")).startswith("sepset.")


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, compiling: Any) -> None:
        if _is_ours(compiling.data["dispatcher"]):
            self._was_enabled.append(gc.isenabled())
            gc.disable()

    def on_end(self, compiling: Any) -> None:
        if _is_ours(compiling.data["dispatcher"]) and self._was_enabled and self._was_enabled.pop():
            gc.enable()


class _Stopper(event.Listener):  # type: ignore[misc]
    """Ends compiling between two of Numba's passes, once no one waits for it."""

    def on_start(self, _: Any) -> None:
        stop_if_abandoned()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _PausedCollector())
event.register("numba:run_pass", _Stopper())
