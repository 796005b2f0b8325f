"""The network after an intervention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.bayesnet import BayesNet, network_of
from sepset.model.evidence import encode
from sepset.typing import Label


def do(net: BayesNet, settings: Mapping[Any, Label]) -> BayesNet:
    """Set some variables by force, so that they no longer listen to their parents.

    Parameters
    ----------
    net : BayesNet
        Its arrows are read as causes.
    settings : mapping
        From each variable to the label that it is set to.

    Returns
    -------
    BayesNet
        The network after the intervention.

    Raises
    ------
    InputError
        If the model is not a BayesNet, or a setting is not one state.

    Examples
    --------
    >>> import sepset
    >>> forced = sepset.do(sepset.example("asia"), {"lung": "yes"})
    >>> sepset.infer(forced).marginal("smoke")
    P(smoke) = {'yes': 0.5, 'no': 0.5}
    """
    if not isinstance(net, BayesNet):
        raise InputError(f"an intervention needs a BayesNet, whose arrows are read as causes, not {net!r:.80}")
    data, fixed = net.data, encode(net.data, settings).hard
    if settings is not None and len(fixed) < len(settings):
        raise InputError("an intervention must set each of its variables to one state")
    scopes, tables = [], []
    for v, states in enumerate(data.states):
        scopes.append([v] if v in fixed else data.packed.graph.scope(v))
        tables.append(np.eye(1, len(states), fixed[v]) if v in fixed else data.packed.table(v))
    nodes = {v: compact.node for v, compact in data.compact.items() if v not in fixed}
    return network_of(data.names, data.states, scopes, tables, nodes)
