"""The decorators through which all kernels pass, and the choice between running one as Python and compiling it.

Python starts at once and is some hundreds of times slower. So a kernel runs as Python until the time that this has
cost, or is about to, nears the price of its machine code. Both tiers give the same bits.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, ClassVar, cast

from sepset.errors import InputError
from sepset.runtime import plain
from sepset.runtime.sources import Source, Translation, code_size
from sepset.runtime.stopwatch import Stopwatch

if TYPE_CHECKING:
    from sepset.runtime.compiler.dispatchers import MachineCode

Caller = Callable[["Kernel", tuple[Any, ...]], Any]

# Seconds, as on a processor of today. Only their ratios to the speed of Python matter, and those vary little.
_LOADING = 0.35  # Python may take this long in all before Numba is imported, which takes about as long.
_STARTING = 1.2  # Numba takes this long to import and to ready its compiler.
_COMPILING_LEAST, _COMPILING_A_BYTE, _COMPILING_MOST = 0.08, 2.9e-4, 3.0
# The share of its price that a kernel may spend as Python. A process with heavy work may well be run again, so it is
# quicker to compile.
_FIRST_SHARE, _LATER_SHARE = 0.4, 0.1
_PROMPT = 4.0  # A call that would take Python longer waits for its machine code, perhaps behind other kernels'.

_as_python = Translation(plain.NAMES, lambda source, function: function)
_warming = Stopwatch()


def seconds_warming() -> float:
    """The time so far that machine code would have saved, had it all been at hand."""
    return _warming.seconds()


class Kernel:
    """A function that Python calls, and that runs as plain Python or as machine code."""

    # A call goes straight to what this slot holds, so the choice costs nothing once it has been made.
    __slots__ = "__call__", "__dict__"
    __call__: Callable[..., Any]

    every: ClassVar[list[Kernel]] = []  # in the modules imported so far
    caller: ClassVar[Caller]  # of any that has no machine code for its arguments
    _is_heavy: ClassVar[bool] = False  # Whether the process has work for which it needs Numba anyway.
    _spent_by_all: ClassVar[float] = 0.0

    def __init__(self, source: Source) -> None:
        update_wrapper(self, source.function)
        self.source, self.__call__ = source, self._choose
        self._spent = 0.0  # as Python, since it was last compiled
        self._preparing = threading.Lock()
        Kernel.every.append(self)

    def __reduce__(self) -> str:
        return str(self.source.function.__name__)

    def _choose(self, *arguments: Any) -> Any:
        return Kernel.caller(self, arguments)

    @cached_property
    def machine_code(self) -> MachineCode:
        from sepset.runtime.compiler.dispatchers import MachineCode

        Kernel._is_heavy = True
        return MachineCode(self.source, self._choose)

    @cached_property
    def seconds_to_compile(self) -> float:
        """A rough estimate."""
        return min(_COMPILING_LEAST + _COMPILING_A_BYTE * code_size(self.source), _COMPILING_MOST)

    @cached_property
    def _is_cached(self) -> bool:
        from sepset.runtime.cache import holds_any

        return holds_any(self.source)

    def run_plain(self, arguments: tuple[Any, ...]) -> Any:
        return plain.run(_as_python(self.source), arguments)

    def attempt_plain(self, arguments: tuple[Any, ...], may_take: Callable[[float], bool]) -> Any:
        return plain.attempt(_as_python(self.source), arguments, may_take)

    def run_compiled(self, arguments: tuple[Any, ...]) -> Any:
        with _warming:
            function = self.machine_code.for_arguments(arguments)
        self.__call__, self._spent = self.machine_code.dispatcher, 0.0
        return function(*arguments)

    def run_cheaper(self, arguments: tuple[Any, ...]) -> Any:
        with _warming:
            if not Kernel._is_heavy:
                with suppress(plain.GivenUp):
                    return self._attempt(arguments)
            if not self.machine_code.is_ready(self.machine_code.signature(arguments)):
                with suppress(plain.GivenUp):
                    return self._attempt(arguments)
        return self.run_compiled(arguments)

    def run_promptly(self, arguments: tuple[Any, ...]) -> Any:
        """For a process that lasts, and that someone waits on. Python answers while another thread readies the code."""

        def prepare() -> None:
            try:
                self.machine_code.for_arguments(arguments)
                self.__call__ = self.machine_code.dispatcher
            finally:
                self._preparing.release()

        if self._preparing.acquire(blocking=False):
            threading.Thread(target=prepare, daemon=True).start()
        with _warming, suppress(plain.GivenUp):
            return self.attempt_plain(arguments, lambda seconds: seconds < _PROMPT and self._preparing.locked())
        return self.run_compiled(arguments)

    def _attempt(self, arguments: tuple[Any, ...]) -> Any:
        began = time.thread_time()
        try:
            return self.attempt_plain(arguments, self._may_take)
        finally:
            taken = time.thread_time() - began
            self._spent += taken
            Kernel._spent_by_all += taken

    def _may_take(self, seconds: float) -> bool:
        """Whether a call that takes this long as Python is still the cheaper way."""
        if Kernel._is_heavy:
            return self._spent + seconds < _LATER_SHARE * self.seconds_to_compile
        if Kernel._spent_by_all + seconds < _LOADING:
            return True
        return not self._is_cached and self._spent + seconds < _FIRST_SHARE * (_STARTING + self.seconds_to_compile)

    @classmethod
    def foresee(cls, seconds: float) -> None:
        """Tells the kernels of a job that is about to begin, and that would take about this long as Python."""
        if seconds > _LOADING:
            cls._spent_by_all += seconds
            cls._is_heavy |= seconds > _STARTING + _COMPILING_MOST


_CALLERS: dict[str, Caller] = {"auto": Kernel.run_cheaper, "always": Kernel.run_compiled, "never": Kernel.run_plain}


def _caller_from_environment() -> Caller:
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        return Kernel.run_plain
    if (choice := os.environ.get("SEPSET_COMPILE", "").lower() or "auto") in _CALLERS:
        return _CALLERS[choice]

    def refuse(kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        raise InputError(f"the environment's SEPSET_COMPILE must be auto, always or never, not {choice!r}")

    return refuse


Kernel.caller = _caller_from_environment()


@contextmanager
def calling_through(caller: Caller) -> Iterator[None]:
    """Has every thread call the kernels through this function, such as `Kernel.run_plain`."""
    outer = Kernel.caller
    try:
        _reset(caller)
        yield
    finally:
        _reset(outer)


def answering_promptly() -> AbstractContextManager[None]:
    """For a server, unless the tier has been chosen."""
    return calling_through(Kernel.run_promptly) if Kernel.caller is Kernel.run_cheaper else nullcontext()


def _reset(caller: Caller) -> None:
    Kernel.caller = caller
    for each in Kernel.every:
        each.__call__ = each._choose


def specialised[F: Callable[..., Any]](function: F, *arguments: Any) -> F:
    """A kernel's machine code for arguments of exactly these types, if it has any yet; it no longer checks them.

    Finding the types of a record's arrays takes longer than running a small model.
    """
    own = cast(Kernel, function)
    return function if own.__call__ == own._choose else cast(F, own.machine_code.specialised(arguments) or function)


def _marked[F: Callable[..., Any]](function: F, options: dict[str, bool] | None) -> F:
    vars(function)["source"] = Source(function, options)
    return function


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Marks a function for Python to call. As machine code it releases the GIL."""
    return cast(F, Kernel(Source(function, {"_nrt": True})))


