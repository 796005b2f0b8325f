"""The one pool of threads, and waiting for long kernels in a way that Ctrl-C can end."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@cache
def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def pool() -> ThreadPoolExecutor:
    """Tasks here must never wait for other tasks here."""
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="sepset")


if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=pool.cache_clear)


@contextmanager
def watching(listener: Listener) -> Iterator[None]:
    """Has long work call `listener(stage, fraction done)` a few times a second."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_watched() -> bool:
    return _listener.get() is not None


def report(stage: str, fraction: float) -> None:
    if listener := _listener.get():
        listener(stage, fraction)


def reporting_as(stage: str, fraction: Callable[[], float]) -> AbstractContextManager[None]:
    """Reports this in place of the progress inside."""
    outer = _listener.get()
    return nullcontext() if outer is None else watching(lambda *_: outer(stage, fraction()))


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


def each(work: Callable[[T], None], items: Sequence[T], threads: int) -> None:
    """Does the work for every item, on this thread and up to `threads - 1` of the pool's."""
    pending = deque(items)

    def drain() -> None:
        try:
            while pending:
                try:
                    item = pending.popleft()
                except IndexError:
                    return
                work(item)
        finally:
            pending.clear()  # After an error or Ctrl-C, the others stop too.

    helpers = [pool().submit(drain) for _ in range(min(threads, len(items)) - 1)]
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


def part_of(index: int, count: int) -> AbstractContextManager[None]:
    """Reports the progress inside as that of one among some equal parts."""
    outer = _listener.get()
    if outer is None or count == 1:
        return nullcontext()
    outer("computing", index / count)
    return watching(lambda stage, fraction: outer(stage, (index + fraction) / count))


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The items, each made on another thread while the one before is used. None of them may be None."""
    source = iter(items)
    coming = pool().submit(next, source, None)
    while (item := coming.result()) is not None:
        coming = pool().submit(next, source, None)
        yield item
