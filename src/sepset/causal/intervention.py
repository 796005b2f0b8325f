"""The network after an intervention."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, cast

from sepset.errors import InputError
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.diagram import InfluenceDiagram, utilities_of, with_recall_as_arcs
from sepset.model.dynamic import DynamicNet, over_time
from sepset.model.evidence import Likelihood, measured
from sepset.model.labels import MISSING, Labels
from sepset.model.mistakes import wrong_kind
from sepset.model.nodes import edits
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.gaussian import Gaussian
from sepset.model.states import REAL
from sepset.typing import Label


def do[M: Model](net: M, settings: Mapping[Any, Label | float | Mapping[Any, float]]) -> M:
    """Set some variables by force, so that they no longer listen to their parents.

    Parameters
    ----------
    net : BayesNet, DynamicNet or InfluenceDiagram
        Its arrows are read as causes. In a dynamic network, the variables are set at every step. A decision that
        is set becomes a chance variable.
    settings : mapping
        From each variable to the label that it is set to, or to a mapping from labels to the chance of each. A
        Gaussian is set to a number.

    Returns
    -------
    BayesNet, DynamicNet or InfluenceDiagram
        The model after the intervention.

    Raises
    ------
    InputError
        If the model is no such network, or a setting is neither one state nor a distribution.

    Examples
    --------
    >>> import sepset
    >>> forced = sepset.do(sepset.example("asia"), {"lung": "yes"})
    >>> sepset.infer(forced).marginal("smoke")
    P(smoke) = {'yes': 0.5, 'no': 0.5}
    """
    if not isinstance(net, BayesNet | DynamicNet | InfluenceDiagram):
        if isinstance(net, Model):
            raise InputError(
                "an intervention needs a BayesNet, whose arrows are read as causes, and a factor graph has no arrows;"
                " to hold a variable at one state, use it as evidence"
            )
        raise wrong_kind("a BayesNet, whose arrows are read as causes", net)
    if not hasattr(settings := {} if settings is None else settings, "items"):
        raise InputError(f"the settings must map variables to states or to distributions, not {settings!r:.80}")
    data, values = net.data, [value for _, value in settings.items()]
    variables = data.positions([name for name, _ in settings.items()], "the settings")
    for v in utilities_of(data).keys() & variables:
        raise InputError(f"{data.variables[v]!r} is a utility, which has no state to set; use replace to change it")
    nodes = [_setting(data.variables[v], data.states[v], value) for v, value in zip(variables, values)]
    if isinstance(net, InfluenceDiagram):
        # Later decisions must go on knowing what a forced one knew, and keep their order if a path is cut.
        return cast("M", with_recall_as_arcs(net).replace(*nodes))
    data = edits.with_nodes(data, nodes, None)
    if template := net.data.template:
        later = [node for node in template.definitions() if node.variable not in variables]
        data = over_time(data, later, template.static)
    return wrapped(type(net), data)


def _setting(name: Label, states: Labels, value: Any) -> CPT | Gaussian:
    if states is REAL:
        if math.isnan(number := measured(value, name)):
            raise InputError(f"an intervention must set {name!r} to a number")
        return Gaussian(name, number, 0)
    if not hasattr(value, "items"):
        if isinstance(value, Likelihood | set | frozenset | list | tuple) or states.lookup(value) == MISSING:
            raise InputError(
                f"an intervention must set {name!r} to one state, or by a mapping from states to probabilities"
            )
        value = {value: 1.0}
    row = {states.state(label, name): chance for label, chance in value.items()}
    if len(row) < len(value):
        raise InputError(f"the distribution of {name!r} names a state twice")
    return CPT(name, [row.get(state, 0.0) for state in range(len(states))])