def lean_kernel[F: Callable[..., Any]](function: F) -> F:
    """As `kernel`, for a function that allocates no array, and so needs no reference counts."""
    return cast(F, Kernel(Source(function, {"_nrt": False})))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Marks a function that only kernels call, and that allocates no array.

    Reference counts cost an atomic operation for each array passed, and much of the time to compile.
    """
    return _marked(function, {"no_cpython_wrapper": True, "_nrt": False})


def inlined[F: Callable[..., Any]](function: F) -> F:
    """As `helper`, for a function so short that a call, with its arrays passed by value, would outweigh it."""
    return _marked(function, {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True})


def allocating_helper[F: Callable[..., Any]](function: F) -> F:
    """As `helper`, for a function that allocates or returns arrays."""
    return _marked(function, {"no_cpython_wrapper": True, "_nrt": True})


def instruction[F: Callable[..., Any]](function: F) -> F:
    """Marks what an instruction means in Python. Its machine code has the same name, in `compiler/intrinsics.py`."""
    return _marked(function, None)


@instruction
def signed(number: Any) -> int:
    """Widens to int64. In Python a narrow integer does not do so by itself, so cast one before it could wrap."""
    return int(number)


@instruction
def unsigned(number: Any) -> int:
    """An unsigned index skips the test for Python's negative ones, in the hottest loops."""
    return int(number)
