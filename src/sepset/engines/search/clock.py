"""The time that a timed run has, and exact work inside it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from sepset.engines.exact.limits import Limits, Options
from sepset.errors import TooExpensive
from sepset.planning.search import COST_PER_SECOND
from sepset.runtime.jit import seconds_warming
from sepset.runtime.progress import watching

_FACTOR_COST = 10_000  # of planning a factor exactly, in dense multiply-adds


class OutOfTime(Exception):
    pass


class Clock:
    """Times are shares of the whole. It stands still while kernels warm up, or a first run would have no time."""

    def __init__(self, seconds: float, options: Options) -> None:
        self._began = time.monotonic() - seconds_warming()
        self.seconds = seconds
        self._options = options

    def used(self) -> float:
        return (time.monotonic() - seconds_warming() - self._began) / self.seconds

    def planning(self, n_factors: int) -> float:
        """An estimate of the time that planning a model would take."""
        return _FACTOR_COST * n_factors / COST_PER_SECOND / self.seconds

    def within(self, until: float, n_factors: int, work: Callable[[Options], None]) -> bool:
        """Runs exact work, unless it looks too long or proves to be."""
        seconds = (until - self.used()) * self.seconds
        planning = 0.2 * seconds * COST_PER_SECOND
        if self.planning(n_factors) > 0.2 * (until - self.used()):  # It cannot be broken off, and would overrun.
            return False
        strategy = self._options.strategy._replace(longest=planning, widest=seconds * 2.0**42, most_work=planning / 200)
        options = self._options._replace(limits=Limits(self._options.limits.memory, 0.7 * seconds), strategy=strategy)

        def watch(stage: str, fraction: float) -> None:
            if self.used() > until:
                raise OutOfTime

        with suppress(TooExpensive, OutOfTime), watching(watch):
            work(options)
            return True
        return False
