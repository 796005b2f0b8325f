"""The one pool of threads, and waiting for long kernels in a way that Ctrl-C can end."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


@cache
def visible_cores() -> int:
    """The cores that the process may run on. In a container it may not have the use of them all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def available_cores() -> int:
    """The cores that the process can keep busy, within a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def usable(threads: int) -> int:
    """As many of these threads as can run at once. Finding the quota is slow, so only parallel work asks."""
    return min(threads, available_cores()) if threads > 1 else threads


@cache
def pool() -> ThreadPoolExecutor:
    """Tasks here must never wait for other tasks here."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(available_cores(), thread_name_prefix="sepset")


if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=pool.cache_clear)


class Abandoned(BaseException):
    """Ends work that no one waits for any more. As with Ctrl-C, nothing on the way should catch it."""


class _Owner(threading.local):
    gone: threading.Event | None = None  # Set once the thread that this one works for has stopped waiting.


_owner = _Owner()


def stop_if_abandoned() -> None:
    if _owner.gone is not None and _owner.gone.is_set():
        raise Abandoned


def on_behalf[T](gone: threading.Event, work: Callable[[], T]) -> T:
    """Does work that ends with `Abandoned` soon after `gone` is set."""
    try:
        _owner.gone = gone
        return work()
    finally:
        _owner.gone = None


def watched[T](work: Callable[[], T], tick: Callable[[], None] = lambda: None, *, daemon: bool = True) -> T:
    """Does work on a thread of its own, since Python cannot see Ctrl-C inside machine code. This thread ticks.

    After Ctrl-C the interpreter's exit waits for that thread, unless it is a daemon.
    """
    gone, done = threading.Event(), threading.Event()
    results, errors = list[T](), list[BaseException]()

    def run() -> None:
        try:
            results.append(on_behalf(gone, work))
        except BaseException as error:
            errors.append(error)
        done.set()

    try:
        try:
            threading.Thread(target=run, daemon=daemon).start()
        except RuntimeError:  # No thread can start, as when the interpreter is closing.
            return work()
        while not done.wait(0.1):
            stop_if_abandoned()
            tick()
    finally:
        gone.set()
    if errors:
        raise errors.pop()
    return results[0]


def each[T](
    work: Callable[[T], object], items: Sequence[T], threads: int, failed: threading.Event | None = None
) -> None:
    """Does the work for every item, on this thread and up to `threads - 1` of the pool's.

    After an error or Ctrl-C no other item starts, and `failed` tells those under way to stop.
    """
    if (threads := usable(min(threads, len(items)))) <= 1:
        for item in items:
            work(item)
        return
    pending, stop, errors = deque(items), failed or threading.Event(), list[BaseException]()

    def drain() -> None:
        while pending:
            try:
                item = pending.popleft()
            except IndexError:
                return
            work(item)

    def fail(error: BaseException) -> None:
        errors.append(error)
        pending.clear()
        stop.set()

    def assist() -> None:
        try:
            on_behalf(stop, drain)
        except BaseException as error:
            fail(error)

    try:
        helpers = [pool().submit(assist) for _ in range(threads - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as error:
        fail(error)
        raise
    if errors:
        raise errors[0]


def mapped[T, U](work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """The results in order, made a few at a time."""
    source, results = iter(items), dict[int, U]()
    while wave := list(islice(source, threads)):
        each(lambda job: results.update({job[0]: work(job[1])}), list(enumerate(wave)), threads)
        yield from (results.pop(i) for i in range(len(wave)))


def ahead[T](items: Iterable[T]) -> Iterator[T]:
    """The items, each made on another thread while the one before is used. None of them may be None."""
    source = iter(items)
    coming = pool().submit(next, source, None)
    while (item := coming.result()) is not None:
        coming = pool().submit(next, source, None)
        yield item


@lru_cache(1)
def _libraries(n_modules: int) -> Any:
    """Finding them takes a millisecond, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """BLAS has one setting for the whole process, so the first caller in sets it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limits: Any = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits = _libraries(len(sys.modules)).limit(limits=threads, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


blas_threads = _BlasLimit()
