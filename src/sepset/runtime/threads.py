"""The one pool of threads, and waiting for long kernels in a way that Ctrl-C can end."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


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
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="sepset")


if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=pool.cache_clear)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Starts work on a thread of its own, which does not hold up the interpreter's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_for(future: Future[T], tick: Callable[[], None]) -> T:
    """Python sees Ctrl-C only between kernels, so long ones run elsewhere while this thread waits."""
    while not wait([future], timeout=0.1).done:
        tick()
    return future.result()


def each(work: Callable[[T], object], items: Sequence[T], threads: int, failed: threading.Event | None = None) -> None:
    """Does the work for every item, on this thread and up to `threads - 1` of the pool's.

    After an error or Ctrl-C no other item starts, and `failed` tells those under way to stop.
    """
    pending = deque(items)

    def drain() -> None:
        try:
            while pending:
                try:
                    item = pending.popleft()
                except IndexError:
                    return
                work(item)
        except BaseException:
            pending.clear()
            if failed is not None:
                failed.set()
            raise

    helpers = [pool().submit(drain) for _ in range(usable(min(threads, len(items))) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def mapped(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """The results in order, made a few at a time."""
    source, results = iter(items), dict[int, U]()
    while wave := list(islice(source, threads)):
        each(lambda job: results.update({job[0]: work(job[1])}), list(enumerate(wave)), threads)
        yield from (results.pop(i) for i in range(len(wave)))


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The items, each made on another thread while the one before is used. None of them may be None."""
    source = iter(items)
    coming = pool().submit(next, source, None)
    while (item := coming.result()) is not None:
        coming = pool().submit(next, source, None)
        yield item


class _BlasLimit:
    """BLAS has one setting for the whole process, so the first caller in sets it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limits: Any = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(threads, "blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


blas_threads = _BlasLimit()
