"""A stopwatch that threads share."""

from __future__ import annotations

import threading
import time


class Stopwatch:
    """It runs while any thread is inside a `with` block on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside, self._since, self._total = 0, 0.0, 0.0

    def __enter__(self) -> None:
        self._count(1)

    def __exit__(self, *_: object) -> None:
        self._count(-1)

    def seconds(self) -> float:
        return self._count(0)

    def _count(self, entering: int) -> float:
        with self._lock:
            now = time.monotonic()
            self._total += now - self._since if self._inside else 0.0
            self._inside, self._since = self._inside + entering, now
            return self._total
