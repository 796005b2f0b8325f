"""The kernels' one source, and the form of it that each tier runs."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]


class Source(NamedTuple):
    """A function of the kernels. One with no `options` is an instruction, whose machine code is written by hand."""

    function: Any
    options: dict[str, bool] | None  # for Numba

    @property
    def name(self) -> str:
        return f"{self.function.__module__.removeprefix('sepset.')}.{self.function.__name__}"


def source_of(value: Any) -> Source | None:
    """What the decorators of `jit` have marked a value as."""
    source = getattr(value, "source", None) if callable(value) else None
    return source if isinstance(source, Source) else None


class Translation:
    """Copies of the kernels' functions that call each other. The modules' own names are left as they are."""

    def __init__(self, names: dict[str, Any], wrap: Callable[[Source, Callable[..., Any]], Any]) -> None:
        """`names` hide those of the modules. `wrap` gives what a function's copy is called through."""
        self._names, self._wrap, self._made = names, wrap, dict[FunctionType, Any]()

    def __call__(self, source: Source) -> Any:
        function = source.function
        if function not in self._made:
            copy = function
            if source.options is not None:
                called = {name: self(each) for name, each in _called_by(function).items()}
                copy = FunctionType(function.__code__, function.__globals__ | called | self._names)
            self._made.setdefault(function, self._wrap(source, copy))  # If two threads get here, one copy wins.
        return self._made[function]


def _called_by(function: FunctionType) -> dict[str, Source]:
    """The kernels' functions that it names. A few of the names are really those of attributes, which does no harm."""
    named = {name: source_of(function.__globals__.get(name)) for name in function.__code__.co_names}
    return {name: source for name, source in named.items() if source and source.function is not function}


def code_size(source: Source) -> int:
    """The bytes of Python's code that compiling a function would go through."""
    sizes, pending = dict[FunctionType, int](), [source]
    while pending:
        function, options = pending.pop()
        if options is not None and function not in sizes:
            sizes[function] = len(function.__code__.co_code)
            pending += _called_by(function).values()
    return sum(sizes.values())


@cache
def _text(module: str) -> tuple[bytes, list[str]]:
    """A module's source, and the modules of sepset that it imports from."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    text = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    return text, [name.decode() for name in re.findall(rb"\nfrom (sepset[\w.]*) import", text)]


@cache
def digest(module: str) -> str:
    """A hash of all the source on which the machine code of a module's kernels could depend."""
    import hashlib

    seen, pending = set[str](), [module, "sepset.runtime.compiler.dispatchers"]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += _text(name)[1]
    return hashlib.sha256(b"".join(_text(name)[0] for name in sorted(seen))).hexdigest()[:12]
