"""Saying how far an answer can be trusted. A best explanation is reported even after Ctrl-C."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sepset.cli.output import say
from sepset.query.posterior import Interrupted, Posterior
from sepset.query.results import Assignment
from sepset.runtime.progress import progress
from sepset.viz.records import log_scale


@contextmanager
def explaining(posterior: Posterior, variables: Any, base10: bool = False) -> Iterator[Assignment]:
    """Gives the assignment to print. Afterwards it says what is not proven, and exits if it was interrupted."""
    interrupted = False
    try:
        with progress():
            best = posterior.most_probable(variables)
    except Interrupted as stop:
        best, interrupted = stop.best, True
    yield best
    if not best.optimal:
        estimate = "" if best.info.score_is_exact else ", which is only an estimate from below"
        log, unit = log_scale(base10)
        score, bound = best.log_score / unit, best.upper_bound / unit
        say(f"not proven the best: {log} score {score:.6f}{estimate}; none can exceed {bound:.6f}")
    if interrupted:
        say("interrupted; this is the best so far")
        sys.exit(130)
