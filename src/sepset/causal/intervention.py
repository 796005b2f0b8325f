"""The network after an intervention."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.bayesnet import BayesNet
from sepset.model.evidence import encode


def do(net: BayesNet, settings: Any) -> BayesNet:
    """The network in which each of these variables is set to a state, and no longer listens to its parents."""
    if not isinstance(net, BayesNet):
        raise InputError(f"an intervention needs a BayesNet, whose arrows are read as causes, not {net!r:.80}")
    fixed, packed = encode(net, settings).hard, net._packed
    if settings is not None and len(fixed) < len(settings):
        raise InputError("an intervention must set each of its variables to one state")
    scopes, tables = [], []
    for v, states in enumerate(net._states):
        scopes.append([v] if v in fixed else packed.graph.scope(v))
        tables.append(
            np.eye(1, len(states), fixed[v]) if v in fixed else np.empty(0) if v in net._noisy else packed.table(v)
        )
    return BayesNet._from_tables(
        net._names, net._states, scopes, tables, {v: n for v, n in net._compact.items() if v not in fixed}
    )
