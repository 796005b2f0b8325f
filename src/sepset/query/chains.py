"""A Chain's questions, put to the chain kernels in place of the general engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sepset.model.base import Model
from sepset.model.chain import Chain
from sepset.model.evidence import Evidence
from sepset.query.methods import Anytime, Exact, Method
from sepset.query.options import thread_count

if TYPE_CHECKING:
    from sepset.engines.chains.chains import Chains


def as_chains(model: Model, evidence: Evidence, method: Method) -> Chains | None:
    """None unless the model is a Chain, and the method leaves the way open."""
    if type(model) is not Chain or not isinstance(method, Exact | Anytime) or getattr(method, "order", None):
        return None
    from sepset.engines.chains.chains import Chains

    if isinstance(method, Exact):
        _check_limits(model, method)
    unary = model._pairwise.with_evidence(evidence.hard, evidence.soft)
    tables = model._pairwise.tables
    transitions = tables[0] if len(tables) == 1 else np.concatenate((np.zeros((1, *tables.shape[1:])), tables))
    return Chains(
        unary,
        transitions[: len(unary)] if len(tables) != 1 else transitions,
        np.array([0, len(unary)]),
        threads=thread_count(method.threads),
        strict=True,
    )


def _check_limits(chain: Chain, method: Exact) -> None:
    from sepset.engines.exact.limits import check_time, too_large

    (length, k), limits = chain._pairwise.unary.shape, method._options.limits
    if (needed := 8 * (5 * length * k + 4 * chain._pairwise.tables.size)) > max(limits.memory, 2**20):
        raise too_large("this chain", needed, limits, "about a shorter one")
    check_time("this chain", 2 * length * k * k, limits)
