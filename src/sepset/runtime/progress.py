"""A progress bar on the terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sepset.runtime.threads import is_watched, watching


@contextmanager
def progress() -> Iterator[None]:
    """On a terminal, shows a bar once some work reports that it is taking a while."""
    if sys.stderr is None or not sys.stderr.isatty() or is_watched():
        yield
        return
    with ExitStack() as stack:
        shown: list[Any] = []

        def update(stage: str, fraction: float) -> None:
            if not shown:
                from rich.console import Console
                from rich.progress import Progress

                bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                shown.extend((stack.enter_context(bars), bars.add_task(stage, total=1.0)))
            bars, task = shown
            if bars.tasks[0].description != stage:
                bars.reset(task, description=stage)
            bars.update(task, completed=min(fraction, 1.0))

        with watching(update):
            yield
